// The resolver's memory, and the lookups that fail while the agent is replaced or the resolver is killed.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { printTable } from '../support/bench/figures.ts';
import { findProcess, memoryOf } from '../support/bench/usage.ts';
import { builtAgent } from '../support/lab/built.ts';
import { eventually, type Process, run } from '../support/lab/index.ts';
import { buildFirstRelease } from '../support/lab/release.ts';
import { dnsLoad } from '../support/lab/traffic.ts';
import { LiveCluster } from '../support/live-cluster.ts';

test('the resolver', { timeout: 600_000 }, async ({ onTestFinished }) => {
  const cluster = await LiveCluster.start('embedded', { size: 0 });
  onTestFinished(() => cluster.close(), 120_000);
  const { lab, docker, server } = cluster;
  const [engine, folder, release] = await Promise.all([
    lab.addEngine('n1'),
    builtAgent(join(lab.dir, 'built')),
    buildFirstRelease(join(lab.dir, 'release')),
  ]);
  const { host } = engine;
  const executable = join(folder, 'starling-agent');
  const flags = [
    `--server=${server}`,
    `--join-token=${await docker.run('swarm', 'join-token', '--quiet', 'worker')}`,
    `--data-dir=${join(host.dir, 'agent')}`,
    `--docker-host=${engine.url}`,
    `--advertise-addr=${host.address}`,
  ];
  let agent: Process = host.spawn([...release.agent, ...flags]);
  await docker.run('network', 'create', '--driver=overlay', 'front');
  await cluster.createSleeper('web', '--network=front', '--replicas=10');
  await cluster.untilReplicas('web', '10/10');
  const [container] = await engine.docker.lines('ps', '--quiet');
  const pid = await engine.docker.run('inspect', '--format={{.State.Pid}}', container);

  const rows = [];
  async function measure(title: string, change: () => Promise<unknown>) {
    const load = dnsLoad(host, pid, 'web');
    await sleep(2_000);
    await change();
    await sleep(10_000);
    const answers = (await load.stop()).stdout.trim().split('\n');
    rows.push([title, answers.length, answers.filter((answer) => answer.startsWith('failed')).length]);
  }
  const restart = async (signal: NodeJS.Signals) => {
    await agent.stop(signal);
    agent = host.spawn([executable, ...flags]);
  };
  const resolver = () => findProcess(host, 'resolve-names');

  await measure('Upgrade from the first release', () => restart('SIGTERM'));
  await measure('Kill the agent, and start it again', () => restart('SIGKILL'));
  const replaced = await resolver();
  await measure('Upgrade', async () => {
    await run(['sh', '-ec', 'cp "$0" "$0.new"; mv "$0.new" "$0"', executable]);
    await restart('SIGTERM');
  });
  await eventually('the resolver was replaced', async () => expect(await resolver()).not.toBe(replaced));
  await measure('Kill the resolver', async () => process.kill(Number(await resolver()), 'SIGKILL'));
  printTable([['With a lookup every 50 ms', 'Lookups', 'Failed'], ...rows]);

  const { resident, own } = await memoryOf(await resolver());
  console.log(`Resident MB: ${resident.toFixed(1)}, of which not mapped from files: ${own.toFixed(1)}`);
});
