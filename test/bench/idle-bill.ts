// The tables of monthly cost in docs/reference/cost.md: a simulated hour of a quiet cluster, counted and priced.

import { test } from 'vitest';
import { sum } from '../../core/util/collections.ts';
import { linesOf, monthlyUsage, standingCharges } from '../support/aws/bill.ts';
import { printTable } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { type Client, eventWatcher, hourlyIdleCalls, traefik } from '../support/sim/idle-calls.ts';

const { small, large, minutes } = countFlags({ small: 3, large: 100, minutes: 60 });

const dollars = (amount: number, digits = 2): string => `$${amount.toFixed(digits)}`;
const count = async (client?: Client) => [
  await hourlyIdleCalls(small, minutes, client),
  await hourlyIdleCalls(large, minutes, client),
];

test('the idle bill', { timeout: 30 * 60_000 }, async () => {
  const sizes = [`${small} nodes`, `${large} nodes`];
  const counts = await count();
  const usage = counts.map(monthlyUsage);
  const charges = await standingCharges();
  printTable([
    ['A month', ...sizes],
    ['Calls', ...usage.map((each) => dollars(each))],
    ...charges.map((each) => [`${each.name}: ${each.count}`, ...sizes.map(() => dollars(each.dollars))]),
    ['**In all**', ...usage.map((each) => `**${dollars(each + sum(charges, (charge) => charge.dollars))}**`)],
  ]);

  const [few, many] = counts.map((calls) => linesOf(calls).filter(({ hourly }) => hourly > 0));
  printTable([
    ['Each hour', 'Price of a million', ...sizes],
    ...few.map(({ name, perMillion, hourly }, at) => [name, dollars(perMillion, 3), hourly, many[at].hourly]),
  ]);

  const crowd = (client?: Client) => hourlyIdleCalls(20, minutes, client, { services: 50 });
  const without = usage.toSpliced(1, 0, monthlyUsage(await crowd()));
  const rows = [['Added each month by', sizes[0], '20 nodes, 50 services', sizes[1]]];
  for (const [name, client] of Object.entries({ 'A Traefik': traefik, "A node's watchers of events": eventWatcher })) {
    const added = (await count(client))
      .toSpliced(1, 0, await crowd(client))
      .map(
        (calls, at) =>
          `${dollars(monthlyUsage(calls) - without[at])} (${calls.socketCalls.toLocaleString('en-US')} calls an hour)`,
      );
    rows.push([name, ...added]);
  }
  printTable(rows);
});
