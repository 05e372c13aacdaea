import type { FileKind } from '../../core/engine/task-files.ts';
import { type Partition, partition, partitions } from '../store/partition.ts';
import type { Versioned } from '../store/versioned.ts';

/** A secret or a config. Its value has the same ID, and nothing here is derived from that. */
export interface StoredFile extends Versioned {
  name: string;
  labels: Record<string, string>;
  isTemplate: boolean;
  /** The last volume that came to name it. */
  lastVolume?: string;
  /** What it was called before a deploy renamed it. A service may still name it so. */
  formerNames?: string[];
  /** The stack of whose secret or config it is an earlier version. */
  retiredFrom?: string;
  /** Its ID in the Swarm that it was imported from. */
  importedFrom?: string;
}

export interface ValueChunk {
  /** How many chunks the value has. */
  of: number;
  /** Nonce, ciphertext and tag, in base64. */
  sealed: string;
}

/** A value with no owner. One may still come until the time, if there is one. */
export interface UnownedValue {
  until?: number;
}

export const files = (kind: FileKind): Partition<StoredFile> => partition(`${kind}s`);
export const unownedValues = partition<UnownedValue>('loose-values');

export const valueChunks = partitions<ValueChunk>('values');

/** Authenticated with each chunk, so that none can be moved, dropped or given to another owner. */
export const placeOfChunk = (id: string, at: number, of: number): string => `${id}/${at}/${of}`;
