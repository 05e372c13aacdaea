import { describe, expect, test, vi } from 'vitest';
import { Latch } from '../../../agent/runtime/waiting.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { tasksToReject } from '../../../functions/enforcer/decide.ts';
import { TIMER_SLACK_MS } from '../../../functions/nodes/decide-liveness.ts';
import { commitNodes } from '../../../functions/nodes/node-changes.ts';
import { heartbeatKey, livenessKey, nodes } from '../../../functions/nodes/records.ts';
import { values } from '../../../functions/store/store.ts';
import { tasksOfNode } from '../../../functions/tasks/reads.ts';
import { simulate } from '../../support/sim/cluster.ts';

const GIB = 2 ** 30;
const AT_ONCE = { RestartPolicy: { Delay: 0 } };
const statesOf = async (cluster) =>
  Promise.all(cluster.nodes.map(async ({ id }) => (await cluster.docker.get(`/nodes/${id}`)).Status.State));

async function setHeartbeat({ docker }, seconds) {
  const { Version, Spec } = await docker.get('/swarm');
  Spec.Dispatcher.HeartbeatPeriod = seconds * 1e9;
  await docker.ok('POST', `/swarm/update?version=${Version.Index}`, Spec);
}

describe('the constraint enforcer', () => {
  const constrain = (Constraints) => (spec) => Object.assign(spec.TaskTemplate, { Placement: { Constraints } });

  test("judges a task by its service's constraints, not by the ones that it was made with", async () => {
    const cluster = await simulate({ nodes: 1 });
    await cluster.docker.create('web', { TaskTemplate: AT_ONCE });
    await cluster.docker.updateNode('n1', { Labels: { tier: 'front' } });
    await cluster.docker.update('web', constrain(['node.labels.tier==front']));
    await cluster.advance(10);
    expect(cluster.starts).toBe(1);
    const [original] = await cluster.docker.running('web');
    expect(original.Spec.Placement).toBeUndefined();

    await cluster.docker.updateNode('n1', { Labels: {} });
    expect((await cluster.docker.get(`/tasks/${original.ID}`)).Status).toMatchObject({
      State: 'rejected',
      Message: 'task rejected by constraint enforcer',
      Err: 'assigned node no longer meets constraints',
    });
    expect(cluster.running()).toEqual([]);
  });

  test.each([
    ['a start of the server', (cluster) => cluster.stopServer().then(() => cluster.startServer())],
    ['an hour of sweeps', (cluster) => cluster.advance(3700)],
    ['a change to a node', ({ docker }) => docker.updateNode('n1', { Labels: { any: 'change' } })],
  ])('spares the tasks of an update that no node can take, through %s', async (_, wakeEnforcer) => {
    const cluster = await simulate();
    const UpdateConfig = { Parallelism: 1, Order: 'start-first', FailureAction: 'rollback' };
    await cluster.docker.create('web', { replicas: 6, UpdateConfig });
    await cluster.docker.update('web', constrain(['node.labels.tier==typo']));
    await wakeEnforcer(cluster);
    await cluster.advance(30);
    expect([cluster.spread(), cluster.starts]).toEqual([[2, 2, 2], 6]);
  });

  test('spares them also before the update has a status', async () => {
    const cluster = await simulate({ nodes: 1 });
    await cluster.docker.create('web');
    cluster.dropsChanges = true;
    await cluster.docker.update('web', constrain(['node.labels.tier==typo']));
    cluster.dropsChanges = false;
    await cluster.docker.updateNode('n1', { Labels: { any: 'change' } });
    await cluster.advance(70);
    expect([cluster.spread(), cluster.starts]).toEqual([[1], 1]);
  });

  test('rejects, during an update, a task that fails its own constraints too', async () => {
    const cluster = await simulate({ nodes: 2 });
    const TaskTemplate = { Placement: { Constraints: ['node.labels.old!=yes'] } };
    await cluster.docker.create('web', { replicas: 4, TaskTemplate });
    await cluster.docker.update('web', constrain(['node.labels.tier==typo']));
    await cluster.docker.updateNode('n1', { Labels: { old: 'yes' } });
    expect(cluster.spread()).toEqual([0, 2]);
  });

  test('rejects on each of several nodes that change at once, though the first restarts the update', async () => {
    const cluster = await simulate({ nodes: 2 });
    await cluster.docker.create('web', { replicas: 2 });
    await cluster.docker.update('web', constrain(['node.labels.old!=yes']));
    cluster.dropsChanges = true;
    await cluster.docker.updateNode('n2', { Labels: { old: 'yes' } });
    cluster.dropsChanges = false;
    await cluster.docker.updateNode('n1', { Labels: { old: 'yes' } });
    await cluster.advance(61);
    expect(cluster.spread()).toEqual([0, 0]);
  });

  test('leaves a paused node alone until it is active again', async () => {
    const cluster = await simulate({ nodes: 2 });
    const TaskTemplate = { ...AT_ONCE, Placement: { Constraints: ['node.labels.old!=yes'] } };
    await cluster.docker.create('web', { replicas: 4, TaskTemplate });
    await cluster.docker.updateNode('n1', { Availability: 'pause', Labels: { old: 'yes' } });
    expect(cluster.spread()).toEqual([2, 2]);
    await cluster.docker.updateNode('n1', { Availability: 'active' });
    await cluster.advance(1);
    expect(cluster.spread()).toEqual([0, 4]);
  });

  test.each([
    ['memory', { MemoryBytes: 2 * GIB }, { NanoCPUs: 4e9, MemoryBytes: 5 * GIB }],
    ['CPU', { NanoCPUs: 1e9 }, { NanoCPUs: 2e9, MemoryBytes: 8 * GIB }],
  ])('rejects the newest tasks when %s shrinks, and a finished one reserves nothing', async (_, Reservations, left) => {
    const cluster = await simulate({ nodes: 1 });
    const TaskTemplate = { Resources: { Reservations }, RestartPolicy: { Condition: 'none' } };
    cluster.defineImage('done:1', { exitCode: 0 });
    await cluster.docker.create('job', { image: 'done:1', Mode: { ReplicatedJob: {} }, TaskTemplate });
    for (const name of ['a', 'b', 'c', 'd']) {
      await cluster.advance(1);
      await cluster.docker.create(name, { TaskTemplate });
    }
    cluster.node('n1').engine.description.Resources = left;
    await cluster.advance(31);
    expect(cluster.running().map(({ task }) => task.spec.serviceName)).toEqual(['a', 'b']);
  });

  test('rejects exactly the tasks whose generic resources have gone', async () => {
    const gpus = ['a', 'b', 'c', 'd'].map((Value) => ({ NamedResourceSpec: { Kind: 'gpu', Value } }));
    const cluster = await simulate({ nodes: [{ Resources: { GenericResources: gpus } }] });
    const Reservations = { GenericResources: [{ DiscreteResourceSpec: { Kind: 'gpu', Value: 1 } }] };
    await cluster.docker.create('train', { replicas: 4, TaskTemplate: { Resources: { Reservations } } });
    await cluster.docker.updateNode('n1', { Labels: { any: 'change' } });
    expect(cluster.spread()).toEqual([4]);

    cluster.node('n1').engine.description.Resources = { GenericResources: [gpus[0], gpus[2]] };
    await cluster.advance(31);
    expect(cluster.running().flatMap(({ task }) => task.genericResources)).toEqual([gpus[0], gpus[2]]);
  });

  test('gives one answer in any order of reading', async () => {
    const cluster = await simulate({ nodes: 1 });
    await cluster.docker.create('web', {
      replicas: 4,
      TaskTemplate: { Resources: { Reservations: { NanoCPUs: 1e9 } } },
    });
    const [node] = (await cluster.context.fleet.nodes()).values();
    const shrunk = { ...node, description: { ...node.description, Resources: { NanoCPUs: 2e9 } } };
    const tasks = values(await tasksOfNode(cluster.context.store, node.id));
    const rejected = tasksToReject(shrunk, tasks, () => ({}));
    expect(rejected).toHaveLength(2);
    expect(tasksToReject(shrunk, tasks.toReversed(), () => ({}))).toEqual(rejected);
  });

  test('runs from the sweep when the change was missed', async () => {
    const cluster = await simulate({ nodes: 2 });
    await cluster.docker.create('web', {
      replicas: 2,
      TaskTemplate: { Placement: { Constraints: ['node.role==worker'] } },
    });
    cluster.dropsChanges = true;
    await cluster.docker.updateNode('n1', { Role: 'manager' });
    cluster.dropsChanges = false;
    expect(cluster.spread()).toEqual([1, 1]);
    await cluster.advance(66);
    expect(cluster.spread()).toEqual([0, 2]);
  });
});

describe('availability', () => {
  test('a drain moves tasks with no restart delay, once each has stopped, and nothing moves back', async () => {
    const cluster = await simulate();
    cluster.defineImage('app:1', { stopMs: 2000 });
    await cluster.docker.create('web', { replicas: 6 });
    await cluster.docker.updateNode('n1', { Availability: 'drain' });
    await cluster.advance(1);
    expect(cluster.spread()).toEqual([2, 2, 2]);
    await cluster.advance(1);
    expect(cluster.spread()).toEqual([0, 3, 3]);
    await cluster.docker.updateNode('n1', { Availability: 'active' });
    expect(cluster.spread()).toEqual([0, 3, 3]);
  });

  test('a paused node keeps its tasks and gets no more', async () => {
    const cluster = await simulate();
    await cluster.docker.create('web', { replicas: 3 });
    await cluster.docker.updateNode('n1', { Availability: 'pause' });
    await cluster.docker.scale('web', 7);
    expect(cluster.spread()).toEqual([1, 3, 3]);
  });

  test('a task that may not restart is not replaced after a drain either', async () => {
    const cluster = await simulate({ nodes: 2 });
    await cluster.docker.create('web', { replicas: 2, TaskTemplate: { RestartPolicy: { Condition: 'none' } } });
    await cluster.docker.updateNode('n1', { Availability: 'drain' });
    await cluster.advance(10);
    expect(cluster.spread()).toEqual([0, 1]);
  });
});

describe('liveness', () => {
  const settled = async (options = {}) => {
    const cluster = await simulate(options);
    await cluster.docker.create('web', { replicas: 2 * cluster.nodes.length, TaskTemplate: AT_ONCE });
    await cluster.advance(30);
    return cluster;
  };

  test('a node is down after three heartbeats, and stops its stale tasks when it returns', async () => {
    const cluster = await settled();
    cluster.node('n1').isCutOff = true;
    await cluster.advance(9);
    expect(await statesOf(cluster)).toEqual(['ready', 'ready', 'ready']);
    await cluster.advance(7);
    expect((await cluster.docker.get('/nodes/n1')).Status).toMatchObject({
      State: 'down',
      Message: 'heartbeat failure',
    });
    expect(cluster.spread()).toEqual([2, 3, 3]);
    expect(await cluster.docker.replicas('web')).toBe('6/6');

    cluster.node('n1').isCutOff = false;
    await cluster.advance(6);
    expect(await statesOf(cluster)).toEqual(['ready', 'ready', 'ready']);
    expect(cluster.spread()).toEqual([0, 3, 3]);
  });

  test('a service pinned to a node that is cut off shows 0/1', async () => {
    const cluster = await simulate();
    await cluster.docker.create('pinned', { TaskTemplate: { Placement: { Constraints: ['node.hostname==n1'] } } });
    await cluster.advance(30);
    cluster.node('n1').isCutOff = true;
    await cluster.advance(16);
    expect(await cluster.docker.replicas('pinned')).toBe('0/1');
  });

  test('the heartbeat period can be changed, in either direction, with no node taken for dead', async () => {
    const cluster = await settled();
    for (const seconds of [60, 1]) {
      await setHeartbeat(cluster, seconds);
      await cluster.advance(200);
    }
    expect(cluster.starts).toBe(6);
    cluster.node('n1').isCutOff = true;
    await cluster.advance(4);
    expect(await statesOf(cluster)).toEqual(['down', 'ready', 'ready']);
  });

  test('a shortened period applies without waiting out the old one', async () => {
    const cluster = await settled();
    await setHeartbeat(cluster, 3600);
    await cluster.advance(60);
    await setHeartbeat(cluster, 1);
    const late = await cluster.addNode();
    late.isCutOff = true;
    await cluster.advance(15);
    expect(await statesOf(cluster)).toEqual(['ready', 'ready', 'ready', 'down']);
  });

  test('a restart of the control plane moves nothing, however long it was away', async () => {
    const cluster = await settled();
    await cluster.stopServer();
    await cluster.advance(600);
    await cluster.startServer();
    await cluster.advance(120);
    expect(await statesOf(cluster)).toEqual(['ready', 'ready', 'ready']);
    expect(cluster.starts).toBe(6);
    expect(cluster.spread()).toEqual([2, 2, 2]);
  });

  test('a node that died while the control plane was away is replaced after the grace', async () => {
    const cluster = await settled();
    await cluster.stopServer();
    cluster.node('n1').isCutOff = true;
    await cluster.advance(60);
    await cluster.startServer();
    await cluster.advance(20);
    expect(await statesOf(cluster)).toEqual(['unknown', 'ready', 'ready']);
    await cluster.advance(16);
    expect(cluster.spread()).toEqual([2, 3, 3]);
  });

  test.each([1, 2, 3, 4, 5].flatMap((seed) => [12, 17, 38, 44, 600].map((seconds) => [seconds, seed])))(
    'an API that nobody can reach for %i s moves nothing, though the controllers run on (seed %i)',
    async (seconds, seed) => {
      const cluster = await settled({ nodes: seed, seed });
      cluster.isReachable = false;
      await cluster.advance(seconds);
      cluster.isReachable = true;
      await cluster.advance(60);
      expect(await statesOf(cluster)).toEqual(Array(seed).fill('ready'));
      expect(cluster.starts).toBe(2 * seed);
      expect(cluster.spread()).toEqual(Array(seed).fill(2));
    },
  );

  test('nodes that return in a crowd are answered at once, and marked ready together', async () => {
    const cluster = await settled({ nodes: 20 });
    cluster.isReachable = false;
    await cluster.advance(20);
    expect(await statesOf(cluster)).toEqual(Array(20).fill('unknown'));
    for (const node of cluster.nodes) await node.stop();
    cluster.isReachable = true;

    const slowCommit = new Latch();
    void cluster.context.rosterTurn(() => slowCommit.opened);
    const answered = [];
    for (const { secret } of cluster.nodes) {
      const headers = { Authorization: `Bearer ${secret}` };
      void cluster
        .fetch('/agent/v1/heartbeat', { method: 'POST', headers })
        .then(({ status }) => answered.push(status));
      await cluster.clock.settle();
    }
    expect(answered).toEqual(Array(16).fill(200));

    const commits = vi.spyOn(cluster.context, 'rosterTurn');
    slowCommit.open();
    await cluster.advance(10);
    expect(await statesOf(cluster)).toEqual(Array(20).fill('ready'));
    expect(commits).toHaveBeenCalledTimes(1);
  });

  test('a check whose commit conflicts still gives its other verdicts, but none to a node heard since', async () => {
    const cluster = await settled({ nodes: 60 });
    const { context, clock } = cluster;
    const ids = [...(await context.fleet.nodes()).keys()];
    const silent = ids.slice(0, 28);
    const [changed, heard] = [silent[0], silent[27]];
    const beat = (id: string, at: number) =>
      context.auxiliary.write((commit) => commit.overwrite(heartbeatKey(id), { at, periodMs: 5000 }));
    for (const id of silent) await beat(id, 0);

    const slowCommit = new Latch();
    void context.rosterTurn(() => slowCommit.opened);
    const before = await context.store.get(nodes.at(changed));
    void commitNodes(context, [{ before, after: before.value }]);
    const { nextAt } = (await context.auxiliary.get(livenessKey)).value;
    const check = runner.performAll(context, [{ controller: 'liveness', due: nextAt }]);
    await clock.settle();
    await beat(heard, clock.now());
    slowCommit.open();
    await cluster.until(check);

    const down = (await cluster.docker.get('/nodes')).filter(({ Status }) => Status.State !== 'ready');
    expect(down.map(({ ID }) => ID).sort()).toEqual(silent.slice(1, 27).sort());
  });

  test('a heartbeat that is answered while its node is being declared lost saves its tasks', async () => {
    const cluster = await settled();
    const node = cluster.node('n1');
    await node.stop();
    const slowCommit = new Latch();
    void cluster.context.rosterTurn(() => slowCommit.opened);
    await cluster.advance(16);
    expect(cluster.context.rosterTurn.pendingCount).toBe(1);

    await cluster.clientWith(node.secret).ok('POST', '/agent/v1/heartbeat');
    slowCommit.open();
    await cluster.advance(3);
    expect([await statesOf(cluster), cluster.starts]).toEqual([['ready', 'ready', 'ready'], 6]);
  });

  test('a check that is so late that the sweep takes it over gives a fresh grace', async () => {
    const cluster = await settled();
    const { clock, context } = cluster;
    const { nextAt } = (await context.auxiliary.get(livenessKey)).value;
    vi.spyOn(cluster.queues, 'wake').mockResolvedValue();
    cluster.node('n1').isCutOff = true;
    await clock.advance(nextAt - clock.now());
    const lost = (await context.auxiliary.get(livenessKey)).value;
    await clock.advance(lost.nextAt + TIMER_SLACK_MS + 1 - clock.now());
    await cluster.until(runner.performAll(context, [{ controller: 'liveness' }]));
    expect(await statesOf(cluster)).toEqual(['unknown', 'ready', 'ready']);
  });

  test('when most nodes really die, their tasks move after a fresh grace', async () => {
    const cluster = await settled();
    for (const name of ['n1', 'n2']) cluster.node(name).isCutOff = true;
    await cluster.advance(20);
    expect(await statesOf(cluster)).toEqual(['unknown', 'unknown', 'ready']);
    await cluster.advance(25);
    expect(await statesOf(cluster)).toEqual(['down', 'down', 'ready']);
    expect(cluster.spread()[2]).toBe(6);
  });

  test('the only node is shown down, and keeps its tasks for when it returns', async () => {
    const cluster = await settled({ nodes: 1 });
    await cluster.node('n1').stop();
    await cluster.advance(45);
    expect(await statesOf(cluster)).toEqual(['down']);
    expect(await cluster.docker.replicas('web')).toBe('0/2');
    await cluster.node('n1').start();
    await cluster.advance(1);
    expect(await cluster.docker.replicas('web')).toBe('2/2');
    expect(cluster.starts).toBe(2);
  });

  test('tasks on a node that has been down for a day are orphaned', async () => {
    const cluster = await settled({ nodes: 2 });
    await setHeartbeat(cluster, 600);
    await cluster.advance(3600);
    await cluster.node('n1').stop();
    const onNode = async () => (await cluster.docker.tasks('web', { node: ['n1'] })).map((task) => task.Status.State);
    await cluster.advance(23 * 3600);
    expect(await onNode()).toEqual(['running', 'running']);
    // Half an hour to be called down, a day, and up to an hour until the sweep comes to the node.
    await cluster.advance(2.6 * 3600);
    expect(await onNode()).toEqual(['orphaned', 'orphaned']);
  });
});

test('a ready node is removed only by force; its tasks are replaced, and it stops its containers', async () => {
  const cluster = await simulate();
  await cluster.docker.create('web', { replicas: 3, TaskTemplate: AT_ONCE });
  const { id } = cluster.node('n1');
  expect(await cluster.docker.call('DELETE', '/nodes/n1')).toMatchObject({
    status: 400,
    body: { message: expect.stringContaining(`node ${id} is not down and can't be removed`) },
  });
  await cluster.docker.ok('DELETE', '/nodes/n1?force=1');
  await cluster.advance(6);
  expect(cluster.spread()[0]).toBe(0);
  expect(await cluster.docker.replicas('web')).toBe('3/3');
  expect((await cluster.docker.tasks('web')).filter((task) => task.NodeID === id)).toMatchObject([
    { DesiredState: 'shutdown', Status: { State: 'orphaned' } },
  ]);
  await cluster.docker.ok('DELETE', '/services/web');
  await cluster.advance(1);
  expect(await cluster.docker.get('/tasks')).toEqual([]);
});

test('assignments that a queue lost arrive after the next heartbeat', async () => {
  const cluster = await simulate({ nodes: 1 });
  cluster.queues.send = async () => {};
  await cluster.docker.create('web', { replicas: 2 });
  expect(cluster.spread()).toEqual([0]);
  await cluster.advance(7);
  expect(cluster.spread()).toEqual([2]);
});

test('a node rides out a restart of its engine, but loses its tasks if the engine stays away', async () => {
  const cluster = await simulate({ nodes: 2 });
  await cluster.docker.create('web', { replicas: 2 });
  const { engine } = cluster.node('n1');
  const stateAfter = async (isReachable, seconds) => {
    engine.isReachable = isReachable;
    await cluster.advance(seconds);
    return [(await cluster.docker.get('/nodes/n1')).Status.State, cluster.spread()];
  };
  expect(await stateAfter(false, 50)).toEqual(['ready', [1, 1]]);
  expect(await stateAfter(true, 60)).toEqual(['ready', [1, 1]]);
  expect(await stateAfter(false, 120)).toEqual(['down', [1, 2]]);
  expect(await stateAfter(true, 15)).toEqual(['ready', [0, 2]]);
});
