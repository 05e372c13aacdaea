// Starling and real Swarm, each on three like hosts, with bare engines as the floor. The clock starts before the docker
// command, or the kill, and stops on the engines' own start events.
import { join } from 'node:path';
import { test } from 'vitest';
import { geometricMean, median, printTable, spread } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { bareRound, CASES, orchestratedRound, type Round, stopwatch } from '../support/bench/rollouts.ts';
import { startSwarm } from '../support/bench/swarm.ts';
import { findProcess } from '../support/bench/usage.ts';
import { DockerCli, Lab } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

const { rounds } = countFlags({ rounds: 5 });

function report(results: Record<string, Round[]>): void {
  const names = Object.keys(results);
  const cases = Object.keys(CASES) as (keyof Round)[];
  const times = (some: Round[], name: keyof Round) =>
    some.flatMap((round) => round[name].map(({ seconds }) => seconds));
  const cpuMs = (name: keyof Round, group: number) =>
    median(results.Starling.flatMap((round) => round[name].map((timing) => timing.cpuMs[group]))).toFixed(0);
  const ratios = (ours: Round[], theirs: Round[]) =>
    cases.map((name) => median(times(ours, name)) / median(times(theirs, name)));
  const overall = ratios(results.Starling, results.Swarm);
  const byRound = results.Starling.map((round, at) => geometricMean(ratios([round], [results.Swarm[at]])));

  printTable([
    ['Seconds: median (least–most)', ...names, 'Starling ÷ Swarm', 'CPU ms: server / agents'],
    ...cases.map((name, at) => [
      CASES[name],
      ...names.map((contender) => spread(times(results[contender], name), 2)),
      overall[at].toFixed(2),
      `${cpuMs(name, 0)} / ${cpuMs(name, 1)}`,
    ]),
  ]);
  console.log(`Geometric mean against Swarm: ${geometricMean(overall).toFixed(2)}; by round ${spread(byRound, 2)}`);
}

test('against Swarm', { timeout: (rounds + 1) * 300_000 }, async ({ onTestFinished }) => {
  const cluster = await LiveCluster.start('embedded');
  onTestFinished(() => cluster.close(), 120_000);
  const swarmLab = await Lab.create();
  onTestFinished(() => swarmLab.close(), 120_000);
  const [ours, theirs] = [cluster.nodes.map(({ engine }) => engine), await startSwarm(swarmLab)];
  const { hub } = cluster.lab;
  const agents = await Promise.all(ours.map(({ host }) => findProcess(host, '--join-token')));
  const [timeOurs, timeTheirs] = [stopwatch(ours, [[await findProcess(hub, '--listen')], agents]), stopwatch(theirs)];
  // Swarm is called on its manager's socket, so Starling is on its server's.
  const docker = new DockerCli(hub, { DOCKER_HOST: `unix://${join(hub.dir, 'server/docker.sock')}` });
  const contenders = Object.entries({
    Starling: () => orchestratedRound(docker, ours, timeOurs),
    Swarm: () => orchestratedRound(theirs[0].docker, theirs, timeTheirs),
    'Bare engines': () => bareRound(ours, timeOurs),
  });
  console.log(`Docker Engine ${await ours[0].docker.run('version', '--format={{.Server.Version}}')}, ${rounds} rounds`);

  // Round by round, and in a changing order, so that a slow spell of the machine falls on all alike.
  const results: Record<string, Round[]> = Object.fromEntries(contenders.map(([name]) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, run] of round % 2 ? contenders.toReversed() : contenders) results[name].push(await run());
  }
  report(results);
});
