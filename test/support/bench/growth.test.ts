import { expect, test } from 'vitest';
import { grows } from './growth.ts';

const series = (valueAt: (round: number) => number) => Array.from({ length: 18 }, (_, round) => valueAt(round));

test.each([
  ['one more in every round', series((round) => 100 + round), 0, true],
  ['one more in every third round', series((round) => 100 + Math.floor(round / 3)), 0, true],
  ['a rise past what is allowed', series((round) => 100 + 2 * round), 0.03, true],
  ['a rise within what is allowed', series((round) => 100 + round / 4), 0.03, false],
  ['a history that fills and stays full', series((round) => Math.min(round, 10)), 0, false],
  ['a value that swings', series((round) => round % 3), 0, false],
])('the churn benchmark judges %s', (_, samples, allowed, isGrowth) => {
  expect(grows(samples, allowed)).toBe(isGrowth);
});
