import { setImmediate } from 'node:timers';
import { expect, test } from 'vitest';
import { timeSlices } from '../../../infra/local/time-slices.ts';

test('work that never waits lets the event loop turn after each slice, however many do it side by side', async () => {
  let now = 0;
  let turn = 0;
  const giveWay = timeSlices(10, () => now);
  const countTurns = () => {
    turn++;
    if (now < 60) setImmediate(countTurns);
  };
  setImmediate(countTurns);

  const spentByTurn: number[] = [];
  const work = async () => {
    for (let piece = 0; piece < 20; piece++) {
      await giveWay();
      now++;
      spentByTurn[turn] = (spentByTurn[turn] ?? 0) + 1;
    }
  };
  await Promise.all([work(), work(), work()]);
  // Each of the three may have been let in just before the slice ended.
  expect(spentByTurn.slice(0, -1).filter((spent) => spent < 10 || spent > 12)).toEqual([]);
  expect(spentByTurn.length).toBeGreaterThanOrEqual(5);
});
