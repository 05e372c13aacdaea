import type { HostUsage, TaskUsage } from '../../core/protocol/usage.ts';

export interface Figures {
  host: HostUsage;
  tasks: TaskUsage[];
}

const MIB = 2 ** 20;
/** Half of the margin within which the autoscaler leaves a service alone. */
const SHARE = 0.05;
/** Figures near zero always wander by more than that share. */
const HOST_NOISE: Required<HostUsage> = {
  milliCpus: 100,
  memoryBytes: 32 * MIB,
  diskBytes: 32 * MIB,
  diskFreeBytes: 32 * MIB,
};
const TASK_NOISE = { milliCpus: 5, memoryBytes: MIB };

function differ<Key extends string>(
  noise: Record<Key, number>,
  before: Partial<Record<NoInfer<Key>, number>>,
  after: Partial<Record<NoInfer<Key>, number>>,
): boolean {
  return (Object.keys(noise) as Key[]).some((key) => {
    const [was, is] = [before[key], after[key]];
    if (was === undefined || is === undefined) return was !== is;
    return Math.abs(is - was) > Math.max(noise[key], SHARE * was);
  });
}

/** Whether whoever reads `before` would be misled, now that the figures are `after`. */
export function hasMoved(before: Figures, after: Figures): boolean {
  if (before.tasks.length !== after.tasks.length || differ(HOST_NOISE, before.host, after.host)) return true;
  const earlier = new Map(before.tasks.map((task) => [task.id, task]));
  return after.tasks.some((task) => {
    const was = earlier.get(task.id);
    return !was || differ(TASK_NOISE, was, task);
  });
}
