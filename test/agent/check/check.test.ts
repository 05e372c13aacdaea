import { expect, test } from 'vitest';
import { judgeClock } from '../../../agent/check/server.ts';

test.each([
  [0, 'ok', 'agrees'],
  [-5_900, 'ok', 'agrees'],
  [8_000, 'ok', 'agrees'],
  [-31_000, 'warning', '30 s ahead of'],
  [33_000, 'warning', '30 s behind'],
  [-301_000, 'failure', '300 s ahead of'],
  [Number.NaN, 'warning', 'did not tell'],
])('a server whose clock reads %d ms during a call from 0 to 3 s is %s', (serverTime, verdict, words) => {
  expect(judgeClock(serverTime, 0, 3_000)).toMatchObject({ verdict, detail: expect.stringContaining(words) });
});
