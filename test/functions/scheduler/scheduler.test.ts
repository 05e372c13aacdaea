import { describe, expect, test } from 'vitest';
import { simulate } from '../../support/sim/cluster.ts';

const GIB = 2 ** 30;
const reserving = (Reservations) => ({ TaskTemplate: { Resources: { Reservations } } });
const placed = (Placement) => ({ TaskTemplate: { Placement } });
const engine = (fields) => ({ Engine: { EngineVersion: '28.0.0', Labels: {}, Plugins: [], ...fields } });
const hostPort = (PublishedPort, Protocol = 'tcp') => ({
  EndpointSpec: { Ports: [{ PublishMode: 'host', TargetPort: 80, PublishedPort, Protocol }] },
});
const errors = async (cluster, service) =>
  (await cluster.docker.tasks(service))
    .filter((task) => task.Status.State === 'pending')
    .map((task) => task.Status.Err);

describe('an unplaced task says why', () => {
  test.each([
    ['insufficient resources on 2 nodes', reserving({ MemoryBytes: 9 * GIB })],
    ['insufficient resources on 2 nodes', reserving({ NanoCPUs: 5e9 })],
    ['missing plugin on 2 nodes', { TaskTemplate: { LogDriver: { Name: 'loki' } } }],
    ['scheduling constraints not satisfied on 2 nodes', placed({ Constraints: ['node.labels.disk == ssd'] })],
    ['unsupported platform on 2 nodes', placed({ Platforms: [{ Architecture: 'arm64', OS: 'linux' }] })],
  ])('%s', async (reason, spec) => {
    const cluster = await simulate({ nodes: 2 });
    await cluster.docker.create('web', spec);
    expect(await errors(cluster, 'web')).toEqual([`no suitable node (${reason})`]);
  });

  test('with no nodes, until one joins', async () => {
    const cluster = await simulate({ nodes: 0 });
    await cluster.docker.create('web');
    expect(await errors(cluster, 'web')).toEqual(['no suitable node']);
    await cluster.addNode();
    expect(await cluster.docker.running('web')).toMatchObject([{ Status: { Message: 'started' } }]);
    expect((await cluster.docker.running('web'))[0].Status.Err).toBeUndefined();
  });

  test('with the commonest reason first, and keeps the reason current', async () => {
    const cluster = await simulate();
    await cluster.docker.create('web', placed({ Constraints: ['node.labels.disk==ssd'] }));
    await cluster.docker.updateNode('n1', { Availability: 'pause' });
    expect(await errors(cluster, 'web')).toEqual([
      'no suitable node (scheduling constraints not satisfied on 2 nodes; 1 node not available for new tasks)',
    ]);
    await cluster.docker.updateNode('n3', { Labels: { disk: 'SSD' } });
    expect(cluster.spread()).toEqual([0, 0, 1]);
  });
});

test('a reservation is held until its task is seen to stop, and then goes to a waiting task', async () => {
  const cluster = await simulate({ nodes: 1 });
  cluster.defineImage('app:1', { stopMs: 2000 });
  await cluster.docker.create('first', reserving({ MemoryBytes: 6 * GIB }));
  await cluster.docker.create('second', reserving({ MemoryBytes: 6 * GIB }));
  await cluster.docker.ok('DELETE', '/services/first');
  await cluster.advance(1);
  expect(cluster.running('second')).toEqual([]);
  await cluster.advance(1);
  expect(cluster.running('second')).toHaveLength(1);
});

test('limits play no part in placement', async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web', {
    replicas: 3,
    TaskTemplate: { Resources: { Limits: { MemoryBytes: 8 * GIB } } },
  });
  expect(cluster.spread()).toEqual([3]);
});

test('generic resources are granted by count, and named ones each to one task', async () => {
  const gpus = ['a/1', 'b', 'c'].map((Value) => ({ NamedResourceSpec: { Kind: 'gpu', Value } }));
  const disks = { DiscreteResourceSpec: { Kind: 'ssd', Value: 5 } };
  const cluster = await simulate({ nodes: [{ Resources: { GenericResources: [...gpus, disks] } }] });
  const wanting = (Kind, Value) => reserving({ GenericResources: [{ DiscreteResourceSpec: { Kind, Value } }] });

  await cluster.docker.create('train', { replicas: 4, ...wanting('gpu', 1) });
  expect(cluster.running('train').flatMap(({ task }) => task.genericResources)).toEqual(expect.arrayContaining(gpus));
  expect(await errors(cluster, 'train')).toEqual(['no suitable node (insufficient resources on 1 node)']);

  await cluster.docker.create('store', { replicas: 3, ...wanting('ssd', 2) });
  expect((await cluster.docker.running('store')).map((task) => task.GenericResources)).toEqual(
    Array(2).fill([{ DiscreteResourceSpec: { Kind: 'ssd', Value: 2 } }]),
  );
});

test('plugins match with :latest implied, and platforms by their aliases', async () => {
  const cluster = await simulate({ nodes: [{}, engine({ Plugins: [{ Type: 'Volume', Name: 'nfs:latest' }] })] });
  const Mounts = [{ Type: 'volume', Target: '/data', VolumeOptions: { DriverConfig: { Name: 'nfs' } } }];
  const Placement = { Platforms: [{ Architecture: 'arm64' }, { Architecture: 'amd64', OS: 'linux' }] };
  await cluster.docker.create('web', { replicas: 2, TaskTemplate: { Placement, ContainerSpec: { Mounts } } });
  expect(cluster.spread()).toEqual([0, 2]);
});

test('a fixed host port is used once per node and protocol', async () => {
  const cluster = await simulate({ nodes: 2 });
  await cluster.docker.create('web', { replicas: 3, ...hostPort(8080) });
  await cluster.docker.create('dns', { replicas: 2, ...hostPort(8080, 'udp') });
  await cluster.docker.create('any', { replicas: 4, ...hostPort(0) });
  expect(await errors(cluster, 'web')).toEqual(['no suitable node (host-mode port already in use on 2 nodes)']);
  expect(cluster.spread()).toEqual([4, 4]);
});

test('max replicas per node', async () => {
  const cluster = await simulate({ nodes: 2 });
  await cluster.docker.create('web', { replicas: 5, ...placed({ MaxReplicas: 2 }) });
  expect(cluster.spread()).toEqual([2, 2]);
  expect(await errors(cluster, 'web')).toEqual(['no suitable node (max replicas per node limit exceed)']);
});

test('ties go to the node with the fewest tasks in all', async () => {
  const cluster = await simulate();
  for (const name of ['a', 'b', 'c']) await cluster.docker.create(name);
  expect(cluster.spread()).toEqual([1, 1, 1]);
});

describe('spread preferences', () => {
  const over = (...keys) => keys.map((key) => ({ Spread: { SpreadDescriptor: `engine.labels.${key}` } }));
  const labelled = (...all) => all.map((Labels) => engine({ Labels }));

  test('level across values, however many nodes share one, and no label is a value too', async () => {
    const cluster = await simulate({ nodes: labelled({ zone: 'a' }, { zone: 'a' }, { zone: 'b' }, {}) });
    await cluster.docker.create('web', { replicas: 12, ...placed({ Preferences: over('zone') }) });
    expect(cluster.spread()).toEqual([2, 2, 4, 4]);
  });

  test('nest in order', async () => {
    const racks = [
      ['a', '1'],
      ['a', '1'],
      ['a', '2'],
      ['b', '1'],
    ].map(([zone, rack]) => ({ zone, rack }));
    const cluster = await simulate({ nodes: labelled(...racks) });
    await cluster.docker.create('web', { replicas: 8, ...placed({ Preferences: over('zone', 'rack') }) });
    expect(cluster.spread()).toEqual([1, 1, 2, 4]);
  });

  test('spill over from a full group', async () => {
    const cluster = await simulate({ nodes: labelled({ zone: 'a' }, { zone: 'a' }, { zone: 'b' }) });
    await cluster.docker.create('web', { replicas: 6, ...placed({ Preferences: over('zone'), MaxReplicas: 2 }) });
    expect(cluster.spread()).toEqual([2, 2, 2]);
  });
});

test('a node where the service keeps failing is avoided, for five minutes', async () => {
  const cluster = await simulate({ nodes: 2 });
  cluster.node('n1').engine.setImage('app:1', { pullError: 'no space left on device' });
  await cluster.docker.create('web', { replicas: 2, TaskTemplate: { RestartPolicy: { Delay: 1e9 } } });
  await cluster.advance(10);
  expect(cluster.spread()).toEqual([0, 2]);

  cluster.node('n1').engine.setImage('app:1', {});
  await cluster.docker.scale('web', 3);
  expect(cluster.spread()).toEqual([0, 3]);
  await cluster.advance(300);
  await cluster.docker.scale('web', 4);
  expect(cluster.spread()).toEqual([1, 3]);
});

test.each([1, 2, 3])('racing functions overbook no node and fill no slot twice (seed %i)', async (seed) => {
  const cluster = await simulate({ seed, rivals: 3 });
  const names = ['a', 'b', 'c', 'd'];
  await Promise.all(
    names.map((name) => cluster.docker.create(name, { replicas: 30, ...reserving({ NanoCPUs: 0.25e9 }) })),
  );
  await cluster.advance(5);
  expect(cluster.spread()).toEqual([16, 16, 16]);
  expect(cluster.starts).toBe(48);
  expect(await cluster.docker.get('/tasks')).toHaveLength(120);
});

test("a large fleet's cached ledgers neither overbook a node nor hide room on one", async () => {
  const cluster = await simulate({ nodes: 102, rivals: 1 });
  await cluster.docker.create('first', { replicas: 100, ...hostPort(80) });
  await cluster.docker.create('second', { replicas: 4, ...hostPort(80) });
  await cluster.advance(2);
  expect(cluster.running('second')).toHaveLength(2);
  await cluster.docker.scale('first', 98);
  await cluster.advance(2);
  expect(cluster.running('second')).toHaveLength(4);
  expect(cluster.spread()).toEqual(Array(102).fill(1));
});
