import pRetry from 'p-retry';
import { backoff, type Clock, sleep } from '../core/util/clock.ts';
import type { Random } from '../core/util/ids.ts';

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 8_000;

/** Spread over the upper half of the back-off, so that nodes which failed together do not come back together. */
export function retryDelay(failures: number, random: Random): number {
  const longest = backoff(failures + 1, FIRST_RETRY_MS, LONGEST_RETRY_MS);
  return longest / 2 + random(longest / 2 + 1);
}

export interface RetryOptions {
  /** `failures` counts those before this one. Without it, every failure is tried again. */
  shouldRetry?(error: Error, failures: number): boolean;
  onRetry?(error: Error, failures: number): void;
  longestDelayMs?: number;
  /** The last attempt begins this long after the first failure. */
  forMs?: number;
}

/** Repeats the work until it succeeds. Throws the failure that is not to be retried, or the signal's reason. */
export function retry<T>(
  { clock, random, signal }: { clock: Clock; random: Random; signal?: AbortSignal },
  work: () => Promise<T>,
  { shouldRetry, onRetry, longestDelayMs = LONGEST_RETRY_MS, forMs = Number.POSITIVE_INFINITY }: RetryOptions = {},
): Promise<T> {
  let deadline: number | undefined;
  return pRetry(work, {
    // This turns off p-retry's own pauses, which are on the system's clock and cannot be simulated.
    shouldConsumeRetry: () => false,
    async onFailedAttempt({ error, attemptNumber }) {
      const failures = attemptNumber - 1;
      signal?.throwIfAborted();
      deadline ??= clock.now() + forMs;
      const leftMs = deadline - clock.now();
      if (leftMs <= 0 || shouldRetry?.(error, failures) === false) throw error;
      onRetry?.(error, failures);
      await sleep(clock, Math.min(leftMs, longestDelayMs, retryDelay(failures, random)), signal);
      signal?.throwIfAborted();
    },
  });
}

/** Whether the same request may get a better answer later. */
export function isTransientStatus(status: number): boolean {
  return status === 408 || status === 429 || (status >= 500 && status !== 501);
}
