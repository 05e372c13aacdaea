import { expect, test } from 'vitest';
import { linesOf, withSample } from '../../../ui/views/usage/points.ts';

const sample = (second: number, Mean?: number) => ({
  ...{ At: new Date(second * 1000).toISOString(), Sampled: 1, Measured: 1, IsPartial: false },
  ...{ NanoCPUs: { Mean, Peak: Mean }, MemoryBytes: {} },
});

test('a line breaks where figures were stale, and where the page did not ask', () => {
  const samples = [sample(0, 1), sample(5), sample(10, 0), sample(60, 3)];
  expect(linesOf(samples, 'NanoCPUs')[1]).toEqual([1, null, 0, null, 3]);
});

test('a sample counts once, and for a quarter of an hour', () => {
  const samples = [sample(0, 1), sample(5, 2), sample(905, 3), sample(905, 3)].reduce(withSample, []);
  expect(linesOf(samples, 'NanoCPUs')[1]).toEqual([2, null, 3]);
});
