import { cronOf } from '../services/on-demand.ts';
import { ticksOf } from '../services/policy/cron.ts';
import type { Schedule, Service, Skips } from '../services/records.ts';
import { type RunState, withRunEnded } from './outcome.ts';

/** A tick that is later than this does not run. */
const DEADLINE_MS = 3600_000;

export interface Decision {
  /** The same object if nothing has changed. */
  job: Service;
  /** Whether to start a run, in the commit that stores the job. */
  fires: boolean;
}

export function decideSchedule(before: Service, state: RunState, now: number): Decision {
  const job = state === 'running' ? before : withRunEnded(before, state, now);
  const cron = cronOf(job.spec);
  if (!job.schedule || !cron || job.schedule.nextAt > now) return { job, fires: false };

  const { nextAt: first, skipped, missed } = job.schedule;
  const tickAfter = ticksOf(cron);
  const tick = latestTick(tickAfter, first, now);
  const isTooLate = now - tick > DEADLINE_MS;
  const schedule: Schedule = {
    ...job.schedule,
    lastTick: tick,
    nextAt: tickAfter(now),
    missed: isTooLate || tick > first ? { from: first, at: now } : missed,
  };
  if (isTooLate) return { job: { ...job, schedule }, fires: false };
  if (state === 'running' && cron.overlap === 'skip') {
    return { job: { ...job, schedule: { ...schedule, skipped: oneMore(skipped, job.run, tick) } }, fires: false };
  }
  const ticked = { ...job, schedule };
  return { job: state === 'running' ? withRunEnded(ticked, state, now) : ticked, fires: true };
}

const oneMore = (skipped: Skips | undefined, run: number, at: number): Skips => ({
  run,
  at,
  count: skipped?.run === run ? skipped.count + 1 : 1,
});

/** Halves the gap, since a long outage may hold millions of ticks. `first` is one that is due. */
function latestTick(tickAfter: (time: number) => number, first: number, now: number): number {
  let tick = first;
  for (let end = now; tickAfter(tick) <= now; ) {
    const middle = Math.floor((tick + end) / 2);
    const found = tickAfter(middle);
    if (found <= now) tick = found;
    else end = middle;
  }
  return tick;
}
