import { z } from 'zod';
import { count } from '../engine/scalars.ts';
import { Id } from '../util/ids.ts';

/** The figures of this many tasks fit beside a heartbeat, in the one write unit that it costs anyway. */
export const TASKS_PER_HEARTBEAT = 36;
export const MAX_MEASURED_TASKS = 2000;

/** In thousandths of a core, averaged since the sample before. A first sample has none. */
const milliCpus = count.max(1e6).optional();
const bytes = count.max(2 ** 52).optional();

export const HostUsage = z.object({ milliCpus, memoryBytes: bytes, diskBytes: bytes, diskFreeBytes: bytes });
export type HostUsage = z.infer<typeof HostUsage>;

export const TaskUsage = z.object({ id: Id, milliCpus, memoryBytes: bytes });
export type TaskUsage = z.infer<typeof TaskUsage>;

/** The `usage` in a heartbeat's body. A figure that is absent could not be measured. */
export const UsageReport = z.object({
  /** How long ago the sample was taken, which needs no agreement between clocks. */
  ageMs: count.max(1e12),
  /** The time between samples. */
  periodMs: count.max(1e9),
  host: HostUsage,
  /** Absent from the heartbeats that a crowded node skips. */
  tasks: z.array(TaskUsage).max(MAX_MEASURED_TASKS).optional(),
});
export type UsageReport = z.infer<typeof UsageReport>;

/** A crowded node's tasks cost writes of their own, so they go with one heartbeat in this many. */
export function heartbeatsPerReport(tasks: number): number {
  return tasks <= TASKS_PER_HEARTBEAT ? 1 : 5 * Math.ceil(tasks / TASKS_PER_HEARTBEAT);
}
