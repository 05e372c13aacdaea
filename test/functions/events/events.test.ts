import { randomBytes } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { sleep } from '../../../core/util/clock.ts';
import { createApi } from '../../../functions/app/api.ts';
import { recordEvents } from '../../../functions/events/record.ts';
import type { Change } from '../../../functions/store/table.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';

type Query = { since?: number | string; until?: number | string; filters?: Record<string, string[]> };

function pathOf({ filters = {}, ...times }: Query) {
  const query = Object.entries({ ...times, filters: JSON.stringify(filters) });
  return `/events?${new URLSearchParams(query.map(([key, value]): [string, string] => [key, String(value)]))}`;
}

const parse = (lines: string) => lines.split('\n').flatMap((line) => (line ? JSON.parse(line) : []));
const summary = ({ Type, Action, Actor }) => `${Type} ${Action} ${Actor.Attributes.name}`;
const seconds = (cluster: SimCluster) => cluster.clock.now() / 1000;

async function open(cluster: SimCluster, query: Query = {}) {
  const response = await createApi(cluster.context, { trusted: true }).request(pathOf(query));
  if (!response.body) throw new Error('no body');
  return response.body.getReader();
}

async function follow(cluster: SimCluster, query: Query = {}) {
  const reader = await open(cluster, query);
  const follower = { text: '', ended: false, leave: () => reader.cancel(), events: () => parse(follower.text) };
  void (async () => {
    for (let next = await reader.read(); !next.done; next = await reader.read())
      follower.text += Buffer.from(next.value);
    follower.ended = true;
  })();
  return follower;
}

async function replay(cluster: SimCluster, query: Query = {}) {
  const follower = await follow(cluster, { until: seconds(cluster), ...query });
  await cluster.advance(3);
  expect(follower.ended).toBe(true);
  return follower.events();
}

/** Keeps what the change feed would deliver, for the test to deliver in its own way. */
async function withheld(cluster: SimCluster, action: () => Promise<unknown>) {
  const changes: Change[] = [];
  const { state } = cluster.ports;
  Object.getPrototypeOf(state).onChange.call(state, (some: Change[]) => changes.push(...some));
  cluster.dropsChanges = true;
  await action();
  cluster.dropsChanges = false;
  return [...changes];
}

test("a service's life is told once, with what changed, and with no task events", async () => {
  const cluster = await simulate();
  await cluster.advance(1);
  const follower = await follow(cluster);
  const createdAt = cluster.clock.now();
  const ID = await cluster.docker.create('web');
  await cluster.docker.scale('web', 60);
  await cluster.advance(10);
  await cluster.docker.scale('web', 1);
  await cluster.advance(10);
  const before = follower.events().length;
  await cluster.docker.setImage('web', 'app:2');
  await cluster.advance(20);
  const removedAt = seconds(cluster);
  await cluster.docker.ok('DELETE', '/services/web');
  await cluster.advance(20);

  expect(follower.text.split('\n')[0]).toBe(
    `{"Type":"service","Action":"create","Actor":{"ID":"${ID}","Attributes":{"name":"web"}},"scope":"swarm",` +
      `"time":${Math.floor(createdAt / 1000)},"timeNano":${createdAt}000000}`,
  );
  const changes = follower.events().map(
    ({
      Actor: {
        Attributes: { name, ...rest },
      },
    }) => rest,
  );
  expect(changes.slice(1, before)).toEqual([
    { 'replicas.old': '1', 'replicas.new': '60' },
    { 'replicas.old': '60', 'replicas.new': '1' },
  ]);
  expect(changes.slice(before)).toEqual([
    { 'image.old': 'app:1', 'image.new': 'app:2' },
    { 'updatestate.new': 'updating' },
    { 'updatestate.old': 'updating', 'updatestate.new': 'completed' },
    {},
  ]);
  expect(follower.events().at(-1)).toMatchObject({ Action: 'remove', time: Math.floor(removedAt) });
  expect(cluster.storedKeys().join()).not.toContain(ID.slice(0, 8));
});

test("a node's life is told, and its heartbeats are not", async () => {
  const cluster = await simulate({ nodes: 2 });
  await cluster.advance(30);
  await cluster.docker.updateNode('n2', { Availability: 'drain', Role: 'manager' });
  await cluster.node('n2').stop();
  await cluster.advance(60);
  await cluster.docker.ok('DELETE', '/nodes/n2?force=1');
  await cluster.advance(1);
  const events = await replay(cluster, { filters: { node: ['n2'] } });
  expect(events.map(({ Action, Actor }) => [Action, Actor.Attributes])).toEqual([
    ['create', { name: 'n2' }],
    [
      'update',
      {
        name: 'n2',
        'availability.old': 'active',
        'availability.new': 'drain',
        'role.old': 'worker',
        'role.new': 'manager',
      },
    ],
    ['update', { name: 'n2', 'state.old': 'ready', 'state.new': 'down' }],
    ['remove', { name: 'n2' }],
  ]);
});

test.each(['secret', 'config'])("a %s's life is told by its name alone", async (type) => {
  const cluster = await simulate({ nodes: 0 });
  const { docker } = cluster;
  const { ID } = await docker.ok('POST', `/${type}s/create`, { Name: 'key', Data: btoa('value') });
  await docker.ok('POST', `/${type}s/key/update?version=1`, { Name: 'key', Labels: { a: 'b' } });
  await docker.ok('DELETE', `/${type}s/key`);
  await cluster.advance(1);
  const events = await replay(cluster, { filters: { [type]: ['key'] } });
  expect(events.map(({ Type, Action, Actor }) => [Type, Action, Actor])).toEqual(
    ['create', 'update', 'remove'].map((action) => [type, action, { ID, Attributes: { name: 'key' } }]),
  );
});

test("a task's events name its service and node, and say how it ended", async () => {
  const cluster = await simulate({ nodes: 1 });
  const id = await cluster.docker.create('web', { TaskTemplate: { RestartPolicy: { Condition: 'none' } } });
  await cluster.advance(1);
  const [task] = await cluster.docker.running('web');
  await cluster.exit(task, 3);
  await cluster.docker.ok('DELETE', '/services/web');
  await cluster.advance(2);
  const events = await replay(cluster, { filters: { type: ['task'], service: ['web'], node: ['n1'] } });
  expect([events[0].Action, events.at(-1).Action]).toEqual(['create', 'remove']);
  expect(events.find(({ Actor }) => Actor.Attributes['state.new'] === 'failed').Actor).toMatchObject({
    ID: task.ID,
    Attributes: {
      name: `web.1.${task.ID}`,
      'service.id': id,
      'node.id': task.NodeID,
      'state.old': 'running',
      exitCode: '3',
    },
  });
});

test('filters combine, and find objects by name, ID and label', async () => {
  const cluster = await simulate({ nodes: 1 });
  const id = await cluster.docker.create('web', { Labels: { tier: 'front' } });
  await cluster.docker.create('n1-backup', { replicas: 0 });
  await cluster.docker.scale('web', 1);
  await cluster.advance(1);
  const [task] = await cluster.docker.running('web');
  const created = async (filters: Query['filters']) =>
    (await replay(cluster, { filters: { event: ['create'], ...filters } })).map(summary);
  const [node, web, backup, ofTask] = [
    'node create n1',
    'service create web',
    'service create n1-backup',
    `task create web.1.${task.ID}`,
  ];

  expect(await created({ scope: ['swarm'] })).toEqual([node, web, backup]);
  expect(await created({ node: ['n1'] })).toEqual([node]);
  expect(await created({ service: [id.slice(0, 9), 'n1-backup'] })).toEqual([web, backup]);
  expect(await created({ type: ['service', 'task'], label: ['tier=front'] })).toEqual([web, ofTask]);
  expect(await created({ type: ['task'], task: [task.ID] })).toEqual([ofTask]);
  expect(await created({ event: ['update'], label: ['name=web'] })).toEqual(['service update web']);
  for (const [key, value] of Object.entries({ scope: 'local', type: 'container', secret: 'web', label: 'tier=back' })) {
    expect(await created({ [key]: [value] })).toEqual([]);
  }
});

test('since and until are exact and inclusive, across a restart, for a day', async () => {
  const cluster = await simulate({ nodes: 0 });
  const start = seconds(cluster);
  for (const name of ['a', 'b', 'c']) {
    await cluster.docker.create(name, { replicas: 0 });
    await cluster.clock.advance(1);
  }
  await cluster.stopServer();
  await cluster.startServer();
  const names = async (query: Query) => (await replay(cluster, query)).map(({ Actor }) => Actor.Attributes.name);
  expect(await names({ since: `${start}.001`, until: `${start}.001` })).toEqual(['b']);
  expect(await names({ since: `${start}.001000001` })).toEqual(['c']);
  expect(await names({ until: `${start}.001999999` })).toEqual(['a', 'b']);

  await cluster.stopServer();
  await cluster.advance(24 * 3600 - 60);
  await cluster.startServer();
  expect(await names({ since: 0 })).toEqual(['a', 'b', 'c']);
  await cluster.advance(120);
  expect(await names({ since: 0 })).toEqual([]);
  expect((await cluster.ports.auxiliary.query({ pk: 'events' })).items).toEqual([]);
});

test.each<[Query, string]>([
  [{ since: 'yesterday' }, "invalid since 'yesterday'"],
  [{ since: 2, until: 1 }, 'cannot be after'],
  [{ filters: { colour: ['red'] } }, "invalid filter 'colour'"],
])('%j is refused', async (query, words) => {
  const { docker } = await simulate({ nodes: 0 });
  expect(await docker.call('GET', pathOf(query))).toMatchObject({
    status: 400,
    body: { message: expect.stringContaining(words) },
  });
});

test('a feed that is far behind, and repeats itself in other batches, gives each event once', async () => {
  const cluster = await simulate({ nodes: 0 });
  const follower = await follow(cluster);
  const changes = await withheld(cluster, async () => {
    await cluster.docker.create('web', { replicas: 0 });
    await cluster.docker.ok('DELETE', '/services/web');
  });
  const until = seconds(cluster);
  for (const batch of [changes.slice(0, 3), changes, changes.slice(3)]) {
    await cluster.advance(40);
    await recordEvents(cluster.context, batch);
  }
  for (const events of [await replay(cluster, { until }), follower.events()]) {
    expect(events.map(summary)).toEqual(['service create web', 'service remove web']);
  }
});

test.each([2500, 20_000])('a write that lands %i ms late, behind a later one, is not missed', async (delayMs) => {
  const cluster = await simulate({ nodes: 0 });
  const follower = await follow(cluster);
  const changes = await withheld(cluster, () => cluster.docker.create('slow', { replicas: 0 }));
  const { auxiliary } = cluster.ports;
  const commit = auxiliary.commit.bind(auxiliary);
  vi.spyOn(auxiliary, 'commit').mockImplementationOnce((writes) =>
    sleep(cluster.clock, delayMs).then(() => commit(writes)),
  );
  const recording = recordEvents(cluster.context, changes);
  await cluster.advance(0);
  await cluster.docker.create('quick', { replicas: 0 });
  await cluster.until(recording);
  await cluster.advance(1);
  expect(follower.events().map(summary)).toEqual(['service create quick', 'service create slow']);
});

test('a long history of tasks is replayed whole and in order, from several partitions', async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web');
  for (let replicas = 2; replicas <= 100; replicas++) {
    await cluster.advance(0);
    await cluster.docker.scale('web', replicas);
  }
  await cluster.advance(1);
  const events = await replay(cluster, { filters: { type: ['task'], event: ['create'] } });
  expect(events.map(({ Actor }) => Number(Actor.Attributes.name.split('.')[1]))).toEqual(
    Array.from({ length: 100 }, (_, at) => at + 1),
  );
  for (const shard of [0, 1, 2, 3]) {
    expect((await cluster.ports.auxiliary.query({ pk: `task-events#${shard}` })).items.length).toBeGreaterThan(10);
  }
});

test("in the stream's batches of 100, a task's events cost under half a write unit", async () => {
  const cluster = await simulate({ nodes: 10 });
  const changes: Change[] = [];
  cluster.ports.state.onChange((some) => changes.push(...some));
  await cluster.docker.create('web', { replicas: 200, Labels: { note: randomBytes(200).toString('hex') } });
  await cluster.advance(2);
  expect(cluster.running()).toHaveLength(200);
  const { usage } = cluster.ports.auxiliary;
  const before = usage.writeUnits;
  while (changes.length > 0) await recordEvents(cluster.context, changes.splice(0, 100));
  expect((usage.writeUnits - before) / 200).toBeGreaterThan(0);
  expect((usage.writeUnits - before) / 200).toBeLessThan(0.5);
});

test('events that would not fit one item are all kept', async () => {
  const cluster = await simulate({ nodes: 0 });
  for (let count = 0; count < 10; count++) {
    await cluster.docker.create(`s${count}`, { replicas: 0, Labels: { big: randomBytes(45_000).toString('base64') } });
  }
  expect(await replay(cluster)).toHaveLength(10);
});

test('nothing is read for a reader that has stalled or gone', async () => {
  const cluster = await simulate({ nodes: 0 });
  const [stalled, gone] = [await open(cluster), await follow(cluster)];
  await cluster.docker.create('a', { replicas: 0 });
  await cluster.until(stalled.read());
  await gone.leave();
  const query = vi.spyOn(cluster.ports.auxiliary, 'query');
  await cluster.docker.create('b', { replicas: 0 });
  await cluster.advance(60);
  expect(query.mock.calls.filter(([{ pk }]) => pk === 'events')).toEqual([]);
  const { value = [] } = await cluster.until(stalled.read());
  expect(parse(Buffer.from(value).toString()).map(summary)).toEqual(['service create b']);
});

test('a stream ends at the time limit of its function', async () => {
  const cluster = await simulate({ nodes: 0 });
  cluster.context.settings.maxStreamMs = 10_000;
  const follower = await follow(cluster);
  await cluster.advance(9);
  expect(follower.ended).toBe(false);
  await cluster.advance(1);
  expect(follower.ended).toBe(true);
});

test('a network is created and removed, whatever joins and leaves it', async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.ok('POST', '/networks/create', { Name: 'front' });
  await cluster.docker.create('web', { replicas: 0, Networks: [{ Target: 'front' }] });
  await cluster.docker.ok('DELETE', '/services/web');
  await cluster.advance(1);
  await cluster.docker.ok('DELETE', '/networks/front');
  await cluster.advance(1);
  const events = await replay(cluster, { since: 1, filters: { type: ['network'] } });
  expect(events.map(summary)).toEqual(['network create front', 'network remove front']);
});
