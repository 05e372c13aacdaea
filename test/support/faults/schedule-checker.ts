import { deepStrictEqual, ok } from 'node:assert';
import type { Service } from '../../../functions/services/records.ts';
import type { Task } from '../../../functions/tasks/records.ts';
import { isLive, type Records } from './records.ts';
import { periodOf } from './schedule-moves.ts';

/** Holds a scheduled job to at most one run for each tick, by the times of its runs. No move runs one by hand. */
export function checkScheduledRun(records: Records, before: Service | undefined, after: Service | undefined): void {
  const period = before && periodOf(before.spec);
  if (!before || !after || after.run === before.run || !(period || periodOf(after.spec))) return;
  const { Name, Labels } = after.spec;
  deepStrictEqual([after.spec, after.previous], [before.spec, before.previous], `a write of ${Name} ran it`);
  const tickOf = ({ runStartedAt }: Service) => Math.floor(runStartedAt / period);
  // A commit may be slow, so a run can start a tick later than the one that it is for.
  const tick = after.schedule.lastTick;
  ok(tick % period === 0 && tick / period <= tickOf(after), `${Name} ran with no tick due`);
  ok(tick > (before.schedule.lastTick ?? before.createdAt), `${Name} ran twice for one tick`);
  if (Labels['starling.cron.overlap'] === 'replace' || !after.spec.Mode.ReplicatedJob) return;
  const unfinished = records
    .all<Task>('tasks')
    .filter((task) => task.serviceId === after.id && task.iteration === before.run && isLive(task));
  deepStrictEqual(unfinished, [], `a tick of ${Name} replaced a run that it should have skipped`);
}

/** In the calm, no schedule has stalled. */
export function checkSchedulesKeepUp(records: Records, now: number): void {
  for (const { spec, schedule, removed } of records.all<Service>('services')) {
    const period = periodOf(spec);
    if (period && !removed) ok(now - schedule.lastTick <= period + 5000, `the schedule of ${spec.Name} has stalled`);
  }
}
