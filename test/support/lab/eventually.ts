import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../../core/util/log.ts';

/** Repeats `check` until it stops throwing, and gives its result. Write the check with `expect`. */
export async function eventually<T>(
  what: string,
  check: () => T | Promise<T>,
  timeoutMs = 60_000,
  longestPauseMs = 300,
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = 25; ; pauseMs = Math.min(pauseMs * 2, longestPauseMs)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) {
        throw new Error(`Waited ${timeoutMs / 1000} s until ${what}: ${messageOf(error)}`, { cause: error });
      }
    }
    await sleep(pauseMs);
  }
}

/** Repeats `check` for the whole duration, and fails as soon as it throws. */
export async function consistently(durationMs: number, check: () => unknown): Promise<void> {
  const deadline = Date.now() + durationMs;
  do {
    await check();
    await sleep(300);
  } while (Date.now() < deadline);
  await check();
}
