import { describe, expect, test, vi } from 'vitest';
import { sleep } from '../../../core/util/clock.ts';
import { groups } from '../../../functions/services/records.ts';
import { decode } from '../../../functions/store/store.ts';
import { simulate } from '../../support/sim/cluster.ts';

const GIB = 2 ** 30;
const HOST_PORT = { Ports: [{ PublishMode: 'host', TargetPort: 80, PublishedPort: 8080 }] };

const images = (cluster) =>
  cluster
    .running()
    .map(({ image }) => image)
    .sort();
const serving = (cluster) => cluster.running().filter(({ health }) => health !== 'starting').length;
const stateOf = async (cluster) => (await cluster.docker.updateStatus('web'))?.State;

/** A running service, whose `app:2` takes a second to turn healthy. */
async function deployed(fields, options = {}) {
  const cluster = await simulate(options);
  cluster.defineImage('app:2', { healthMs: 1000 });
  cluster.defineImage('missing:1', { pullMs: 500, pullError: 'manifest unknown' });
  cluster.defineImage('crashes:1', { exitCode: 1, runMs: 2000 });
  cluster.defineImage('sick:1', { healthMs: 1000, unhealthy: true });
  await cluster.docker.create('web', { replicas: 6, ...fields });
  await cluster.advance(1);
  return cluster;
}

/** The least and the most of something while time passes. */
async function extremes(cluster, seconds, measure) {
  const seen = [];
  await cluster.watch(seconds, () => seen.push(measure(cluster)));
  return [Math.min(...seen), Math.max(...seen)];
}

describe('a rolling update', () => {
  test('keeps to its parallelism when the service reads only half of its last commit', async () => {
    const cluster = await deployed({ Mode: { Global: {} }, UpdateConfig: { Parallelism: 1 } }, { nodes: 2 });
    const [first] = cluster.nodes.map(({ id }) => id).sort();
    await cluster.docker.updateNode(first, { Availability: 'pause' });
    let beforeItsPermit: ReturnType<typeof decode>;
    cluster.ports.state.onChange((changes) => {
      const granted = changes.find(
        ({ after }) => after?.pk.startsWith('groups#') && decode(after, groups.codec).value.rollout.permits.length,
      );
      beforeItsPermit ??= granted && decode(granted.before, groups.codec);
    });
    await cluster.docker.setImage('web', 'app:2');

    const { store } = cluster.context;
    const list = store.list.bind(store);
    const torn = vi.spyOn(store, 'list').mockImplementation(async (range, from) => {
      const found = await list(range, from);
      if (!found.some(({ value }) => value.status?.outdated?.includes(first))) return found;
      torn.mockRestore();
      return found.map((group) => (group.ref.sk === beforeItsPermit.ref.sk ? beforeItsPermit : group));
    });
    await cluster.docker.updateNode(first, { Availability: 'active' });
    expect(vi.isMockFunction(store.list)).toBe(false);
    expect((await extremes(cluster, 4, serving))[0]).toBe(1);
    expect(images(cluster)).toEqual(['app:2', 'app:2']);
  });

  test.each([
    [1, 5],
    [2, 4],
    [0, 0],
  ])('with parallelism %i keeps at least %i of 6 serving, and keeps the spread', async (Parallelism, least) => {
    const cluster = await deployed({ UpdateConfig: { Parallelism } });
    await cluster.docker.setImage('web', 'app:2');
    expect(await cluster.docker.updateStatus('web')).toMatchObject({
      State: 'updating',
      Message: 'update in progress',
    });
    expect(await extremes(cluster, 12, serving)).toEqual([least, 6]);
    expect(images(cluster)).toEqual(Array(6).fill('app:2'));
    expect(cluster.spread()).toEqual([2, 2, 2]);
    expect(await cluster.docker.updateStatus('web')).toMatchObject({
      State: 'completed',
      Message: 'update completed',
      CompletedAt: expect.any(String),
    });
  });

  test('holds its parallelism across groups, under racing functions', async () => {
    const cluster = await deployed({ replicas: 55, UpdateConfig: { Parallelism: 10 } }, { rivals: 2 });
    await cluster.docker.setImage('web', 'app:2');
    expect(await extremes(cluster, 14, serving)).toEqual([45, 55]);
    expect(await stateOf(cluster)).toBe('completed');
    expect(cluster.starts).toBe(110);
  });

  test('steps on events alone, with no time passing, and completes after the monitor period', async () => {
    const cluster = await deployed({});
    await cluster.docker.setImage('web', 'app:3');
    expect(images(cluster)).toEqual(Array(6).fill('app:3'));
    await cluster.advance(4);
    expect(await stateOf(cluster)).toBe('updating');
    await cluster.advance(1);
    expect(await stateOf(cluster)).toBe('completed');
  });

  test('waits for the delay between slots, and carries on in another process', async () => {
    const cluster = await deployed({ replicas: 3, UpdateConfig: { Parallelism: 1, Delay: 10e9 } });
    await cluster.docker.setImage('web', 'app:3');
    await cluster.stopServer();
    await cluster.startServer();
    await cluster.advance(9);
    expect(images(cluster)).toEqual(['app:1', 'app:1', 'app:3']);
    await cluster.advance(1);
    expect(images(cluster)).toEqual(['app:1', 'app:3', 'app:3']);
    await cluster.advance(22);
    expect(await stateOf(cluster)).toBe('completed');
  });

  test('start-first never has fewer serving', async () => {
    const cluster = await deployed({ UpdateConfig: { Parallelism: 2, Order: 'start-first' } });
    await cluster.docker.setImage('web', 'app:2');
    expect(cluster.running()).toHaveLength(8);
    expect(await extremes(cluster, 10, serving)).toEqual([6, 6]);
    expect(images(cluster)).toEqual(Array(6).fill('app:2'));
    expect(cluster.spread()).toEqual([2, 2, 2]);
  });

  test('stop-first never overlaps, however long the old task takes to stop', async () => {
    const cluster = await deployed({ replicas: 1, TaskTemplate: { ContainerSpec: { StopGracePeriod: 70e9 } } });
    cluster.defineImage('app:1', { stopMs: Number.POSITIVE_INFINITY });
    await cluster.docker.setImage('web', 'app:3');
    expect(await extremes(cluster, 69, () => cluster.running().length)).toEqual([1, 1]);
    expect(images(cluster)).toEqual(['app:1']);
    await cluster.advance(2);
    expect(images(cluster)).toEqual(['app:3']);
  });

  test("stop-first goes on when the old task's node dies", async () => {
    const cluster = await deployed({ replicas: 1 });
    await cluster.advance(30);
    cluster.node((await cluster.docker.running('web'))[0].NodeID).isCutOff = true;
    await cluster.docker.setImage('web', 'app:3');
    await cluster.advance(30);
    expect(await cluster.docker.running('web')).toMatchObject([{ Spec: { ContainerSpec: { Image: 'app:3' } } }]);
    expect(await stateOf(cluster)).toBe('completed');
  });

  test.each(['stop-first', 'start-first'])('gives way to a new one that arrives in the middle (%s)', async (Order) => {
    const cluster = await deployed({ UpdateConfig: { Parallelism: 2, Order } });
    cluster.defineImage('app:3', { healthMs: 1000 });
    await cluster.docker.setImage('web', 'app:2');
    await cluster.advance(1.2);
    await cluster.docker.setImage('web', 'app:3');
    expect((await extremes(cluster, 10, serving))[0]).toBe(Order === 'stop-first' ? 4 : 6);
    expect(images(cluster)).toEqual(Array(6).fill('app:3'));
    expect(await stateOf(cluster)).toBe('completed');
  });

  test('keeps its replacements, and its parallelism, when a scale arrives in the middle', async () => {
    const cluster = await deployed({});
    await cluster.docker.setImage('web', 'app:2');
    await cluster.docker.scale('web', 6);
    expect((await extremes(cluster, 12, serving))[0]).toBe(5);
    expect(cluster.starts).toBe(12);
  });
});

describe('what restarts tasks', () => {
  test.each([
    ['--force', 6, (spec) => Object.assign(spec.TaskTemplate, { ForceUpdate: 1 })],
    [
      'a container label with no value',
      6,
      (spec) => Object.assign(spec.TaskTemplate.ContainerSpec, { Labels: { a: '' } }),
    ],
    ['a restart delay of zero', 6, (spec) => Object.assign(spec.TaskTemplate, { RestartPolicy: { Delay: 0 } })],
    [
      'a port',
      6,
      (spec) => Object.assign(spec, { EndpointSpec: { Ports: [{ PublishMode: 'host', TargetPort: 80 }] } }),
    ],
    ['a service label', 0, (spec) => Object.assign(spec, { Labels: { a: 'b' } })],
    ['the update config', 0, (spec) => Object.assign(spec, { UpdateConfig: { Parallelism: 3 } })],
    [
      'a constraint that all meet',
      0,
      (spec) => Object.assign(spec.TaskTemplate, { Placement: { Constraints: ['node.role==worker'] } }),
    ],
    [
      'a constraint that one node fails',
      2,
      (spec) => Object.assign(spec.TaskTemplate, { Placement: { Constraints: ['node.hostname!=n1'] } }),
    ],
    [
      "the empty fields that a client's types add",
      0,
      (spec) => Object.assign(spec.TaskTemplate, { Resources: { Limits: {} }, ForceUpdate: 0, Runtime: 'container' }),
    ],
  ])('%s replaces %i', async (_, replaced, edit) => {
    const cluster = await deployed({});
    await cluster.docker.update('web', edit);
    await cluster.advance(6);
    expect(cluster.starts - 6).toBe(replaced);
    expect(await stateOf(cluster)).toBe(replaced > 0 ? 'completed' : undefined);
    expect(await cluster.docker.tasks('web', { '_up-to-date': ['true'], 'desired-state': ['running'] })).toHaveLength(
      6,
    );
  });

  test('new placement frees a task that was stuck pending', async () => {
    const cluster = await deployed({ TaskTemplate: { Placement: { Constraints: ['node.role==manager'] } } });
    await cluster.docker.update('web', (spec) => Object.assign(spec.TaskTemplate, { Placement: {} }));
    expect(cluster.spread()).toEqual([2, 2, 2]);
  });
});

describe('a failing update', () => {
  test.each(['stop-first', 'start-first'])('to an image that cannot be pulled stops nothing (%s)', async (Order) => {
    const cluster = await deployed({ UpdateConfig: { Parallelism: 1, Order } });
    await cluster.docker.setImage('web', 'missing:1');
    expect(await extremes(cluster, 30, serving)).toEqual([6, 6]);
    const failed = (await cluster.docker.tasks('web')).filter((task) => task.Status.State === 'rejected');
    expect(failed).toHaveLength(1);
    expect(await cluster.docker.updateStatus('web')).toMatchObject({
      State: 'paused',
      Message: `update paused due to failure or early termination of task ${failed[0].ID}`,
    });

    cluster.defineImage('missing:1', {});
    await cluster.docker.update('web', () => {});
    expect(images(cluster)).toEqual(Array(6).fill('missing:1'));
  });

  test('start-first keeps the old task when the new one never turns healthy', async () => {
    const cluster = await deployed({ UpdateConfig: { Parallelism: 1, Order: 'start-first' } });
    await cluster.docker.setImage('web', 'sick:1');
    await cluster.advance(30);
    expect(images(cluster)).toEqual(Array(6).fill('app:1'));
    expect(await stateOf(cluster)).toBe('paused');
  });

  test.each([
    [3e9, 'paused'],
    [1e9, 'completed'],
  ])('a crash after 2 s, with a monitor period of %i ns, leaves it %s', async (Monitor, state) => {
    const cluster = await deployed({ UpdateConfig: { Parallelism: 1, Monitor } });
    await cluster.docker.setImage('web', 'crashes:1');
    await cluster.advance(10);
    expect(await stateOf(cluster)).toBe(state);
  });

  test('pauses only once the failures are above the ratio', async () => {
    const cluster = await deployed({ UpdateConfig: { Parallelism: 1, MaxFailureRatio: 0.5 } });
    await cluster.docker.setImage('web', 'sick:1');
    await cluster.advance(30);
    expect(await stateOf(cluster)).toBe('paused');
    expect(images(cluster).filter((image) => image === 'app:1')).toHaveLength(2);
  });

  test('with continue, completes, and replaces the old tasks in turn once the image can be had', async () => {
    const cluster = await deployed({ UpdateConfig: { Parallelism: 1, FailureAction: 'continue' } });
    await cluster.docker.setImage('web', 'missing:1');
    expect(await extremes(cluster, 20, serving)).toEqual([6, 6]);
    expect(await stateOf(cluster)).toBe('completed');
    cluster.defineImage('missing:1', { healthMs: 3000 });
    expect(await extremes(cluster, 60, serving)).toEqual([5, 6]);
    expect(images(cluster)).toEqual(Array(6).fill('missing:1'));
    expect(await stateOf(cluster)).toBe('completed');
  });

  test('within the ratio, a slot that recovers does not make the other failures count for more', async () => {
    const cluster = await deployed({ Mode: { Global: {} }, UpdateConfig: { Parallelism: 1, MaxFailureRatio: 0.7 } });
    cluster.node('n1').engine.setImage('missing:1', {});
    await cluster.docker.setImage('web', 'missing:1');
    await cluster.advance(20);
    expect(await stateOf(cluster)).toBe('completed');
    cluster.node('n2').engine.setImage('missing:1', {});
    await cluster.advance(40);
    expect(await stateOf(cluster)).toBe('completed');
    expect(images(cluster)).toEqual(['app:1', 'missing:1', 'missing:1']);
  });

  test('with rollback, restores the old spec and replaces only what it had changed', async () => {
    const cluster = await deployed({ UpdateConfig: { Parallelism: 1, FailureAction: 'rollback' } });
    cluster.defineImage('app:1', { healthMs: 1000 });
    await cluster.docker.setImage('web', 'sick:1');
    await cluster.advance(1);
    expect(await cluster.docker.updateStatus('web')).toMatchObject({
      State: 'rollback_started',
      Message: expect.stringMatching(/^update rolled back due to failure or early termination of task \w{25}$/),
    });
    await cluster.advance(15);
    const service = await cluster.docker.get('/services/web');
    expect(service.UpdateStatus).toMatchObject({ State: 'rollback_completed', Message: 'rollback completed' });
    expect(service.Spec.TaskTemplate.ContainerSpec.Image).toBe('app:1');
    expect(service.PreviousSpec).toBeUndefined();
    expect(images(cluster)).toEqual(Array(6).fill('app:1'));
    expect(cluster.starts).toBe(8);
  });

  test('while paused, scaling and restarts go on with the new spec', async () => {
    const cluster = await deployed({ replicas: 2, TaskTemplate: { RestartPolicy: { Delay: 0 } } });
    await cluster.docker.setImage('web', 'missing:1');
    await cluster.advance(2);
    cluster.defineImage('missing:1', {});
    await cluster.exit((await cluster.docker.running('web'))[1], 1);
    expect(images(cluster)).toEqual(['app:1', 'missing:1']);
    expect(await stateOf(cluster)).toBe('paused');
  });
});

describe('a manual rollback', () => {
  test("follows the restored spec's rollback config, and two cancel out", async () => {
    const cluster = await deployed({ image: 'app:2', RollbackConfig: { Parallelism: 3 } });
    await cluster.docker.update('web', (spec) => {
      spec.TaskTemplate.ContainerSpec.Image = 'app:3';
      spec.RollbackConfig.Parallelism = 1;
    });
    await cluster.docker.rollBack('web');
    expect((await cluster.docker.updateStatus('web')).Message).toBe('manually requested rollback');
    expect(await extremes(cluster, 8, serving)).toEqual([3, 6]);
    expect(images(cluster)).toEqual(Array(6).fill('app:2'));
    expect(await stateOf(cluster)).toBe('rollback_completed');
    await cluster.docker.rollBack('web');
    expect(images(cluster)).toEqual(Array(6).fill('app:3'));
  });

  test('pauses when it fails', async () => {
    const cluster = await deployed({});
    await cluster.docker.setImage('web', 'app:3');
    cluster.defineImage('app:1', { pullError: 'manifest unknown' });
    await cluster.docker.rollBack('web');
    expect(await stateOf(cluster)).toBe('rollback_paused');
    expect(images(cluster)).toEqual(Array(6).fill('app:3'));
  });

  test('needs a previous spec', async () => {
    const cluster = await deployed({});
    await expect(cluster.docker.rollBack('web')).rejects.toThrow(/400 .*does not have a previous spec/);
  });
});

describe('a replacement that needs what the old task holds', () => {
  test('does not count against max replicas, and still starts first', async () => {
    const cluster = await deployed({
      replicas: 3,
      TaskTemplate: { Placement: { MaxReplicas: 1 } },
      UpdateConfig: { Parallelism: 2, Order: 'start-first' },
    });
    await cluster.docker.setImage('web', 'app:2');
    expect(await extremes(cluster, 8, serving)).toEqual([3, 3]);
    expect(images(cluster)).toEqual(Array(3).fill('app:2'));
    expect(cluster.spread()).toEqual([1, 1, 1]);
  });

  test('start-first goes side by side on a node that has its most replicas', async () => {
    const UpdateConfig = { Parallelism: 2, Order: 'start-first' };
    const TaskTemplate = { Placement: { MaxReplicas: 2 } };
    const cluster = await deployed({ replicas: 2, TaskTemplate, UpdateConfig }, { nodes: 1 });
    await cluster.docker.setImage('web', 'app:2');
    expect(images(cluster)).toEqual(['app:1', 'app:1', 'app:2', 'app:2']);
  });

  test('start-first waits for the room of an earlier task that is stopping, and keeps the one that serves', async () => {
    const TaskTemplate = { Resources: { Reservations: { MemoryBytes: 3 * GIB } } };
    const cluster = await deployed({ replicas: 1, TaskTemplate, UpdateConfig: { Order: 'start-first' } }, { nodes: 1 });
    cluster.defineImage('app:1', { stopMs: 5000 });
    cluster.defineImage('app:3', { healthMs: 1000 });
    await cluster.docker.setImage('web', 'app:2');
    await cluster.advance(2);
    await cluster.docker.setImage('web', 'app:3');
    expect((await extremes(cluster, 15, serving))[0]).toBe(1);
    expect(await cluster.docker.running('web')).toMatchObject([
      { Spec: { ContainerSpec: { Image: 'app:3' } }, Status: { Message: 'started' } },
    ]);
  });

  test('keeps its place among the most replicas of a node when the old task crashes', async () => {
    const TaskTemplate = { Placement: { MaxReplicas: 1 } };
    const cluster = await deployed({ replicas: 2, TaskTemplate, UpdateConfig: { Parallelism: 0 } }, { nodes: 2 });
    cluster.defineImage('app:3', { pullMs: 5000 });
    const [first, second] = await cluster.docker.running('web');
    await cluster.docker.updateNode(first.NodeID, { Availability: 'drain' });
    await cluster.docker.setImage('web', 'app:3');
    await cluster.advance(1);
    await cluster.exit(second, 1);
    await cluster.advance(20);
    expect(images(cluster)).toEqual(['app:3']);
  });

  test.each([
    ['nothing', {}],
    ['a host port', { EndpointSpec: HOST_PORT }],
  ])('fits its commit, however many earlier tasks that hold %s have yet to stop', async (_, holding) => {
    const cluster = await deployed({ replicas: 1, ...holding }, { nodes: 1 });
    cluster.node('n1').isCutOff = true;
    for (let release = 1; release <= 100; release++) await cluster.docker.setImage('web', `release:${release}`);
    cluster.node('n1').isCutOff = false;
    await cluster.advance(30);
    expect(images(cluster)).toEqual(['release:100']);
  });

  describe.each([
    ['a host port', { EndpointSpec: HOST_PORT }],
    ['a reservation', { TaskTemplate: { Resources: { Reservations: { MemoryBytes: 6 * GIB } } } }],
  ])('%s', (_, holding) => {
    test('is not inherited from a task that ends, and loses it to another, during the decision', async () => {
      const cluster = await deployed({ replicas: 1, ...holding }, { nodes: 1 });
      await cluster.docker.create('rival', holding);
      const { fleet } = cluster.context;
      // A group reads its tasks first, and the ledgers after.
      vi.spyOn(fleet, 'allLedgers').mockImplementationOnce(async (fresh) => {
        await sleep(cluster.clock, 1000);
        return fleet.allLedgers(fresh);
      });
      await cluster.docker.setImage('web', 'app:2');
      cluster.node('n1').engine.exit(cluster.running('web')[0].task.id, 1);
      await cluster.advance(20);
      expect([cluster.running('web').length, cluster.running('rival').length]).toEqual([0, 1]);
    });

    test.each(['stop-first', 'start-first'])('pulls, then stops the old task, then starts (%s)', async (Order) => {
      const cluster = await deployed({ replicas: 1, ...holding, UpdateConfig: { Order } }, { nodes: 1 });
      await cluster.docker.create('rival', holding);
      cluster.defineImage('app:1', { stopMs: 2000 });
      cluster.defineImage('app:3', { pullMs: 5000 });
      await cluster.docker.setImage('web', 'app:3');
      await cluster.docker.updateNode('n1', { Labels: { wakes: 'the enforcer' } });
      await cluster.advance(4);
      expect(await cluster.docker.running('web')).toMatchObject([{ Spec: { ContainerSpec: { Image: 'app:1' } } }]);
      expect(await extremes(cluster, 10, () => cluster.running().length)).toEqual([1, 1]);

      const [task] = await cluster.docker.running('web');
      expect(task.Spec.ContainerSpec.Image).toBe('app:3');
      expect(task.Status.Message).toMatch(Order === 'start-first' ? /^started \(stop-first, because/ : /^started$/);
      expect(await stateOf(cluster)).toBe('completed');
    });

    test('leaves the old task running when the pull fails', async () => {
      const cluster = await deployed({ replicas: 3, ...holding });
      await cluster.docker.setImage('web', 'missing:1');
      expect(await extremes(cluster, 10, serving)).toEqual([3, 3]);
      expect(await stateOf(cluster)).toBe('paused');
    });
  });
});

test('revisions that nothing names any more are deleted', async () => {
  const cluster = await deployed({ replicas: 1 });
  for (let version = 3; version < 20; version++) await cluster.docker.setImage('web', `app:${version}`);
  await cluster.advance(6);
  expect(cluster.storedKeys().filter((key) => key.includes('revisions#'))).toHaveLength(5);
});

test.each([
  ['Mounts', 6, ['/b', '/a'].map((Target) => ({ Type: 'tmpfs', Target }))],
  ['Ulimits', 6, ['nproc', 'nofile'].map((Name) => ({ Name, Soft: 9, Hard: 9 }))],
  ['Groups', 6, ['20', '10']],
  ['CapabilityDrop', 6, ['CAP_MKNOD', 'CAP_CHOWN']],
  ['Args', 12, ['b', 'a']],
  ['Env', 12, ['A=2', 'A=1']],
])('after %s are put in another order, %i containers have been started', async (field, starts, list) => {
  const cluster = await deployed({ TaskTemplate: { ContainerSpec: { [field]: list } } });
  await cluster.docker.update('web', (spec) => spec.TaskTemplate.ContainerSpec[field].reverse());
  await cluster.advance(20);
  expect(cluster.starts).toBe(starts);
});

test('an update pauses when its replacement is itself replaced, and that one fails', async () => {
  const cluster = await deployed({ replicas: 1, image: 'missing:1' });
  cluster.defineImage('missing:2', { pullMs: 10_000, pullError: 'manifest unknown' });
  await cluster.docker.setImage('web', 'missing:2');
  await cluster.advance(2);
  await cluster.docker.updateNode((await cluster.docker.tasks('web')).at(-1).NodeID, { Availability: 'drain' });
  await cluster.advance(30);
  expect(await stateOf(cluster)).toBe('paused');
});

test('the sweep carries on an update whose wake-up was lost', async () => {
  const cluster = await deployed({ replicas: 1 });
  await cluster.docker.setImage('web', 'app:2');
  await cluster.advance(0.5);
  cluster.dropsChanges = true;
  await cluster.advance(2);
  cluster.dropsChanges = false;
  await cluster.advance(70);
  expect(await stateOf(cluster)).toBe('completed');
});
