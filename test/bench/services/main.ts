// The real commands against the built server, when it holds many small services. The nodes are simulated.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { median, printTable } from '../../support/bench/figures.ts';
import { startServer } from '../../support/bench/server.ts';
import { cpuMsOf } from '../../support/bench/usage.ts';
import { run } from '../../support/lab/process.ts';
import { addStack, SERVICES_PER_STACK } from '../../support/many-services.ts';
import { clientOf } from '../../support/socket-client.ts';

const given = (value: string) => ({ type: 'string', default: value }) as const;
const options = { services: given('2000'), nodes: given('20'), rounds: given('5'), 'profile-dir': given('') };
const flags = parseArgs({ options }).values;
const [services, nodes, rounds] = [flags.services, flags.nodes, flags.rounds].map(Number);
/** For the leases that nodes give back, and whatever else follows from a change. */
const SETTLE_MS = 5000;

const dataDir = await mkdtemp(join(tmpdir(), 'starling-bench-'));
const server = await startServer(dataDir, flags['profile-dir']);
const fleet = fork(join(import.meta.dirname, 'nodes.mjs'));
const api = clientOf(server.socket);
const env = { HOME: dataDir, DOCKER_HOST: `unix://${server.socket}`, STARLING_DATA_DIR: dataDir };
const docker = (...args: string[]) => run(['docker', ...args], { env });
const starling = (...args: string[]) => run([process.execPath, 'dist/starling.js', ...args], { env });

async function until(isDone: () => Promise<boolean>, everyMs: number): Promise<void> {
  while (!(await isDone())) await sleep(everyMs);
}

async function untilAllRun(): Promise<void> {
  const runs = ({ ServiceStatus }) => ServiceStatus.RunningTasks === 3;
  await until(async () => (await api.get('/services?status=true')).every(runs), 1000);
  await sleep(SETTLE_MS);
}

let version = 0;
const stackFile = join(dataDir, 'stack.yml');

/** A stack like the others. Each writing changes a label of one service, which replaces no task. */
async function writeStack(): Promise<void> {
  const entries = Array.from({ length: SERVICES_PER_STACK }, (_, at) => {
    const deploy = { replicas: 3, labels: { version: `${at === 0 ? ++version : 0}` } };
    return [`s${at}`, { image: 'app:1', ports: [`${9000 + at}:80`], deploy }];
  });
  await writeFile(stackFile, JSON.stringify({ version: '3.8', services: Object.fromEntries(entries) }));
}

const deploy = () =>
  writeStack().then(() => docker('stack', 'deploy', '--resolve-image=never', '-c', stackFile, 'mine'));
const BRISK = ['--detach', '--no-resolve-image'];

async function update(): Promise<void> {
  const image = `app:${++version}`;
  await docker('service', 'update', ...BRISK, '--update-parallelism=0', `--image=${image}`, 'mine_s1');
  const isNew = ({ Spec }) => Spec.ContainerSpec.Image === image;
  await until(async () => (await api.running('mine_s1')).filter(isNew).length === 3, 100);
}

async function createAndRemove(): Promise<void> {
  await docker(
    'service',
    'create',
    ...BRISK,
    '--name=new',
    '--replicas=3',
    '--network=mine_default',
    '-p=80:80',
    'app:1',
  );
  await until(async () => (await api.running('new')).length === 3, 20);
  await docker('service', 'rm', 'new');
}

const CASES: Record<string, () => Promise<unknown>> = {
  '`docker service ls`': () => docker('service', 'ls'),
  '`starling status`': () => starling('status'),
  '`docker service ps`': () => docker('service', 'ps', 'mine_s0'),
  '`docker stack ps`': () => docker('stack', 'ps', 'mine'),
  '`docker stack deploy`': deploy,
  'Update a service, until its tasks run': update,
  'Create one, and remove it once they run': createAndRemove,
};

async function measure(): Promise<string[]> {
  const pid = String(server.child.pid);
  const cells = [];
  for (const action of Object.values(CASES)) {
    const [times, cpuTimes] = [[], []];
    while (times.length < rounds) {
      const [began, cpuBefore] = [performance.now(), await cpuMsOf(pid)];
      await action();
      times.push(performance.now() - began);
      cpuTimes.push((await cpuMsOf(pid)) - cpuBefore);
    }
    cells.push([times, cpuTimes].map((each) => Math.round(median(each)).toLocaleString('en-US')).join(' / '));
  }
  return cells;
}

try {
  fleet.send({ server: server.url, joinToken: (await api.get('/swarm')).JoinTokens.Worker, nodes });
  await once(fleet, 'message');
  await deploy();
  const sizes = [SERVICES_PER_STACK, Math.ceil(services / 10), services];
  const columns = [];
  let stacks = 1;
  for (const size of sizes) {
    while (stacks * SERVICES_PER_STACK < size) await addStack(api, stacks++);
    await untilAllRun();
    columns.push(await measure());
    console.log(`${size} services, after ${Math.round(process.uptime())} s: ${columns.at(-1).join(', ')}`);
  }
  printTable([
    ["Milliseconds: waited / the server's CPU", ...sizes.map((size) => `${size.toLocaleString('en-US')} services`)],
    ...Object.keys(CASES).map((name, row) => [name, ...columns.map((column) => column[row])]),
  ]);
} finally {
  for (const child of [fleet, server.child]) if (child.kill()) await once(child, 'exit');
  await rm(dataDir, { recursive: true });
}
