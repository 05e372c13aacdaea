import { z } from 'zod';
import { count, integer, toMilliseconds } from '../engine/scalars.ts';
import type { RestartPolicy } from '../engine/service-spec.ts';
import { backoff } from '../util/clock.ts';

export const DEFAULT_RESTART_DELAY_MS = 5000;
/** Each attempt within a window is remembered. */
export const MAX_WINDOW_ATTEMPTS = 1000;
const LONGEST_BACKOFF_MS = 5 * 60_000;
/** A task that ran this long did not crash at once. The engine draws the same line for its own restarts. */
const HEALTHY_RUN_MS = 10_000;

/** The attempts that a slot has used, for one shape: replacements, and reruns by a node that was cut off. */
export const Restarts = z.object({
  count,
  /** When, for a policy with a window. */
  times: z.array(integer).max(MAX_WINDOW_ATTEMPTS).optional(),
  /** Crashes in a row with no healthy run between them. */
  streak: count,
});
export type Restarts = z.infer<typeof Restarts>;

/** The two sides share no clock, so in a message each time is relative to the moment of sending. */
export function shifted(restarts: Restarts | undefined, byMs: number): Restarts | undefined {
  return restarts && { ...restarts, times: restarts.times?.map((at) => Math.round(at + byMs)) };
}

/** A run of a container, which has ended or has lost its node. */
export interface Run {
  isComplete: boolean;
  runningAt?: number;
  endedAt?: number;
  restarts?: Restarts;
}

export interface Restart {
  delayMs: number;
  /** What the next run inherits. */
  restarts: Restarts;
}

/** How a run is followed by another. Undefined if the policy says that it is not. */
export function restartOf(run: Run, policy: RestartPolicy, now: number): Restart | undefined {
  const { Condition, Delay, MaxAttempts, Window } = policy;
  if (Condition === 'none' || (Condition === 'on-failure' && run.isComplete)) return undefined;

  // The window is measured back from the failure, so waiting never revives an exhausted slot.
  const failedAt = run.endedAt ?? now;
  const { count: used, times = [], streak } = run.restarts ?? { count: 0, streak: 0 };
  const recent = MaxAttempts && Window ? times.filter((at) => failedAt - at < toMilliseconds(Window)) : undefined;
  if (MaxAttempts && (recent?.length ?? used) >= MaxAttempts) return undefined;

  const crashed = run.endedAt !== undefined && run.endedAt - (run.runningAt ?? run.endedAt) < HEALTHY_RUN_MS;
  return {
    delayMs:
      Delay === undefined
        ? backoff(crashed ? streak : 0, DEFAULT_RESTART_DELAY_MS, LONGEST_BACKOFF_MS)
        : toMilliseconds(Delay),
    restarts: { count: used + 1, times: recent && [...recent, now], streak: crashed ? streak + 1 : 0 },
  };
}
