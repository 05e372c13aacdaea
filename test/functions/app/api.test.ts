import { describe, expect, test } from 'vitest';
import { simulate } from '../../support/sim/cluster.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

const withTemplate = (TaskTemplate) => serviceSpec('web', { TaskTemplate });
const withContainer = (ContainerSpec) => withTemplate({ ContainerSpec });
const names = (records) => records.map(({ Spec, Description }) => Description?.Hostname ?? Spec.Name).sort();

describe('the edge', () => {
  test('pings tell the CLI that this is a swarm manager', async () => {
    const { docker } = await simulate({ nodes: 0 });
    for (const [method, path] of [
      ['HEAD', '/_ping'],
      ['GET', '/v1.24/_ping'],
    ]) {
      const { status, headers } = await docker.call(method, path);
      expect([status, headers.get('Api-Version'), headers.get('Swarm')]).toEqual([200, '1.52', 'active/manager']);
    }
  });

  test.each([
    ['/v1.23/services', 400],
    ['/v1.9/services', 400],
    ['/v1.24/services', 200],
    ['/v1.100/services', 200],
    ['/services', 200],
    ['/v1.41/containers/x/json', 404],
    ['/services?filters={"colour":["red"]}', 400],
    ['/services?filters=nonsense', 400],
    ['/nodes?filters={"role":["boss"]}', 400],
    ['/tasks?filters={"service":["none"]}', 404],
    ['/tasks?filters={"node":["none"]}', 404],
    ['/tasks/zzzzzzzzzzzzzzzzzzzzzzzzz', 404],
    [`/services/${'a'.repeat(3000)}`, 404],
    ['/services/%00%ff%23', 404],
  ])('GET %.50s gives %i', async (path, status) => {
    const { docker } = await simulate({ nodes: 0 });
    const reply = await docker.call('GET', path);
    expect([reply.status, reply.headers.get('Content-Type')]).toEqual([status, 'application/json']);
  });

  test('info and version describe the cluster, and `self` can always be inspected', async () => {
    const cluster = await simulate({ nodes: 2 });
    const self = async () => cluster.docker.get(`/nodes/${(await cluster.docker.get('/info')).Swarm.NodeID}`);
    expect((await self()).ManagerStatus.Addr).toBe('localhost');
    await cluster.docker.updateNode('n2', { Role: 'manager' });
    expect((await self()).Description.Hostname).toBe('n2');
    expect(await cluster.docker.get('/info')).toMatchObject({
      NCPU: 8,
      Swarm: { LocalNodeState: 'active', ControlAvailable: true, Nodes: 2, Managers: 1 },
    });
    expect(await cluster.docker.get('/version')).toMatchObject({
      Platform: { Name: 'Starling' },
      MinAPIVersion: '1.24',
    });
  });
});

describe('a spec', () => {
  test("is read as Go reads it, and the keys of users' maps keep their case", async () => {
    const { docker } = await simulate({ nodes: 0 });
    const body = {
      name: 'web',
      LABELS: { kEy: null },
      mode: null,
      tasktemplate: { containerspec: { image: 'a', env: null } },
    };
    expect(await docker.ok('POST', '/services/create', `\uFEFF${JSON.stringify(body)}`)).toMatchObject({
      Warnings: null,
    });
    expect((await docker.get('/services/web')).Spec).toEqual({
      Name: 'web',
      Labels: { kEy: '' },
      Mode: { Replicated: { Replicas: 1 } },
      TaskTemplate: { ContainerSpec: { Image: 'a', Isolation: 'default' }, ForceUpdate: 0, Runtime: 'container' },
    });
  });

  test('comes back as it was sent, with defaults only on request', async () => {
    const { docker } = await simulate({ nodes: 0 });
    const spec = serviceSpec('web', {
      Labels: { a: 'b' },
      UpdateConfig: { Delay: 200 * 24 * 3600e9 },
      TaskTemplate: { Resources: { Limits: {} }, ContainerSpec: { Init: false, Env: ['B=2', 'A=1'] } },
    });
    await docker.ok('POST', '/services/create', spec);
    expect((await docker.get('/services/web')).Spec).toMatchObject(spec);
    expect((await docker.get('/services/web')).Spec.TaskTemplate).not.toHaveProperty('RestartPolicy');
    expect((await docker.get('/services/web?insertDefaults=true')).Spec).toMatchObject({
      UpdateConfig: { Parallelism: 0, Monitor: 5e9 },
      RollbackConfig: { Parallelism: 1, Order: 'stop-first' },
      TaskTemplate: { RestartPolicy: { Condition: 'any', Delay: 5e9 }, ContainerSpec: { StopGracePeriod: 10e9 } },
    });
  });

  test('with no name is given one', async () => {
    const { docker } = await simulate({ nodes: 0 });
    expect((await docker.get(`/services/${await docker.create('')}`)).Spec.Name).toMatch(/^[a-z]+_[a-z]+_\d+$/);
  });

  test.each([
    [/ContainerSpec.Privileged is not a field/, withContainer({ Privileged: true, Unheard: false })],
    [/matches no node/, withTemplate({ Placement: { Constraints: ['node.colour==red'] } })],
    [
      /cannot spread over 'node.hostname'/,
      withTemplate({ Placement: { Preferences: [{ Spread: { SpreadDescriptor: 'node.hostname' } }] } }),
    ],
    [/npipe mount is for Windows/, withContainer({ Mounts: [{ Type: 'npipe', Source: 'a', Target: 'b' }] })],
    [/isolation hyperv is for Windows/, withContainer({ Isolation: 'HyperV' })],
    [/CredentialSpec/, withContainer({ Privileges: { CredentialSpec: { File: 'a.json' } } })],
  ])('warns of what has no effect: %s', async (warning, spec) => {
    const { docker } = await simulate({ nodes: 0 });
    expect((await docker.ok('POST', '/services/create', spec)).Warnings).toEqual([expect.stringMatching(warning)]);
  });

  test('with an unknown runtime has its task rejected, by name', async () => {
    const { docker } = await simulate({ nodes: 1 });
    await docker.ok('POST', '/services/create', { Name: 'web', TaskTemplate: { Runtime: 'wasm' } });
    expect((await docker.tasks('web'))[0].Status).toMatchObject({
      State: 'rejected',
      Err: expect.stringContaining('"wasm"'),
    });
  });

  test.each([
    [400, /invalid JSON/, '{"Name":'],
    [400, /nested more than/, `${'['.repeat(100_000)}${']'.repeat(100_000)}`],
    [400, /__proto__/, '{"Labels":{"__proto__":"x"}}'],
    [413, /limit/, JSON.stringify({ Name: 'x'.repeat(3_000_000) })],
    [400, /Mode.Replicated.Replicas/, serviceSpec('web', { replicas: -1 })],
    [400, /up to 200000/, serviceSpec('web', { replicas: 1e9 })],
    [400, /may take up/, withContainer({ Env: ['x'.repeat(200_000)] })],
    [400, /DNS name/, serviceSpec('we.b')],
    [400, /63 characters/, serviceSpec('w'.repeat(64))],
    [400, /ContainerSpec: missing/, { Name: 'web' }],
    [400, /image reference must be provided/, serviceSpec('web', { image: '' })],
    [400, /not a valid repository/, serviceSpec('web', { image: 'Busybox' })],
    [400, /only one service mode/, serviceSpec('web', { Mode: { Global: {}, Replicated: {} } })],
    [400, /Jobs may not/, serviceSpec('web', { Mode: { GlobalJob: {} }, UpdateConfig: {} })],
    [400, /between 0 and 1/, serviceSpec('web', { UpdateConfig: { MaxFailureRatio: 2 } })],
    [400, /order/, serviceSpec('web', { RollbackConfig: { Order: 'random' } })],
    [400, /restart condition/, withTemplate({ RestartPolicy: { Condition: 'always' } })],
    [400, /negative/, withTemplate({ RestartPolicy: { Delay: -1 } })],
    [400, /4MiB/, withTemplate({ Resources: { Limits: { MemoryBytes: 1 } } })],
    [400, /0.001/, withTemplate({ Resources: { Reservations: { NanoCPUs: 1 } } })],
    [
      400,
      /a Kind and a Value/,
      withTemplate({ Resources: { Reservations: { GenericResources: [{ NamedResourceSpec: { Kind: 'gpu' } }] } } }),
    ],
    [400, /no memory-limit/, withTemplate({ Resources: { SwapBytes: 0 } })],
    [400, /1ms/, withContainer({ Healthcheck: { Interval: 5 } })],
    [400, /duplicate mount point/, withContainer({ Mounts: [{ Target: '/a' }, { Target: '/a' }] })],
    [
      400,
      /duplicate published/,
      serviceSpec('web', { EndpointSpec: { Ports: Array(2).fill({ PublishMode: 'host', PublishedPort: 1 }) } }),
    ],
    [500, /expected one operator/, withTemplate({ Placement: { Constraints: ['node.role'] } })],
  ])('is refused with %i, %s', async (status, message, body) => {
    const { docker } = await simulate({ nodes: 0 });
    expect(await docker.call('POST', '/services/create', body)).toMatchObject({
      status,
      body: { message: expect.stringMatching(message) },
    });
    expect(await docker.get('/services')).toEqual([]);
  });
});

describe('writes', () => {
  test('of racing creates with one name, in any case, exactly one wins', async () => {
    const { docker } = await simulate({ nodes: 0 });
    const replies = await Promise.all(
      ['web', 'WEB', 'Web'].map((name) => docker.call('POST', '/services/create', serviceSpec(name))),
    );
    expect(replies.map(({ status }) => status).sort()).toEqual([201, 409, 409]);
  });

  test.each(['/services/web', '/nodes/n1', '/swarm'])('to %s need its current version', async (path) => {
    const { docker } = await simulate({ nodes: 1 });
    await docker.create('web');
    const { Spec, Version } = await docker.get(path);
    const update = (version, Labels) => docker.call('POST', `${path}/update?version=${version}`, { ...Spec, Labels });
    const replies = await Promise.all([update(Version.Index, { by: 'a' }), update(Version.Index, { by: 'b' })]);
    expect(replies.map(({ status }) => status)).toEqual([200, 500]);
    expect(replies[1].body.message).toMatch(/update out of sequence$/);
    expect((await update('', {})).status).toBe(400);
    expect(await docker.get(path)).toMatchObject({
      Spec: { Labels: { by: 'a' } },
      Version: { Index: Version.Index + 1 },
    });
  });

  test('cannot rename a service or change its mode', async () => {
    const { docker } = await simulate({ nodes: 0 });
    await docker.create('web');
    await expect(docker.update('web', (spec) => Object.assign(spec, { Name: 'api' }))).rejects.toThrow(
      /501 .*renaming/,
    );
    await expect(docker.update('web', (spec) => Object.assign(spec, { Mode: { Global: {} } }))).rejects.toThrow(
      /501 .*mode/,
    );
  });

  test.each([
    [{ EncryptionConfig: { AutoLockManagers: true } }, /no managers to lock/],
    [{ CAConfig: { ForceRotate: 1 } }, /no certificates/],
    [{ CAConfig: { NodeCertExpiry: 3600e9 } }, /no certificates/],
    [{ TaskDefaults: { LogDriver: { Name: 'x'.repeat(5000) } } }, /may take up 4096 bytes/],
    [{ Dispatcher: { Heartbeat: 1 } }, /does not support Dispatcher.Heartbeat/],
    [{ Dispatcher: { HeartbeatPeriod: 1 } }, /between 500ms and 1h/],
  ])('to the swarm refuse %j', async (spec, message) => {
    const { docker } = await simulate({ nodes: 0 });
    await expect(docker.ok('POST', '/swarm/update?version=1', spec)).rejects.toThrow(message);
  });
});

describe('finding things', () => {
  test('by ID, name or prefix, and an ambiguous prefix is refused', async () => {
    const cluster = await simulate({ nodes: [{}, { Hostname: 'twin' }, { Hostname: 'twin' }] });
    const service = await cluster.docker.create('web', { replicas: 40 });
    const tasks = (await cluster.docker.tasks('web')).map(({ ID }) => ID);
    const [task] = tasks;
    const node = cluster.node('n1').id;
    for (const [kind, id, name] of [
      ['services', service, 'WEB'],
      ['nodes', node, 'n1'],
      ['tasks', task, `web.1.${task}`],
    ]) {
      for (const reference of [id, name, id.slice(0, 5), id.slice(0, 12), id.slice(0, 24)]) {
        expect((await cluster.docker.get(`/${kind}/${reference}`)).ID).toBe(id);
      }
    }
    const shared = tasks.map((id) => id[0]).find((first, at, all) => all.indexOf(first) !== at);
    await expect(cluster.docker.get(`/tasks/${shared}`)).rejects.toThrow(/400 .*is ambiguous/);
    await expect(cluster.docker.get('/nodes/twin')).rejects.toThrow(/400 .*is ambiguous \(2 matches found\)/);
    await expect(cluster.docker.get(`/services/${service.slice(0, 8)}_`)).rejects.toThrow(/404/);
  });

  test('filters: keys all apply, values are alternatives, and labels must all match', async () => {
    const cluster = await simulate({ nodes: 2 });
    const { docker } = cluster;
    const web = await docker.create('web', { replicas: 2, Labels: { tier: 'front', team: 'a=b' } });
    await docker.create('worker', { Labels: { tier: 'back' }, Mode: { Global: {} } });
    await docker.updateNode('n2', { Role: 'manager', Labels: { zone: 'b' } });

    expect(names(await docker.get('/services', { name: ['we', 'wo'] }))).toEqual(['web', 'worker']);
    expect(names(await docker.get('/services', { name: ['w'], mode: ['global'] }))).toEqual(['worker']);
    expect(names(await docker.get('/services', { label: ['tier', 'team=a=b'] }))).toEqual(['web']);
    expect(names(await docker.get('/services', { label: ['toString'] }))).toEqual([]);
    expect(names(await docker.get(`/services?filters={"id":{"${web.slice(0, 6)}":true}}`))).toEqual(['web']);
    expect(names(await docker.get('/nodes', { role: ['manager'] }))).toEqual(['n2']);
    expect(names(await docker.get('/nodes', { 'node.label': ['zone=b'] }))).toEqual(['n2']);
    expect(names(await docker.get('/nodes', { label: ['zone=b'] }))).toEqual([]);
    expect(await docker.get('/tasks', { node: ['n1'] })).toHaveLength(2);
    expect(await docker.get('/tasks', { node: ['n1'], service: ['web'] })).toHaveLength(1);
    expect(await docker.get('/tasks', { label: ['tier=back'] })).toHaveLength(2);
    expect(await docker.get('/tasks', { name: ['web.2'] })).toMatchObject([{ Slot: 2 }]);
    expect(await docker.get('/tasks', { 'desired-state': ['shutdown'] })).toEqual([]);
  });
});

test("a removed service's tasks are listed only until they stop, however late they are deleted", async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web', { Labels: { stack: 'a' } });
  await cluster.exit((await cluster.docker.tasks('web'))[0], 1);
  await cluster.advance(6);
  const states = async () => (await cluster.docker.get('/tasks', { label: ['stack=a'] })).map((t) => t.Status.State);
  expect((await states()).sort()).toEqual(['failed', 'running']);
  cluster.dropsChanges = true;
  await cluster.docker.ok('DELETE', '/services/web');
  expect(await states()).toEqual(['running']);
  cluster.dropsChanges = false;
  await cluster.advance(130);
  expect(await states()).toEqual([]);
});

test('half a surrogate pair, from a node or in a spec, is read as Go reads it and stops no scheduling', async () => {
  const GenericResources = [{ DiscreteResourceSpec: { Kind: 'gpu\ud800😀', Value: 1 } }];
  const cluster = await simulate({ nodes: [{ Resources: { GenericResources } }] });
  await cluster.docker.create('web', { TaskTemplate: { Resources: { Reservations: { GenericResources } } } });
  const [task] = await cluster.docker.running('web');
  expect(task.GenericResources[0].DiscreteResourceSpec.Kind).toBe('gpu\ufffd😀');
});

test("a manager's address has a port wherever Swarm's has, and an engine's routes say where to go", async () => {
  const cluster = await simulate({ nodes: 0 });
  await cluster.addNode({}, 'Manager');
  expect(await cluster.docker.get('/info')).toMatchObject({
    MemoryLimit: true,
    Swarm: { NodeAddr: '192.0.2.1', RemoteManagers: [{ Addr: '192.0.2.1:2377' }] },
  });
  expect((await cluster.docker.call('GET', '/v1.41/images/json')).body.message).toContain("a node's own engine");
});

test('a service may publish 1,000 ports, and what is too large to store is a 400', async () => {
  const { docker } = await simulate({ nodes: 0 });
  const publishing = (length, Name = '') => {
    const Ports = Array.from({ length }, (_, at) => ({ Name, TargetPort: at + 1 }));
    return serviceSpec('web', { EndpointSpec: { Ports } });
  };
  const refused = await docker.call('POST', '/services/create', publishing(1001));
  expect([refused.status, refused.body.message]).toEqual([400, expect.stringContaining('up to 1000 ports')]);

  // The record holds the spec, the previous one and the ports as they were allocated.
  const largest = publishing(1000, 'n'.repeat(100));
  await docker.ok('POST', '/services/create', largest);
  const update = await docker.call('POST', '/services/web/update?version=1', largest);
  expect([update.status, update.body.message]).toEqual([400, expect.stringContaining('cannot be stored')]);
  expect((await docker.get('/services/web')).Version.Index).toBe(1);
});
