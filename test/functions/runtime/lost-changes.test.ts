import { expect, test } from 'vitest';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';

const AT_ONCE = { RestartPolicy: { Delay: 0 } };
const A_SWEEP = 61;

/** Long enough after the last change that nothing is swept for being recent. */
async function quietCluster(...service: Parameters<SimCluster['docker']['create']>) {
  const cluster = await simulate({ nodes: 2 });
  await cluster.docker.create(...service);
  await cluster.advance(200);
  return cluster;
}

async function unheard(cluster: SimCluster, change: () => Promise<unknown>) {
  cluster.dropsChanges = true;
  await change();
  cluster.dropsChanges = false;
}

test.each([
  ['replicated', { replicas: 30 }, '30/30'],
  ['global', { Mode: { Global: {} } }, '2/2'],
])('a task of a %s service whose failure the stream lost is replaced by the next sweep', async (_, spec, all) => {
  const cluster = await quietCluster('web', { ...spec, TaskTemplate: AT_ONCE });
  const before = await cluster.docker.running('web');
  await unheard(cluster, () => cluster.exit(before.at(-1), 1));
  expect(cluster.running()).toHaveLength(before.length - 1);
  await cluster.advance(A_SWEEP);
  expect(cluster.running()).toHaveLength(before.length);
  expect(await cluster.docker.replicas('web')).toBe(all);
});

test('a start that the stream lost is counted by the next sweep', async () => {
  const cluster = await simulate({ nodes: 1 });
  cluster.defineImage('app:1', { pullMs: 200_000 });
  await cluster.docker.create('web');
  await cluster.advance(195);
  await unheard(cluster, () => cluster.advance(10));
  expect(await cluster.docker.replicas('web')).toBe('0/1');
  await cluster.advance(A_SWEEP);
  expect(await cluster.docker.replicas('web')).toBe('1/1');
});

test('a stop that the stream lost holds up its successor only until the next sweep', async () => {
  const cluster = await quietCluster('web');
  cluster.defineImage('app:1', { stopMs: 2000 });
  await cluster.docker.updateNode((await cluster.docker.running('web'))[0].NodeID, { Availability: 'drain' });
  await unheard(cluster, () => cluster.advance(3));
  expect(cluster.running()).toEqual([]);
  await cluster.advance(A_SWEEP);
  expect(cluster.running()).toHaveLength(1);
});

test('a job goes on when the stream has lost a completion', async () => {
  const cluster = await quietCluster('job', { Mode: { ReplicatedJob: { MaxConcurrent: 1, TotalCompletions: 2 } } });
  await unheard(cluster, async () => cluster.exit((await cluster.docker.tasks('job'))[0], 0));
  await cluster.advance(A_SWEEP);
  expect(cluster.starts).toBe(2);
});

test.each([0, 60])(
  'a shorter heartbeat period that the stream lost, %i s after a long one, takes effect',
  async (seconds) => {
    const cluster = await quietCluster('web');
    const setPeriod = async (period: number) => {
      const { Version, Spec } = await cluster.docker.get('/swarm');
      Spec.Dispatcher.HeartbeatPeriod = period * 1e9;
      await cluster.docker.ok('POST', `/swarm/update?version=${Version.Index}`, Spec);
    };
    await setPeriod(3600);
    await cluster.advance(seconds);
    await unheard(cluster, () => setPeriod(5));
    await cluster.node('n1').stop();
    await cluster.node('n1').start();
    await cluster.node('n1').stop();
    await cluster.advance(A_SWEEP + 30);
    expect((await cluster.docker.get('/nodes/n1')).Status.State).toBe('down');
  },
);

test('the sweep of a quiet cluster reads no task, whatever their number', async () => {
  const readsPerSweep = async (replicas: number) => {
    const cluster = await quietCluster('web', { replicas });
    // Heartbeats read too, and how many fall in a minute is a matter of chance.
    await cluster.docker.setHeartbeat(3600);
    await cluster.advance(A_SWEEP);
    const { usage } = cluster.ports.state;
    const perMinute: number[] = [];
    // In some minutes it is a group's or a node's turn to be reconciled anyway.
    for (let minute = 0; minute < 15; minute++) {
      const before = usage.readUnits;
      await cluster.clock.advance(60_000);
      perMinute.push(usage.readUnits - before);
    }
    return Math.min(...perMinute);
  };
  expect(await readsPerSweep(100)).toBe(await readsPerSweep(1));
});
