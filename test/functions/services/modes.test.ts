import { describe, expect, test } from 'vitest';
import { simulate } from '../../support/sim/cluster.ts';

const GLOBAL = { Mode: { Global: {} } };
const status = async (cluster) => (await cluster.docker.get('/services?status=true'))[0].ServiceStatus;

describe('a global service', () => {
  test('has one task on each node, also on one that joins later', async () => {
    const cluster = await simulate();
    await cluster.docker.create('agent', GLOBAL);
    await cluster.addNode();
    expect(cluster.spread()).toEqual([1, 1, 1, 1]);
    expect(await cluster.docker.replicas('agent')).toBe('4/4');
    const [{ name, task }] = cluster.running();
    expect(name).toBe(`agent.${task.nodeId}.${task.id}`);
    expect((await cluster.docker.tasks('agent')).map(({ Slot }) => Slot)).toEqual(Array(4).fill(undefined));
  });

  test('follows its constraints', async () => {
    const cluster = await simulate();
    await cluster.docker.create('agent', {
      ...GLOBAL,
      TaskTemplate: { Placement: { Constraints: ['node.labels.a==b'] } },
    });
    expect(await cluster.docker.replicas('agent')).toBe('0/0');
    await cluster.docker.updateNode('n2', { Labels: { a: 'b' } });
    expect(cluster.spread()).toEqual([0, 1, 0]);
    await cluster.docker.updateNode('n2', { Labels: {} });
    await cluster.advance(10);
    expect(cluster.spread()).toEqual([0, 0, 0]);
    expect(await cluster.docker.replicas('agent')).toBe('0/0');
  });

  test('leaves a drained or dead node with no replacement, and comes back with it', async () => {
    const cluster = await simulate();
    await cluster.docker.create('agent', GLOBAL);
    await cluster.advance(30);
    await cluster.docker.updateNode('n1', { Availability: 'drain' });
    cluster.node('n2').isCutOff = true;
    await cluster.advance(20);
    expect(await cluster.docker.replicas('agent')).toBe('1/1');
    await cluster.docker.updateNode('n1', { Availability: 'active' });
    cluster.node('n2').isCutOff = false;
    await cluster.advance(6);
    expect(cluster.spread()).toEqual([1, 1, 1]);
    expect(await cluster.docker.replicas('agent')).toBe('3/3');
  });

  test('waits on its node with the bare explanation', async () => {
    const cluster = await simulate({ nodes: 1 });
    const TaskTemplate = { Resources: { Reservations: { NanoCPUs: 3e9 } } };
    await cluster.docker.create('hog', { TaskTemplate });
    await cluster.docker.create('agent', { ...GLOBAL, TaskTemplate });
    expect(await cluster.docker.tasks('agent')).toMatchObject([
      { NodeID: cluster.node('n1').id, Status: { State: 'pending', Err: 'insufficient resources on 1 node' } },
    ]);
    await cluster.docker.scale('hog', 0);
    expect(cluster.running('agent')).toHaveLength(1);
  });

  test('rolls node by node, whatever else happens to the nodes, and leaves a paused one until it is active', async () => {
    const cluster = await simulate({ nodes: 4 });
    const updated = () => cluster.running().filter(({ image }) => image === 'app:2').length;
    await cluster.docker.create('agent', { ...GLOBAL, UpdateConfig: { Parallelism: 1, Delay: 10e9 } });
    await cluster.docker.updateNode('n1', { Availability: 'pause' });
    await cluster.docker.setImage('agent', 'app:2');
    for (const name of ['n2', 'n3', 'n4']) await cluster.docker.updateNode(name, { Labels: { any: 'change' } });
    expect(updated()).toBe(1);
    await cluster.advance(40);
    expect(updated()).toBe(3);
    expect((await cluster.docker.updateStatus('agent')).State).toBe('completed');
    await cluster.docker.updateNode('n1', { Availability: 'active' });
    expect(updated()).toBe(4);
  });

  test('restarts a crashed task in place, but not on a paused node', async () => {
    const cluster = await simulate({ nodes: 2 });
    await cluster.docker.create('agent', GLOBAL);
    await cluster.docker.updateNode('n1', { Availability: 'pause' });
    for (const task of await cluster.docker.running('agent')) await cluster.exit(task, 1);
    await cluster.advance(10);
    expect(cluster.spread()).toEqual([0, 1]);
    await cluster.docker.updateNode('n1', { Availability: 'active' });
    await cluster.advance(6);
    expect(cluster.spread()).toEqual([1, 1]);
  });

  test('keeps count of its attempts when a paused node rejects its task', async () => {
    const cluster = await simulate({ nodes: 1 });
    cluster.defineImage('app:1', { exitCode: 1, runMs: 100 });
    await cluster.docker.create('agent', { ...GLOBAL, TaskTemplate: { RestartPolicy: { Delay: 0, MaxAttempts: 3 } } });
    cluster.defineImage('app:1', { pullMs: 2000, pullError: 'not found' });
    await cluster.advance(0);
    await cluster.docker.updateNode('n1', { Availability: 'pause' });
    await cluster.advance(10);
    const [, rejected] = await cluster.docker.tasks('agent');
    expect([rejected.Status.State, rejected.DesiredState]).toEqual(['rejected', 'running']);
    await cluster.docker.updateNode('n1', { Availability: 'active' });
    await cluster.advance(30);
    expect(await cluster.docker.tasks('agent')).toHaveLength(4);
  });

  test("a removed node's tasks go with it", async () => {
    const cluster = await simulate({ nodes: 2 });
    await cluster.docker.create('agent', GLOBAL);
    await cluster.docker.ok('DELETE', '/nodes/n1?force=1');
    await cluster.advance(1);
    expect(await cluster.docker.tasks('agent')).toMatchObject([{ NodeID: cluster.node('n2').id }]);
  });
});

describe('a replicated job', () => {
  test('counts a slot once when a task that was given up completes as well', async () => {
    const cluster = await simulate({ nodes: 2 });
    cluster.defineImage('job:1', { exitCode: 0, runMs: 8000 });
    const Mode = { ReplicatedJob: { MaxConcurrent: 1, TotalCompletions: 1 } };
    await cluster.docker.create('job', { image: 'job:1', Mode });
    const node = cluster.node(cluster.running('job')[0].task.nodeId);
    node.isCutOff = true;
    await cluster.advance(60);
    node.isCutOff = false;
    await cluster.advance(30);
    expect((await cluster.docker.tasks('job')).map(({ Status }) => Status.State)).toEqual(['complete', 'complete']);
    expect((await status(cluster)).CompletedTasks).toBe(1);
  });

  const job = (ReplicatedJob, TaskTemplate = {}) => ({ Mode: { ReplicatedJob }, TaskTemplate });
  const withJobImage = async (options = {}) => {
    const cluster = await simulate(options);
    cluster.defineImage('app:1', { exitCode: 0, runMs: 1000 });
    return cluster;
  };

  test('runs exactly its completions, never more at once than allowed, in slots from 0', async () => {
    const cluster = await withJobImage({ rivals: 1 });
    await cluster.docker.create('job', job({ MaxConcurrent: 7, TotalCompletions: 30 }));
    let most = 0;
    await cluster.watch(8, () => {
      most = Math.max(most, cluster.running().length);
    });
    expect([most, cluster.starts]).toEqual([7, 30]);
    const tasks = await cluster.docker.tasks('job');
    expect(tasks.map((task) => task.Slot)).toEqual([...Array(30).keys()]);
    expect(tasks[0]).toMatchObject({
      DesiredState: 'complete',
      Status: { State: 'complete' },
      JobIteration: { Index: 0 },
    });
    expect(await status(cluster)).toEqual({ RunningTasks: 0, DesiredTasks: 7, CompletedTasks: 30 });
  });

  test('fills in what the CLI needs to follow it', async () => {
    const cluster = await withJobImage();
    await cluster.docker.create('job', job({ MaxConcurrent: 2 }));
    expect(await cluster.docker.get('/services/job')).toMatchObject({
      Spec: { Mode: { ReplicatedJob: { MaxConcurrent: 2, TotalCompletions: 2 } } },
      JobStatus: { JobIteration: { Index: 0 } },
    });
  });

  test('retries a failure, and a slot that has used up its attempts holds up no other', async () => {
    const cluster = await withJobImage();
    await cluster.docker.create('job', job({ TotalCompletions: 3 }, { RestartPolicy: { Delay: 0, MaxAttempts: 1 } }));
    const fail = () => {
      const [{ task }] = cluster.running();
      return cluster.exit({ ID: task.id, NodeID: task.nodeId }, 1);
    };
    for (let failure = 0; failure < 3; failure++) await fail();
    await cluster.advance(3700);
    expect([cluster.starts, (await status(cluster)).CompletedTasks]).toEqual([5, 2]);
  });

  test('runs again on every update, removing what is unfinished and keeping what finished', async () => {
    const cluster = await withJobImage();
    await cluster.docker.create('job', job({ TotalCompletions: 2 }));
    await cluster.advance(1.2);
    await cluster.docker.update('job', () => {});
    expect((await status(cluster)).CompletedTasks).toBe(0);
    await cluster.advance(3);
    expect((await cluster.docker.tasks('job')).map((task) => [task.Slot, task.JobIteration.Index])).toEqual([
      [0, 0],
      [0, 1],
      [1, 1],
    ]);
    expect((await status(cluster)).CompletedTasks).toBe(2);
  });

  test('is not run again when the node that completed it is drained', async () => {
    const cluster = await withJobImage();
    await cluster.docker.create('job', job({}));
    await cluster.advance(2);
    await cluster.docker.updateNode((await cluster.docker.tasks('job'))[0].NodeID, { Availability: 'drain' });
    await cluster.advance(10);
    expect([cluster.starts, (await status(cluster)).CompletedTasks]).toEqual([1, 1]);
  });

  test.each([job({ MaxConcurrent: 3 }), { Mode: { GlobalJob: {} } }])(
    'once finished and removed, leaves no task and no container',
    async (spec) => {
      const cluster = await withJobImage();
      const containers = () => cluster.nodes.flatMap(({ engine }) => engine.containers());
      await cluster.docker.create('job', spec);
      await cluster.advance(2);
      expect(containers()).toHaveLength(3);
      await cluster.docker.ok('DELETE', '/services/job');
      expect([await cluster.docker.get('/tasks'), containers()]).toEqual([[], []]);
    },
  );
});

test('a global job runs once on each node, late ones too, and once more for each update', async () => {
  const cluster = await simulate({ nodes: 2 });
  const starts = () => cluster.nodes.map(({ engine }) => engine.starts.length);
  cluster.defineImage('app:1', { exitCode: 0, runMs: 1000 });
  await cluster.docker.create('job', { Mode: { GlobalJob: {} } });
  await cluster.advance(2);
  await cluster.addNode();
  await cluster.docker.updateNode('n1', { Availability: 'drain' });
  await cluster.docker.updateNode('n1', { Availability: 'active' });
  await cluster.advance(2);
  expect(starts()).toEqual([1, 1, 1]);
  expect(await status(cluster)).toEqual({ RunningTasks: 0, DesiredTasks: 0, CompletedTasks: 3 });

  await cluster.docker.update('job', () => {});
  await cluster.advance(2);
  expect(starts()).toEqual([2, 2, 2]);
  expect((await cluster.docker.tasks('job')).map((task) => task.JobIteration.Index)).toEqual([1, 1, 1]);
});
