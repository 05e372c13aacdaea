import { expect, vi } from 'vitest';
import { AGENT_API } from '../../../core/protocol/agent.ts';
import { sleep } from '../../../core/util/clock.ts';
import { SWEEP_PERIOD_MS } from '../../../functions/runtime/sweep.ts';
import { traefikReads } from '../traefik-reads.ts';
import { type SimCluster, simulate } from './cluster.ts';
import { managerOf } from './manager.ts';
import { FakeMeter } from './meter.ts';

export type Calls = Record<
  'heartbeats' | 'otherCalls' | 'socketCalls' | 'timers' | 'sweeps' | 'reads' | 'writes' | 'polls',
  number
>;

/** Something that runs on the cluster, and calls it through a manager's socket. */
export type Client = (cluster: SimCluster, manager: ReturnType<typeof managerOf>) => Promise<void>;

const TRAEFIK_REFRESH_MS = 15_000;

export const traefik: Client = async ({ docker, clock }, { api, scope }) => {
  const paths = await traefikReads(docker);
  void (async () => {
    while (!scope.signal.aborted) {
      for (const path of paths) expect((await api.read(path)).status).toBe(200);
      await sleep(clock, TRAEFIK_REFRESH_MS, scope.signal);
    }
  })();
};

export const eventWatcher: Client = async (_, { feed, scope }) => {
  feed
    .watch(new URLSearchParams(), scope.signal, () => {})
    .next()
    .catch(() => {});
};

/** The custom metrics that a quiet cluster publishes, which are those that the sweep's function does. */
export async function idleMetrics(): Promise<string[]> {
  const cluster = await simulate();
  const measure = vi.fn();
  vi.doMock('../../../functions/handlers/lambda/wiring.ts', () => ({
    awsContext: () => ({ ...cluster.context, measure }),
  }));
  const { handler } = await import('../../../functions/handlers/sweep.ts');
  await cluster.until(handler(null));
  return [...new Set(measure.mock.calls.map(([name]) => name))];
}

/** What a quiet cluster does in an hour, with the heartbeat of AWS, from a count of so many minutes. */
export async function hourlyIdleCalls(
  nodes: number,
  minutes: number,
  client?: Client,
  { services = 10, replicas = 3, isMetered = true } = {},
): Promise<Calls> {
  const cluster = await simulate({ nodes: 0 });
  if (isMetered) cluster.meterOf = () => new FakeMeter(cluster.clock);
  await cluster.docker.setHeartbeat(20);
  for (let count = 0; count < nodes; count++) await cluster.addNode({}, count === 0 ? 'Manager' : 'Worker');
  for (let count = 0; count < services; count++) await cluster.docker.create(`web${count}`, { replicas });
  const manager = managerOf(cluster, cluster.node('n1'));
  await cluster.advance(5);
  await client?.(cluster, manager);
  // Past the grace that follows a new heartbeat period, and until the nodes have heard that it is over.
  await cluster.advance(180);
  manager.paths.length = 0;

  const { state, auxiliary, queues } = cluster.ports;
  const [api, timers, polls] = [vi.spyOn(cluster, 'fetch'), vi.spyOn(queues, 'wake'), vi.spyOn(queues, 'receive')];
  const units = (kind: 'readUnits' | 'writeUnits') => state.usage[kind] + auxiliary.usage[kind];
  const [reads, writes] = [units('readUnits'), units('writeUnits')];
  await cluster.advance(60 * minutes);

  const hourly = (count: number) => (count * 60) / minutes;
  const heartbeats = api.mock.calls.filter(([path]) => path.startsWith(`${AGENT_API}/heartbeat`)).length;
  return {
    heartbeats: hourly(heartbeats),
    otherCalls: hourly(api.mock.calls.length - heartbeats - manager.paths.length),
    socketCalls: hourly(manager.paths.length),
    timers: hourly(timers.mock.calls.length),
    sweeps: 3_600_000 / SWEEP_PERIOD_MS,
    reads: hourly(units('readUnits') - reads),
    writes: hourly(units('writeUnits') - writes),
    polls: hourly(polls.mock.calls.length),
  };
}
