// Reads, writes and messages, counted in the simulator.
import { test } from 'vitest';
import { printTable } from '../support/bench/figures.ts';
import { busiestPartitions, hopsAfter, overlayUpdates, unitsOfUpkeep, writesPerTask } from '../support/sim/costs.ts';
import { placementCosts } from '../support/sim/placement-costs.ts';

const PARTITION_UNITS_A_SECOND = 1000;

async function printPlacement(fewer: number, more: number) {
  const [few, many] = [await placementCosts(fewer, 'lambda'), await placementCosts(more, 'lambda')];
  const sizes = (name, count) => [few, many].map((costs) => costs[name][count].toFixed(1)).join(' / ');
  printTable([
    [`For each task, on ${fewer} / ${more} nodes`, 'Looks at a ledger', 'Read units'],
    ...Object.keys(few).map((name) => [name, sizes(name, 'looks'), sizes(name, 'reads')]),
  ]);
}

async function printPartitions(nodes: number, replicas: number) {
  const partitions = [
    [`${replicas} tasks on ${nodes} nodes`, 'Write units per task', 'Busiest partitions', 'Tasks a second'],
  ];
  for (const [name, startMs, overlays] of [
    ["A node's tasks start together", 0, 0],
    ['They start one by one', 250, 0],
    ['The same, on an overlay', 250, 1],
  ] as const) {
    const { byKind, total } = await busiestPartitions(nodes, replicas, startMs, overlays);
    const busiest = byKind.slice(0, 3);
    partitions.push([
      name,
      (total / replicas).toFixed(1),
      busiest.map(({ kind }) => `\`${kind}\``).join(' / '),
      busiest
        .map(({ most }) => Math.round((PARTITION_UNITS_A_SECOND * replicas) / most).toLocaleString('en'))
        .join(' / '),
    ]);
  }
  printTable(partitions);
}

test('counts', { timeout: 30 * 60_000 }, async () => {
  const [small, large] = [await unitsOfUpkeep(100), await unitsOfUpkeep(10_000)];
  const both = (of) => `${of(small)} / ${of(large)}`;
  printTable([
    ['Count', 'Figure'],
    ['Write units per task, on 3 / 100 nodes', `${await writesPerTask(3)} / ${await writesPerTask(100)}`],
    ['Read units to replace a task, at 100 / 10,000 replicas', both(({ replace }) => replace.reads)],
    ['Write units for the same', both(({ replace }) => replace.writes)],
    ['Read units of `service ls`, at 100 / 10,000 replicas', both(({ list }) => list.reads)],
    ['Stream hops after a create / a scale-up', `${await hopsAfter('create')} / ${await hopsAfter('scale-up')}`],
  ]);

  await printPlacement(120, 600);
  await printPlacement(500, 5000);
  await printPartitions(100, 3000);
  await printPartitions(300, 9000);

  const overlay = [['1,000 replicas on an overlay', 'Messages', 'Views fetched', 'Tasks × nodes']];
  for (const size of [10, 100, 250]) {
    const { messages, views } = await overlayUpdates(size, 1000);
    overlay.push([`${size} nodes`, messages, views, 1000 * size]);
  }
  printTable(overlay);
});
