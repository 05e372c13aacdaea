// The five cases of the comparison with Swarm, as an orchestrator is asked for them and as bare engines do the work.
import { setTimeout as sleep } from 'node:timers/promises';
import type Docker from 'dockerode';
import { expect } from 'vitest';
import { chunks, sum } from '../../../core/util/collections.ts';
import { type DockerCli, type Engine, eventually, IMAGE } from '../lab/index.ts';
import { clientOf } from './client.ts';
import { cpuMsOf } from './usage.ts';

export const CASES = {
  one: 'Deploy 1',
  thirty: 'Deploy 30',
  killed: 'Replace a killed container',
  update: 'Update 6, two at a time',
  evicted: 'Replace 2 evicted by a label',
};

interface Timing {
  seconds: number;
  /** For each group of processes that the stopwatch was given. */
  cpuMs: number[];
}

export type Round = Record<keyof typeof CASES, Timing[]>;

const SETTLE_MS = 700;
/** The shortest cases are the noisiest, and cheap to repeat. */
const REPEATS = 3;
const COMMAND = ['sleep', '1d'];

/** Runs an action, and tells how long it took until exactly that many more containers had started. */
type Stopwatch = (starts: number, action: () => Promise<unknown>) => Promise<Timing>;

export function stopwatch(engines: Engine[], pidGroups: string[][] = []): Stopwatch {
  const cpuMsNow = () =>
    Promise.all(pidGroups.map(async (pids) => sum(await Promise.all(pids.map(cpuMsOf)), (ms) => ms)));
  const streams = engines.map(({ docker }) => docker.spawn('events', '--filter=event=start', '--format={{.TimeNano}}'));
  return async (starts, action) => {
    await sleep(SETTLE_MS);
    const cpuBefore = await cpuMsNow();
    const began = Date.now();
    await action();
    const seconds = await eventually(`${starts} containers have started`, () => {
      const times = streams.flatMap((stream) => stream.tail(100).split('\n')).map((nanos) => Number(nanos) / 1e6);
      const since = times.filter((at) => at > began);
      expect(since).toHaveLength(starts);
      return (Math.max(...since) - began) / 1000;
    });
    return { seconds, cpuMs: (await cpuMsNow()).map((ms, at) => ms - cpuBefore[at]) };
  };
}

async function repeat(measure: () => Promise<Timing>): Promise<Timing[]> {
  const times: Timing[] = [];
  while (times.length < REPEATS) times.push(await measure());
  return times;
}

/** The same commands go to Starling and to Swarm. */
export async function orchestratedRound(docker: DockerCli, engines: Engine[], time: Stopwatch): Promise<Round> {
  const clients = engines.map(({ socket }) => clientOf(socket));
  const brisk = ['--detach', '--no-resolve-image'];
  const create = (...flags: string[]) =>
    docker.run(
      'service',
      'create',
      '--name=web',
      '--init',
      '--restart-delay=0s',
      ...brisk,
      ...flags,
      IMAGE,
      ...COMMAND,
    );
  const remove = async () => {
    await docker.run('service', 'rm', 'web');
    await eventually('no container is left', async () => {
      expect((await Promise.all(clients.map((client) => client.listContainers({ all: true })))).flat()).toEqual([]);
    });
  };

  const one = await repeat(() => time(1, create).finally(remove));
  const thirty = [await time(30, () => create('--replicas=30')).finally(remove)];

  await time(6, () => create('--replicas=6', '--constraint=node.labels.evict!=yes', '--update-parallelism=2'));
  const victims = (await Promise.all(clients.map((client) => client.listContainers()))).map((running, at) => {
    expect(running).toHaveLength(2);
    return clients[at].getContainer(running[0].Id);
  });
  const killed = await repeat(() => time(1, async () => victims.pop()?.kill()));

  const label = (flag: string) => docker.run('node', 'update', flag, engines[1].host.name);
  const evicted = [await time(2, () => label('--label-add=evict=yes'))];
  await label('--label-rm=evict');

  const update = [await time(6, () => docker.run('service', 'update', ...brisk, '--force', 'web'))];
  await remove();
  return { one, thirty, killed, update, evicted };
}

/** The floor: the least calls that do the same to the containers, straight to the engines, with no command to start. */
export async function bareRound(engines: Engine[], time: Stopwatch): Promise<Round> {
  const clients = engines.map(({ socket }) => clientOf(socket));
  const made: Docker.Container[] = [];
  const create = async (at: number) => {
    const options = { Image: IMAGE, Cmd: COMMAND, HostConfig: { Init: true } };
    const container = await clients[at % clients.length].createContainer(options);
    made.push(container);
    return container;
  };
  const run = async (at: number) => (await create(at)).start();
  const deploy = (count: number) => time(count, () => Promise.all(Array.from({ length: count }, (_, at) => run(at))));
  const remove = () => Promise.all(made.splice(0).map((container) => container.remove({ force: true })));

  const one = await repeat(() => deploy(1).finally(remove));
  const thirty = [await deploy(30).finally(remove)];

  await deploy(6);
  const old = [...made];
  const update = [
    await time(6, async () => {
      for (const pair of chunks([...old.keys()], 2)) {
        await Promise.all(pair.map(async (at) => (await Promise.all([create(at), old[at].stop()]))[0].start()));
      }
    }),
  ];

  const running = made.slice(old.length);
  const killed = await repeat(() => time(1, async () => Promise.all([running.pop()?.kill(), run(running.length)])));
  const evicted = [await time(2, () => Promise.all([running[0].stop(), running[1].stop(), run(0), run(2)]))];
  await remove();
  return { one, thirty, killed, update, evicted };
}
