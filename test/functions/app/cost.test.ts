import { expect, test } from 'vitest';
import { MAX_ENDPOINTS_PER_VIEW } from '../../../core/protocol/networks.ts';
import { busiestPartitions, hopsAfter, overlayUpdates, unitsOfUpkeep, writesPerTask } from '../../support/sim/costs.ts';

test.each([3, 100])('a task costs at most 16 write units from create to running, on %i nodes', async (nodes) => {
  expect(await writesPerTask(nodes)).toBeLessThanOrEqual(16);
});

test('replacing a task, and listing services, cost the same at 10,000 replicas as at 100', async () => {
  const [small, large] = [await unitsOfUpkeep(100), await unitsOfUpkeep(10_000)];
  expect(large.list).toEqual(small.list);
  expect(large.replace.reads).toBeLessThanOrEqual(small.replace.reads * 1.2);
  expect(large.replace.writes).toBeLessThanOrEqual(small.replace.writes * 1.2);
});

test.each(['create', 'scale-up'] as const)('a %s reaches the first node in two hops of the stream', async (change) => {
  expect(await hopsAfter(change)).toBe(2);
});

test('past the first hundred, a task that starts by itself takes at most 0.6 write units of any partition', async () => {
  const [first, all] = [await busiestPartitions(30, 100, 250, 1), await busiestPartitions(30, 900, 250, 1)];
  for (const { kind, most } of all.byKind) {
    const ofFirst = first.byKind.find((each) => each.kind === kind)?.most ?? 0;
    expect.soft((most - ofFirst) / 800, kind).toBeLessThanOrEqual(0.6);
  }
});

test('a service of 1,000 replicas on an overlay costs each node a few messages', async () => {
  const { messages, views, fewestEndpoints } = await overlayUpdates(50, 1000);
  expect(fewestEndpoints).toBe(MAX_ENDPOINTS_PER_VIEW);
  expect(Math.max(messages, views) / 50).toBeLessThanOrEqual(20);
});
