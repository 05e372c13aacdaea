import { expect, test, vi } from 'vitest';
import { sleep } from '../../core/util/clock.ts';
import { retry } from '../../platform/retry.ts';
import { VirtualClock } from '../support/virtual-clock.ts';

test("any failure is retried on the given clock, at doubling pauses up to a limit, until the scope's end", async () => {
  const [clock, ending, times] = [new VirtualClock(0), new AbortController(), [] as number[]];
  const work = async () => {
    times.push(clock.now());
    throw new TypeError('no');
  };
  const outcome = retry({ clock, random: () => 0, signal: ending.signal }, work, { longestDelayMs: 500 });
  await clock.advance(2000);
  ending.abort(new Error('closed'));
  await expect(outcome).rejects.toThrow('closed');
  expect([times, clock.pendingTimers]).toEqual([[0, 100, 300, 700, 1200, 1700], 0]);
});

test('a time limit counts from the first failure, and the last attempt begins as it ends', async () => {
  const [clock, times] = [new VirtualClock(0), [] as number[]];
  const work = async () => {
    times.push(clock.now());
    if (times.length === 1) await sleep(clock, 5000);
    throw new Error('no');
  };
  const outcome = retry({ clock, random: () => 0 }, work, { forMs: 500 }).catch(({ message }) => message);
  await clock.advance(10_000);
  expect([await outcome, times]).toEqual(['no', [0, 5100, 5300, 5500]]);
});

test('a failure that is not to be retried is thrown at once', async () => {
  const work = vi.fn().mockRejectedValue(new Error('for good'));
  const scope = { clock: new VirtualClock(), random: () => 0 };
  await expect(retry(scope, work, { shouldRetry: () => false })).rejects.toThrow('for good');
  expect(work).toHaveBeenCalledTimes(1);
});
