import type { Task } from '../contracts/task.ts';

/** A field is absent where the host cannot tell it. */
export interface Reading {
  /** Of CPU time, ever. */
  cpuMs?: number;
  /** When that was read, on any clock that is the same for the next reading. */
  at: number;
  memoryBytes?: number;
}

export interface HostReading extends Reading {
  diskBytes?: number;
  diskFreeBytes?: number;
}

/** Reads what the host and its tasks use. */
export interface Meter {
  host(signal: AbortSignal): Promise<HostReading | undefined>;
  /** Nothing, if the task has no running container. */
  task(task: Task, signal: AbortSignal): Promise<Reading | undefined>;
}

/** Nothing, if there is no earlier reading, or the count has begun afresh as it does when a container is run again. */
export function milliCpusBetween(before: Reading | undefined, after: Reading): number | undefined {
  if (before?.cpuMs === undefined || after.cpuMs === undefined) return undefined;
  if (after.at <= before.at || after.cpuMs < before.cpuMs) return undefined;
  return Math.round((1000 * (after.cpuMs - before.cpuMs)) / (after.at - before.at));
}

/** Memory as `docker stats` shows it: without the file cache that the kernel would take back first. */
export function workingSet(usedBytes: number, inactiveFileBytes: number): number {
  return inactiveFileBytes < usedBytes ? usedBytes - inactiveFileBytes : usedBytes;
}
