import { partition, partitions } from '../../store/partition.ts';
import type { Ref } from '../../store/store.ts';
import type { Side } from './tunnels.ts';

// All in the auxiliary table. The last end to leave deletes them, and they expire if it could not.

/** Only its owner's calls write it. */
export interface RelayEnd {
  owner: string;
  /** How many frames it has sent, and how many of the other end's it has. */
  sent: number;
  taken: number;
  seenAt: number;
  hasLeft?: true;
}

export const relayEnds = partition<RelayEnd>('tunnel-ends');

export const endKey = (id: string, side: Side): Ref<RelayEnd> => relayEnds.at(`${id}#${side}`);

/** Sealed, in base64. Each end has a ring of slots, as to overwrite costs half as much as to write and delete. */
const relayFrames = partitions<string>('tunnel');

export const frameKey = (id: string, side: Side, slot: number): Ref<string> => relayFrames(id).at(`${side}#${slot}`);

/** Authenticated with each frame. */
export const placeOfFrame = (side: Side, number: number): string => `${side} ${number}`;
