import { describe, expect, test } from 'vitest';
import { ClusterStatus, Diagnosis } from '../../../core/protocol/diagnosis.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { FakeStorage } from '../../support/sim/storage.ts';

const START_FIRST = { UpdateConfig: { Order: 'start-first', Parallelism: 1 } };

/** The service's tasks are all on n1, and n2 is empty. */
async function crowded(fields = {}) {
  const cluster = await simulate({ nodes: 1 });
  cluster.defineImage('app:1', { pullMs: 500, healthMs: 1000, stopMs: 500 });
  await cluster.docker.create('web', fields);
  await cluster.advance(5);
  await cluster.addNode();
  return cluster;
}

const drain = ({ docker }: SimCluster) => docker.ok('POST', '/starling/nodes/n1/drain');
const status = ({ docker }: SimCluster) => docker.get('/starling/nodes/n1/drain');
const availability = async ({ docker }: SimCluster) => (await docker.get('/nodes/n1')).Spec.Availability;

/** The fewest and the most containers that ran, and the fewest tasks that were healthy. */
async function extremes(cluster: SimCluster, seconds: number) {
  const [containers, healthy] = [[], []];
  for (let tick = 0; tick < seconds * 10; tick++) {
    containers.push(cluster.running('web').length);
    healthy.push((await cluster.docker.running('web')).length);
    await cluster.clock.advance(100);
  }
  return { most: Math.max(...containers), healthy: Math.min(...healthy) };
}

describe('a drain', () => {
  test.each([1, 3])('never dips a start-first service of %i, and is no update', async (replicas) => {
    const cluster = await crowded({ replicas, ...START_FIRST });
    const before = await cluster.docker.get('/services/web');
    await drain(cluster);
    const { most, healthy } = await extremes(cluster, 8);
    expect(healthy).toBe(replicas);
    // The last old task may still be stopping when the next new one starts.
    expect(most).toBeLessThanOrEqual(replicas + 2);
    expect(cluster.spread()).toEqual([0, replicas]);
    expect(await status(cluster)).toMatchObject({ State: 'empty', Moves: [] });
    expect(await availability(cluster)).toBe('drain');
    expect(await cluster.docker.get('/services/web')).toEqual(before);
  });

  test('never dips a start-first service whose only room is held by an earlier task that is stopping', async () => {
    const TaskTemplate = { Resources: { Reservations: { MemoryBytes: 6 * 2 ** 30 } } };
    const cluster = await crowded({ replicas: 1, TaskTemplate, ...START_FIRST });
    cluster.defineImage('app:1', { healthMs: 1000, stopMs: 8000 });
    await cluster.docker.setImage('web', 'app:2');
    await cluster.advance(6);
    await cluster.docker.ok('POST', '/starling/nodes/n2/drain');
    expect((await extremes(cluster, 15)).healthy).toBe(1);
    expect(cluster.spread()).toEqual([1, 0]);
  });

  test('never runs a stop-first task twice, and keeps to the parallelism', async () => {
    const cluster = await crowded({ replicas: 5, UpdateConfig: { Parallelism: 2 } });
    await drain(cluster);
    expect(await extremes(cluster, 10)).toEqual({ most: 5, healthy: 3 });
    expect(cluster.spread()).toEqual([0, 5]);
  });

  test('shares the budget with an update', async () => {
    const cluster = await crowded({ replicas: 4 });
    cluster.defineImage('app:2', { healthMs: 1000 });
    await drain(cluster);
    await cluster.advance(1);
    await cluster.docker.setImage('web', 'app:2');
    expect(await extremes(cluster, 20)).toEqual({ most: 4, healthy: 3 });
    expect(cluster.running().map(({ image }) => image)).toEqual(Array(4).fill('app:2'));
    expect([(await cluster.docker.updateStatus('web')).State, await availability(cluster)]).toEqual([
      'completed',
      'drain',
    ]);
  });

  test('keeps the update order after a rollback with another', async () => {
    const cluster = await crowded({ ...START_FIRST, TaskTemplate: { Placement: {} } });
    cluster.defineImage('bad:1', { pullError: 'manifest unknown' });
    await cluster.docker.setImage('web', 'bad:1');
    await cluster.advance(2);
    await cluster.docker.rollBack('web');
    await cluster.advance(10);
    await drain(cluster);
    expect(await extremes(cluster, 5)).toEqual({ most: 2, healthy: 1 });
    expect(cluster.spread()).toEqual([0, 1]);
  });

  test('leaves a task running while no node has room, says so, and goes on when one has', async () => {
    const cluster = await crowded();
    await cluster.docker.updateNode('n2', { Availability: 'pause' });
    await drain(cluster);
    await cluster.advance(120);
    expect(cluster.spread()).toEqual([1, 0]);
    expect((await status(cluster)).Moves).toMatchObject([
      { Task: 'web.1', State: 'blocked', Blocker: { Kind: 'unplaced', Cause: expect.stringMatching(/not available/) } },
    ]);
    await cluster.docker.updateNode('n2', { Availability: 'active' });
    await cluster.advance(5);
    expect([cluster.spread(), await availability(cluster)]).toEqual([[0, 1], 'drain']);
  });

  test('tries a failed replacement again, and spends no restart on it', async () => {
    const cluster = await crowded({ TaskTemplate: { RestartPolicy: { MaxAttempts: 1 } } });
    const { engine } = cluster.node('n2');
    engine.setImage('app:1', { pullError: 'manifest unknown' });
    await drain(cluster);
    await cluster.advance(100);
    expect(cluster.spread()).toEqual([1, 0]);
    expect((await status(cluster)).Moves).toMatchObject([{ State: 'blocked', Blocker: { Kind: 'image' } }]);
    expect(await cluster.docker.updateStatus('web')).toBeUndefined();
    engine.setImage('app:1', {});
    await cluster.advance(35);
    expect(cluster.spread()).toEqual([0, 1]);
  });

  test('stops after one slot if a stop-first replacement cannot start', async () => {
    const cluster = await crowded({ replicas: 3 });
    cluster.node('n2').engine.setImage('app:1', { healthMs: 500, unhealthy: true });
    await drain(cluster);
    await cluster.advance(60);
    expect(cluster.spread()[0]).toBe(2);
    const blocked = { State: 'blocked', Detail: 'waits for web.1', Blocker: { Kind: 'unhealthy' } };
    expect((await status(cluster)).Moves).toMatchObject([blocked, blocked]);
  });

  test('is blocked by a paused update, and does not spread its spec', async () => {
    const cluster = await crowded({ replicas: 2 });
    cluster.defineImage('bad:1', { pullError: 'manifest unknown' });
    await cluster.docker.setImage('web', 'bad:1');
    await cluster.advance(5);
    const tasks = await cluster.docker.tasks('web');
    await drain(cluster);
    await cluster.advance(60);
    expect(await cluster.docker.tasks('web')).toEqual(tasks);
    expect((await status(cluster)).Moves.map(({ Blocker }) => Blocker.Kind)).toEqual([
      'update-paused',
      'update-paused',
    ]);
    await cluster.docker.rollBack('web');
    await cluster.advance(20);
    expect(cluster.spread()).toEqual([0, 2]);
  });

  test('waits for a job, and stops global tasks last', async () => {
    const cluster = await simulate({ nodes: 1 });
    cluster.defineImage('job:1', { exitCode: 0, runMs: 20_000 });
    await cluster.docker.create('job', { image: 'job:1', Mode: { ReplicatedJob: {} } });
    await cluster.docker.create('proxy', { Mode: { Global: {} } });
    await cluster.addNode();
    await drain(cluster);
    await cluster.advance(10);
    expect((await status(cluster)).Moves.map(({ Task, Detail }) => `${Task} ${Detail}`)).toEqual([
      'job.0 is a job, and is left to finish',
      'proxy.n1 is global, and stops last',
    ]);
    await cluster.advance(12);
    expect([cluster.spread(), cluster.starts, (await status(cluster)).State]).toEqual([[0, 1], 3, 'empty']);
  });

  test('hands a single-writer volume over only when another node could take it', async () => {
    const cluster = await simulate({ nodes: 1 });
    const storage = new FakeStorage();
    await cluster.node('n1').addCsiPlugin(storage);
    const AccessMode = { Scope: 'single', Sharing: 'none', MountVolume: {} };
    await cluster.docker.ok('POST', '/volumes/create', {
      Name: 'v',
      Driver: 'disks',
      ClusterVolumeSpec: { AccessMode },
    });
    const ContainerSpec = { Mounts: [{ Type: 'cluster', Source: 'v', Target: '/data' }] };
    await cluster.docker.create('web', { ...START_FIRST, TaskTemplate: { ContainerSpec } });
    await cluster.advance(2);
    const other = await cluster.addNode();
    await drain(cluster);
    await cluster.advance(30);
    expect(cluster.spread()).toEqual([1, 0]);
    await other.addCsiPlugin(storage);
    expect((await extremes(cluster, 10)).most).toBe(1);
    expect(cluster.spread()).toEqual([0, 1]);
  });

  test('outlasts a label edit and a restart, shows in the diagnosis, and is cancelled by `active`', async () => {
    const cluster = await crowded(START_FIRST);
    const { docker } = cluster;
    cluster.node('n2').engine.setImage('app:1', { healthMs: 60_000 });
    await drain(cluster);
    await docker.updateNode('n1', { Labels: { rack: '2' } });
    await cluster.stopServer();
    await cluster.startServer();
    await cluster.advance(5);
    expect(await status(cluster)).toMatchObject({ State: 'draining', Moves: [{ State: 'moving', To: 'n2' }] });
    expect(Diagnosis.parse(await docker.get('/starling/diagnosis/nodes/n1')).Problems[0].Kind).toBe('draining');
    expect(ClusterStatus.parse(await docker.get('/starling/diagnosis')).Diagnoses).toContainEqual(
      expect.objectContaining({ Name: 'n1' }),
    );
    await docker.updateNode('n1', { Availability: 'active' });
    await cluster.advance(90);
    expect([cluster.spread(), (await status(cluster)).State]).toEqual([[1, 0], 'none']);
  });

  test('gives way to `--availability drain`, which stops tasks at once', async () => {
    const cluster = await crowded({ replicas: 2 });
    await cluster.docker.updateNode('n2', { Availability: 'pause' });
    await drain(cluster);
    await cluster.docker.updateNode('n1', { Availability: 'drain' });
    await cluster.advance(2);
    expect(cluster.spread()).toEqual([0, 0]);
  });

  test('names the local volumes that would stay behind, before it begins', async () => {
    const share = { DriverConfig: { Name: 'local', Options: { type: 'nfs' } } };
    const Mounts = [
      { Type: 'volume', Source: 'data', Target: '/a' },
      { Type: 'volume', Target: '/b' },
      { Type: 'volume', Source: 'shared', Target: '/c', VolumeOptions: share },
    ];
    const cluster = await crowded({ TaskTemplate: { ContainerSpec: { Mounts } } });
    expect(await status(cluster)).toMatchObject({ State: 'none', Moves: [{ LocalVolumes: ['data'] }] });
  });
});
