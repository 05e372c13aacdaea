// A real server, agents and engines under steady churn. It fails if anything that should level off keeps growing.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { groupBy } from '../../../core/util/collections.ts';
import { median, printTable } from '../../support/bench/figures.ts';
import { countFlags } from '../../support/bench/flags.ts';
import { FEWEST_SAMPLES, grows, thirds } from '../../support/bench/growth.ts';
import { findProcess } from '../../support/bench/usage.ts';
import { LiveCluster } from '../../support/live-cluster.ts';
import { type Reading, readNode, readServer, readStore, secretsDirOf } from './measures.ts';
import { Workload } from './workload.ts';

const { minutes } = countFlags({ minutes: 30 });
const ROUND_MS = 60_000;
/** For what follows from a round's last call. */
const SETTLE_MS = 10_000;

test('churn', { timeout: (minutes + 30) * 60_000 }, async ({ onTestFinished, onTestFailed }) => {
  const probeDir = await mkdtemp(join(tmpdir(), 'starling-churn-'));
  onTestFinished(() => rm(probeDir, { recursive: true }));
  const cluster = await LiveCluster.start('embedded', {
    env: { NODE_OPTIONS: `--import=${new URL('probe.mjs', import.meta.url)}`, CHURN_PROBE_DIR: probeDir },
    agentFlags: (host) => [`--secrets-dir=${secretsDirOf(host)}`],
  });
  onTestFinished(() => cluster.close(), 120_000);
  onTestFailed(() => console.error(cluster.lab.logs(8)));
  const { hub } = cluster.lab;
  const server = await findProcess(hub, '--listen');
  const workload = new Workload(cluster);
  await workload.prepare();

  const samples: Reading[][] = [];
  const began = performance.now();
  const elapsedMs = () => performance.now() - began;
  while (elapsedMs() < minutes * 60_000) {
    const dueMs = elapsedMs() + ROUND_MS;
    await workload.round(samples.length);
    await sleep(Math.max(SETTLE_MS, dueMs - elapsedMs()));
    const ofNodes = workload.residents.map((node) => readNode(node, probeDir));
    samples.push((await Promise.all([readServer(server, probeDir), readStore(hub), ...ofNodes])).flat());
    console.log(`Round ${samples.length} ended after ${(elapsedMs() / 60_000).toFixed(1)} min`);
  }

  if (samples.length < FEWEST_SAMPLES)
    throw new Error(`To judge growth takes ${FEWEST_SAMPLES} rounds. Run for longer.`);
  expect(report(samples)).toEqual([]);
});

/** Prints each measure's median in each third of the run, and gives the whole series of those that grow. */
function report(samples: Reading[][]): string[] {
  const measures = [...groupBy(samples.flat(), ({ name }) => name)].map(([name, [{ allowed }]]) => {
    // A kind of record has no reading while it has no items.
    const series = samples.map((sample) => sample.find((each) => each.name === name)?.value ?? 0);
    const verdict = allowed === undefined ? 'outlasts the run' : grows(series, allowed) ? 'GROWS' : 'level';
    return { name, series, verdict };
  });
  const rounded = (value: number) => Number(value.toFixed(1));
  printTable([
    ['Measure', 'Early', 'Middle', 'End', 'Verdict'],
    ...measures.map(({ name, series, verdict }) => [name, ...thirds(series).map(median).map(rounded), verdict]),
  ]);
  return measures
    .filter(({ verdict }) => verdict === 'GROWS')
    .map(({ name, series }) => `${name}: ${series.map(rounded).join(' ')}`);
}
