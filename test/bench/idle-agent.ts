// The agent's executable, once it has started its containers and has nothing to do: alone, and then with its companions.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { sum } from '../../core/util/collections.ts';
import { median, printTable, spread } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { cpuMsOf, findProcess, memoryOf, proportionalMemoryOf } from '../support/bench/usage.ts';
import { builtAgent } from '../support/lab/built.ts';
import { eventually } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

const { containers, settle, seconds } = countFlags({ containers: 30, settle: 30, seconds: 60 });

async function watch(name: string, pid: string) {
  await sleep(settle * 1000);
  const [began, cpuBefore] = [performance.now(), await cpuMsOf(pid)];
  const looks = [];
  while (looks.length < seconds) looks.push(await sleep(1000).then(() => memoryOf(pid)));
  const share = ((await cpuMsOf(pid)) - cpuBefore) / (performance.now() - began);
  const [resident, own] = [looks.map((look) => look.resident), median(looks.map((look) => look.own))];
  const proportional = await proportionalMemoryOf(pid);
  const megabytes = [own, proportional, looks.at(-1).peak].map((figure) => figure.toFixed(0));
  return { proportional, row: [name, spread(resident, 1), ...megabytes, `${(100 * share).toFixed(2)}%`] };
}

test('an idle agent', { timeout: 600_000 + 2 * (settle + seconds) * 1000 }, async ({ onTestFinished }) => {
  const cluster = await LiveCluster.start('embedded', { size: 0 });
  onTestFinished(() => cluster.close(), 120_000);
  const { lab, docker, server } = cluster;
  const [engine, folder] = await Promise.all([lab.addEngine('n1'), builtAgent(join(lab.dir, 'built'))]);
  const { host } = engine;
  const command = [
    join(folder, 'starling-agent'),
    `--server=${server}`,
    `--join-token=${await docker.run('swarm', 'join-token', '--quiet', 'manager')}`,
    `--data-dir=${join(host.dir, 'agent')}`,
    `--docker-host=${engine.url}`,
    `--advertise-addr=${host.address}`,
  ];
  const deploy = async (...flags: string[]) => {
    await cluster.createSleeper('web', `--replicas=${containers}`, ...flags);
    await cluster.untilReplicas('web', `${containers}/${containers}`);
  };
  const untilRunning = (count: number) =>
    eventually(`${count} containers run`, async () => {
      expect(await engine.docker.lines('ps', '--quiet')).toHaveLength(count);
    });

  const first = host.spawn(command);
  await deploy();
  const alone = await watch('The agent, with no overlay', await findProcess(host, '--join-token'));
  await untilRunning(containers);
  await docker.run('service', 'rm', 'web');
  await untilRunning(0);
  await first.stop();

  // The proxy runs only on a host that can be called over IPv6.
  await host.run(['ip', 'address', 'add', 'fd00::1/128', 'dev', 'lo']);
  host.spawn(command);
  await docker.run('network', 'create', '--driver=overlay', 'front');
  await deploy('--network=front', '--publish=8080:80', '--mount=type=bind,src=/var/run/docker.sock,dst=/docker.sock');
  const programs = {
    'The agent, with an overlay': '--join-token',
    'Its resolver': 'resolve-names',
    'Its IPv6 proxy': 'proxy-ipv6',
    "Its socket's holder": 'hold-socket',
  };
  const together = await Promise.all(
    Object.entries(programs).map(async ([name, words]) => watch(name, await findProcess(host, words))),
  );
  await untilRunning(containers);

  console.log(`${containers} containers, watched for ${seconds} s from ${settle} s after they ran`);
  printTable([
    ['MB', 'Resident: median (least–most)', 'Not from files', 'Proportional', 'Peak', 'CPU, of a core'],
    ...[alone, ...together].map(({ row }) => row),
    ['Those four together', '', '', sum(together, ({ proportional }) => proportional).toFixed(0), '', ''],
  ]);
});
