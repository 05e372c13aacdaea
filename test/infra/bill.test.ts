import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sum } from '../../core/util/collections.ts';
import { monthlyUsage, standingCharges } from '../support/aws/bill.ts';
import { ROOT } from '../support/lab/index.ts';
import { eventWatcher, hourlyIdleCalls, traefik } from '../support/sim/idle-calls.ts';

/** Less than an alarm costs, and more than a count of half an hour differs from the benchmark's. */
const TOLERANCE = 0.05;

test('the published bill for three nodes is what the deployment and its calls come to', async () => {
  const usage = async (client?) => monthlyUsage(await hourlyIdleCalls(3, 30, client));
  const idle = await usage();
  const whole = idle + sum(await standingCharges(), ({ dollars }) => dollars);
  for (const [page, row, dollars] of [
    ['README.md', 'An idle cluster on AWS', whole],
    ['docs/reference/cost.md', '**In all**', whole],
    ['docs/reference/cost.md', 'A Traefik', (await usage(traefik)) - idle],
    ['docs/reference/cost.md', "A node's watchers", (await usage(eventWatcher)) - idle],
  ] as const) {
    const line = (await readFile(join(ROOT, page), 'utf8')).split('\n').find((each) => each.startsWith(`| ${row}`));
    const published = Number(/\$([\d.]+)/.exec(line)[1]);
    expect.soft(Math.abs(published - dollars), `${row} comes to ${dollars.toFixed(2)}`).toBeLessThan(TOLERANCE);
  }
});
