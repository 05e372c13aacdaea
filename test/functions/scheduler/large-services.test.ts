import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { Latch } from '../../../agent/runtime/waiting.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { levelOf } from '../../../functions/scheduler/shares.ts';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import type { Change } from '../../../functions/store/table.ts';
import { simulate } from '../../support/sim/cluster.ts';

const range = (counts) => [Math.min(...counts), Math.max(...counts)];

test('the level is what the emptiest node has once tasks are dealt out one by one', () => {
  const property = fc.property(fc.array(fc.nat(12), { minLength: 1 }), fc.nat(200), (counts, toCome) => {
    const dealt = [...counts];
    for (let task = 0; task < toCome; task++) dealt[dealt.indexOf(Math.min(...dealt))]++;
    const nodesWith = Array.from({ length: 13 }, (_, replicas) => counts.filter((count) => count === replicas).length);
    expect(levelOf(nodesWith, toCome)).toBe(Math.min(...dealt));
  });
  fc.assert(property, { seed: 1 });
});

test.each([0, 2])('tasks reach a node several to a message, and end up even, with %i rivals', async (rivals) => {
  const cluster = await simulate({ nodes: 30, rivals });
  const send = vi.spyOn(cluster.queues, 'send');
  await cluster.docker.create('web', { replicas: 250 });
  await cluster.advance(10);
  expect(range(cluster.spread())).toEqual([8, 9]);
  expect(send.mock.calls.length / (1 + rivals)).toBeLessThan(100);
});

test('a scale-up fills new nodes evenly, and leaves fuller ones alone', async () => {
  const cluster = await simulate({ nodes: 10 });
  await cluster.docker.create('web', { replicas: 200 });
  for (let count = 0; count < 30; count++) await cluster.addNode();
  await cluster.docker.scale('web', 320);
  expect(cluster.spread()).toEqual([...Array(10).fill(20), ...Array(30).fill(4)]);
});

test('limits and constraints hold for tasks that go together', async () => {
  const cluster = await simulate({ nodes: 30 });
  const Placement = { MaxReplicas: 4, Constraints: ['node.hostname!=n1'] };
  await cluster.docker.create('web', { replicas: 300, TaskTemplate: { Placement } });
  expect(cluster.spread()).toEqual([0, ...Array(29).fill(4)]);
});

test('slots whose tasks have ended for good do not make a few new ones crowd together', async () => {
  const cluster = await simulate({ nodes: 30 });
  await cluster.docker.create('web', { replicas: 150, TaskTemplate: { RestartPolicy: { Condition: 'none' } } });
  for (const { engine } of cluster.nodes) for (const { task } of engine.running()) engine.exit(task.id, 0);
  await cluster.advance(1);
  await cluster.docker.scale('web', 170);
  expect(range(cluster.spread())).toEqual([0, 1]);
});

test("a node that suits one revision's tasks is not the only one offered to another's", async () => {
  const cluster = await simulate({ nodes: 30 });
  const { docker } = cluster;
  const Placement = { Constraints: ['node.labels.old==yes'] };
  const handle = (await docker.create('web', { replicas: 5, TaskTemplate: { Placement } })).slice(0, 8);
  cluster.dropsChanges = true;
  await docker.updateNode('n1', { Labels: { old: 'yes' } });
  await docker.update('web', (spec) => {
    spec.Mode.Replicated.Replicas = 300;
    spec.TaskTemplate.Placement.Constraints = ['node.hostname!=n1'];
  });
  await cluster.until(runner.performAll(cluster.context, [{ controller: 'service', handle }]));
  expect((await docker.tasks('web')).flatMap(({ Status }) => Status.Err ?? [])).toEqual([]);
});

test('reports wait their turn, and a heartbeat does not wait for them', async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web');
  const [{ ID: taskId }] = await cluster.docker.tasks('web');
  const headers = { Authorization: `Bearer ${cluster.node('n1').secret}` };
  const post = (path, body?) => cluster.fetch(`/agent/v1/${path}`, { method: 'POST', headers, body });
  const { state } = cluster.ports;
  const [getMany, slowTable] = [state.getMany.bind(state), new Latch()];
  const reads = vi.spyOn(state, 'getMany').mockImplementation((keys) => slowTable.opened.then(() => getMany(keys)));

  const report = { statuses: [{ taskId, status: { state: 'running', message: 'started', timestamp: 1 } }] };
  const reports = Array.from({ length: 20 }, () => post('statuses', JSON.stringify(report)));
  await cluster.clock.settle();
  expect((await cluster.until(post('heartbeat'))).status).toBe(200);
  expect(reads).toHaveBeenCalledTimes(8);
  slowTable.open();
  expect((await cluster.until(Promise.all(reports))).map(({ status }) => status)).toEqual(Array(20).fill(200));
});

test('a list of several pages is one array, whichever of them are empty', async () => {
  const cluster = await simulate({ nodes: 0 });
  await cluster.docker.create('web', { replicas: 1700 });
  const tasks = await cluster.docker.tasks('web');
  expect(tasks.map(({ Slot }) => Slot)).toEqual(Array.from({ length: 1700 }, (_, at) => at + 1));
  for (const picked of [[0], [1000], [0, 1699], []].map((indexes) => indexes.map((at) => tasks[at]))) {
    expect(await cluster.docker.get('/tasks', { id: ['none', ...picked.map(({ ID }) => ID)] })).toEqual(picked);
  }
});

test('work that there is no time left to begin is handed back', async () => {
  const cluster = await simulate();
  cluster.dropsChanges = true;
  const handle = (await cluster.docker.create('web', { replicas: 30 })).slice(0, 8);
  const { state } = cluster.ports;
  const commit = state.commit.bind(state);
  vi.spyOn(state, 'commit').mockImplementationOnce(async (writes) => {
    await cluster.clock.advance(2000);
    return commit(writes);
  });
  const undone = await runner.performAll(cluster.context, [{ controller: 'service', handle }], 1000);
  expect(undone).toEqual([0, 1].map((group) => ({ controller: 'group', handle, group })));
});

test('a service does not read all of its groups each time that one of them reports, or goes', async () => {
  const cluster = await simulate({ nodes: 0 });
  const { docker, context, ports } = cluster;
  const feed: Change[] = [];
  EmbeddedTable.prototype.onChange.call(ports.state, (changes) => feed.push(...changes));
  cluster.dropsChanges = true;
  const query = vi.spyOn(ports.state, 'query');
  // As on AWS, where the stream brings a few changes at a time.
  async function passesAfter(action: Promise<unknown>) {
    await action;
    query.mockClear();
    while (feed.length > 0) await cluster.until(runner.performAll(context, runner.workFor(feed.splice(0, 1))));
    return query.mock.calls.filter(([{ pk }]) => pk.startsWith('groups#')).length;
  }
  await passesAfter(docker.create('web', { replicas: 1000 }));
  expect(query.mock.calls.filter(([{ pk }]) => pk === 'unplaced')).toEqual([]);
  expect(await passesAfter(docker.ok('DELETE', '/services/web'))).toBeLessThan(25);
  expect(cluster.storedKeys().filter((key) => /groups|services/.test(key))).toEqual([]);
});
