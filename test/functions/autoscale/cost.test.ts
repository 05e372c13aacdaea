import { expect, test } from 'vitest';
import { monthlyUsage } from '../../support/aws/bill.ts';
import { type Client, hourlyIdleCalls } from '../../support/sim/idle-calls.ts';
import { autoscaled } from '../../support/sim/load.ts';

/** Its tasks use a quarter of a core each, which is their target. */
const autoscaleOne: Client = ({ docker }) =>
  docker.update('web0', (spec) => {
    spec.Labels = autoscaled(1, 10).Labels;
    spec.TaskTemplate.Resources = { Reservations: { NanoCPUs: 5e8 } };
  });

// docs/reference/cost.md gives these figures.
test('a steady autoscaled service costs timers and reads, and no writes', async () => {
  const without = await hourlyIdleCalls(3, 10);
  const calls = await hourlyIdleCalls(3, 10, autoscaleOne);
  expect(calls.timers - without.timers).toBeLessThanOrEqual(180);
  expect(calls.reads - without.reads).toBeLessThanOrEqual(1100);
  expect(calls.writes - calls.heartbeats).toBe(without.writes - without.heartbeats);
  expect(monthlyUsage(calls) - monthlyUsage(without)).toBeCloseTo(0.46, 1);
});
