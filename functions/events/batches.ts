import type { Batch } from '../../core/protocol/events/batch.ts';
import { type Partition, partition } from '../store/partition.ts';

// Events are kept in the auxiliary table, many to an item. An item is filed under the time of its writing and not of its
// events, so a follower need only look a little way back, however far behind the change feed is.

export const RETENTION_MS = 24 * 3600 * 1000;

/** A batch can be read within this long of the time in its key, or it is written again. */
export const MAX_WRITE_MS = 3000;

export const objectEvents = partition<Batch>('events');
export const taskEvents: Partition<Batch>[] = [0, 1, 2, 3].map((shard) => partition(`task-events#${shard}`));

const TIME_DIGITS = 14;

/** Sorts before the key of every batch written at that time or later. */
export const keyAt = (ms: number): string => String(ms).padStart(TIME_DIGITS, '0');
