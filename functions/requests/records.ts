import { partitions } from '../store/partition.ts';
import type { Ref } from '../store/store.ts';

// All in the auxiliary table. The reader deletes them, and they expire at the deadline if it could not.

export interface NodeRequest {
  nodeId: string;
  inboxId: string;
  deadline: number;
  type: string;
  /** Only in a request that the first release made. */
  params?: unknown;
  /** The chunks of the reply are then sealed too. */
  sealedParams?: string;
  /** The attempt that accepted it. */
  attempt?: string;
}

export interface StoredChunk {
  requestId: string;
  number: number;
  packed: string;
}

export const requestKey = (id: string): Ref<NodeRequest> => ({ pk: `request#${id}`, sk: 'request' });

/** Until when the inbox's reader is taken to be there. */
export const presenceKey = (inboxId: string): Ref<number> => ({ pk: `lease#${inboxId}`, sk: 'lease' });

export const inboxChunks = partitions<StoredChunk>('inbox');

export function chunkKey(inboxId: string, requestId: string, number: number): Ref<StoredChunk> {
  return inboxChunks(inboxId).at(`${requestId}#${number.toString(36).padStart(8, '0')}`);
}
