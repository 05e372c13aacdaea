import type { Clock } from '../../core/util/clock.ts';
import type { Random } from '../../core/util/ids.ts';
import { type Logger, messageOf } from '../../core/util/log.ts';
import { type RetryOptions, retry } from '../../platform/retry.ts';

/** What every long-lived part of the agent runs with. All of its work ends when `signal` aborts. */
export interface Scope {
  clock: Clock;
  random: Random;
  log: Logger;
  signal: AbortSignal;
}

/** The first failure of a run is news, and so is one now and then while the run lasts. */
export function logFailure(log: Logger, failures: number, error: unknown, purpose: string): void {
  log[failures % 16 === 0 ? 'warn' : 'debug']({ reason: messageOf(error) }, `cannot ${purpose}; trying again`);
}

/** Retries, and says so in the log. `purpose` completes the sentence "cannot …". */
export function insist<T>(scope: Scope, purpose: string, work: () => Promise<T>, options?: RetryOptions): Promise<T> {
  return retry(scope, work, { ...options, onRetry: (error, count) => logFailure(scope.log, count, error, purpose) });
}
