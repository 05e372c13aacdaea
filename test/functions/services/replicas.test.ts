import { describe, expect, test, vi } from 'vitest';
import { runner } from '../../../functions/app/controllers.ts';
import { TimerNotes } from '../../../functions/queues/timer-notes.ts';
import { simulate } from '../../support/sim/cluster.ts';

const states = (tasks) => tasks.map(({ DesiredState, Status }) => `${DesiredState}/${Status.State}`);
const restart = (RestartPolicy) => ({ TaskTemplate: { RestartPolicy } });

describe('slots', () => {
  test('six replicas are spread over three nodes, with no time passing', async () => {
    const cluster = await simulate();
    await cluster.docker.create('web', { replicas: 6 });
    expect(cluster.spread()).toEqual([2, 2, 2]);
    expect((await cluster.docker.running('web')).map((task) => task.Slot)).toEqual([1, 2, 3, 4, 5, 6]);
    expect(await cluster.docker.replicas('web')).toBe('6/6');
  });

  test('a service larger than one commit is filled exactly once', async () => {
    const cluster = await simulate({ nodes: 40 });
    await cluster.docker.create('web', { replicas: 400 });
    await cluster.advance(3);
    expect(cluster.spread()).toEqual(Array(40).fill(10));
    expect(await cluster.docker.replicas('web')).toBe('400/400');
    await cluster.docker.scale('web', 40);
    await cluster.advance(3);
    expect(cluster.spread()).toEqual(Array(40).fill(1));
    expect(await cluster.docker.tasks('web')).toHaveLength(40);
  });

  test('scaling down thins the most crowded node, and scaling up takes the lowest free slots', async () => {
    const cluster = await simulate({ nodes: 1 });
    const slots = async () => (await cluster.docker.tasks('web')).map((task) => task.Slot);
    await cluster.docker.create('web', { replicas: 3 });
    await cluster.addNode();
    expect(cluster.spread()).toEqual([3, 0]);
    await cluster.docker.scale('web', 4);
    await cluster.docker.scale('web', 2);
    expect(cluster.spread()).toEqual([1, 1]);
    expect(await slots()).toEqual([1, 4]);
    await cluster.docker.scale('web', 3);
    expect(await slots()).toEqual([1, 2, 4]);
  });

  test('scaling down drops pending tasks before running ones', async () => {
    const cluster = await simulate({ nodes: 2 });
    await cluster.docker.create('web', { replicas: 4, TaskTemplate: { Placement: { MaxReplicas: 1 } } });
    await cluster.docker.scale('web', 2);
    expect(states(await cluster.docker.tasks('web'))).toEqual(['running/running', 'running/running']);
    expect(cluster.starts).toBe(2);
  });

  test('a removed service goes at once, its tasks once they have stopped, and then nothing of it is left', async () => {
    const cluster = await simulate();
    cluster.defineImage('app:1', { stopMs: 3000 });
    const id = await cluster.docker.create('web', { replicas: 3 });
    await cluster.docker.ok('DELETE', '/services/web');
    expect(await cluster.docker.get('/services')).toEqual([]);
    expect(states(await cluster.docker.get('/tasks'))).toEqual(Array(3).fill('remove/running'));

    await cluster.advance(3);
    expect(await cluster.docker.get('/tasks')).toEqual([]);
    expect(cluster.nodes.flatMap(({ engine }) => engine.containers())).toEqual([]);
    expect(cluster.storedKeys().filter((key) => key.includes(id.slice(0, 8)))).toEqual([]);
  });

  test('the name of a removed service is free at once', async () => {
    const cluster = await simulate();
    cluster.defineImage('app:1', { stopMs: 3000 });
    const first = await cluster.docker.create('web');
    await cluster.docker.ok('DELETE', '/services/web');
    expect(await cluster.docker.create('web')).not.toBe(first);
  });

  test('a quiet cluster writes nothing to the state table, through every part of the sweep', async () => {
    const cluster = await simulate({ nodes: 2 });
    await cluster.docker.create('web', { replicas: 30 });
    await cluster.docker.create('stuck', { TaskTemplate: { Placement: { Constraints: ['node.role==manager'] } } });
    await cluster.advance(5);
    const before = cluster.ports.state.usage.writeUnits;
    await cluster.advance(3700);
    expect(cluster.ports.state.usage.writeUnits).toBe(before);
  });
});

describe('restarts', () => {
  test('a failed task is replaced in its slot, prepared at once and started after the delay', async () => {
    const cluster = await simulate();
    await cluster.docker.create('web');
    await cluster.exit((await cluster.docker.running('web'))[0], 3);
    await cluster.advance(4);
    const tasks = await cluster.docker.tasks('web');
    expect(states(tasks).sort()).toEqual(['ready/ready', 'shutdown/failed']);
    expect(tasks.find((task) => task.Status.Err).Status).toMatchObject({
      Err: 'task: non-zero exit (3)',
      ContainerStatus: { ExitCode: 3 },
    });
    await cluster.advance(1);
    expect(await cluster.docker.running('web')).toMatchObject([{ Slot: 1 }]);
  });

  test.each([
    ['any', 0, 1],
    ['on-failure', 0, 0],
    ['on-failure', 1, 1],
    ['none', 1, 0],
  ])('condition %s and exit code %i leave %i running', async (Condition, exitCode, running) => {
    const cluster = await simulate();
    await cluster.docker.create('web', restart({ Condition, Delay: 0 }));
    await cluster.exit((await cluster.docker.running('web'))[0], exitCode);
    await cluster.advance(120);
    expect(cluster.running()).toHaveLength(running);
  });

  test('three attempts allow four tasks, and only an update revives the slot', async () => {
    const cluster = await simulate();
    cluster.defineImage('app:1', { exitCode: 1, runMs: 100 });
    await cluster.docker.create('web', restart({ MaxAttempts: 3, Delay: 1e9 }));
    await cluster.advance(30);
    expect(states(await cluster.docker.tasks('web'))).toEqual(Array(4).fill('shutdown/failed'));
    await cluster.docker.scale('web', 1);
    await cluster.stopServer();
    await cluster.startServer();
    await cluster.advance(30);
    expect(cluster.starts).toBe(4);

    await cluster.docker.setImage('web', 'app:2');
    expect(cluster.running()).toMatchObject([{ image: 'app:2' }]);
  });

  test.each([
    ['service', {}],
    ['global service', { Mode: { Global: {} } }],
    ['job', { Mode: { ReplicatedJob: {} } }],
  ])('the history limit holds for a %s with twelve attempts, and all twelve are made', async (_, mode) => {
    const cluster = await simulate({ nodes: 1 });
    cluster.defineImage('app:1', { exitCode: 1, runMs: 100 });
    await cluster.docker.create('web', { ...mode, ...restart({ MaxAttempts: 12, Delay: 1e9 }) });
    await cluster.advance(90);
    expect(states(await cluster.docker.tasks('web'))).toEqual(Array(5).fill('shutdown/failed'));
    expect([cluster.starts, cluster.node('n1').engine.containers().length]).toEqual([13, 5]);
  });

  test('only the restarts within the window count, and waiting revives nothing', async () => {
    const cluster = await simulate();
    await cluster.docker.create('web', restart({ MaxAttempts: 1, Window: 10e9, Delay: 0 }));
    const crashAfter = async (seconds) => {
      await cluster.advance(seconds);
      await cluster.exit((await cluster.docker.running('web'))[0], 1);
    };
    for (const seconds of [1, 11, 11]) await crashAfter(seconds);
    expect(cluster.running()).toHaveLength(1);
    await crashAfter(5);
    await cluster.advance(120);
    expect(cluster.running()).toEqual([]);
  });

  test('an image that cannot be pulled is retried once per delay', async () => {
    const cluster = await simulate();
    cluster.defineImage('app:1', { pullError: 'not found' });
    await cluster.docker.create('web', restart({ Delay: 5e9 }));
    await cluster.advance(11);
    const tasks = await cluster.docker.tasks('web');
    expect(tasks.map((task) => task.Status.State)).toEqual(Array(4).fill('rejected'));
  });

  test('with no delay given, a crash loop backs off to five minutes, until a healthy run or an update', async () => {
    const cluster = await simulate({ nodes: 1 });
    await cluster.docker.create('web');
    const secondsToRestart = async () => {
      await cluster.exit((await cluster.docker.running('web'))[0], 1);
      let seconds = 0;
      for (; cluster.running().length === 0; seconds += 5) await cluster.clock.advance(5000);
      return seconds;
    };
    const delays = [];
    for (let crash = 0; crash < 8; crash++) delays.push(await secondsToRestart());
    expect(delays).toEqual([5, 10, 20, 40, 80, 160, 300, 300]);

    await cluster.advance(10);
    expect([await secondsToRestart(), await secondsToRestart(), await secondsToRestart()]).toEqual([5, 5, 10]);

    await cluster.exit((await cluster.docker.running('web'))[0], 1);
    await cluster.docker.setImage('web', 'app:2');
    await cluster.advance(6);
    expect(cluster.running()).toMatchObject([{ image: 'app:2' }]);
    expect(await secondsToRestart()).toBe(5);
  });

  test('an explicit delay never backs off', async () => {
    const cluster = await simulate();
    cluster.defineImage('app:1', { exitCode: 1 });
    await cluster.docker.create('web', restart({ Delay: 5e9 }));
    await cluster.advance(51);
    expect(cluster.starts).toBe(11);
  });

  test.each([
    [5, 5],
    [2, 2],
    [0, 1],
    [-1, 9],
  ])('a history limit of %i keeps %i tasks and their containers', async (limit, kept) => {
    const cluster = await simulate();
    const { Version } = await cluster.docker.get('/swarm');
    const spec = { Orchestration: { TaskHistoryRetentionLimit: limit } };
    await cluster.docker.ok('POST', `/swarm/update?version=${Version.Index}`, spec);
    await cluster.docker.create('web', restart({ Delay: 0 }));
    for (let crash = 0; crash < 8; crash++) await cluster.exit((await cluster.docker.running('web'))[0], 1);
    expect(await cluster.docker.tasks('web')).toHaveLength(kept);
    expect(cluster.nodes.flatMap(({ engine }) => engine.containers())).toHaveLength(kept);
    expect(cluster.running()).toHaveLength(1);
  });
});

test('timers do not pile up on SQS, however long a service keeps failing', async () => {
  const cluster = await simulate({ nodes: 1 });
  const notes = new TimerNotes(cluster.context.auxiliary, cluster.clock);
  const wake = vi.fn(async (work, delayMs) =>
    cluster.clock.after(delayMs, () => void runner.performAll(cluster.context, [work])),
  );
  vi.spyOn(cluster.queues, 'wake').mockImplementation((work, delayMs) =>
    notes.unlessPending(work, delayMs, () => wake(work, delayMs)),
  );
  cluster.defineImage('missing:1', { pullMs: 500, pullError: 'manifest unknown' });
  await cluster.docker.create('web', { image: 'missing:1', ...restart({ Delay: 5e9 }) });
  await cluster.advance(120);
  wake.mockClear();
  await cluster.advance(50);
  const timers = wake.mock.calls.filter(([{ controller }]) => controller === 'group').length;
  expect(timers).toBeGreaterThanOrEqual(10);
  expect(timers).toBeLessThan(50);
});
