import { describe, expect, test } from 'vitest';
import { newKeys } from '../../../cli/backup/archive.ts';
import { restoreSnapshot, takeSnapshot } from '../../../cli/backup/transfer.ts';
import { type ImportOptions, importSwarm } from '../../../cli/import/import.ts';
import { reportText } from '../../../cli/import/report-text.ts';
import { valuesIn } from '../../../cli/import/secret-reader.ts';
import { type Snapshot, SwarmNode, SwarmService, SwarmTask } from '../../../cli/swarm/snapshot.ts';
import { Diagnosis } from '../../../core/protocol/diagnosis.ts';
import { MAX_HOMES } from '../../../core/protocol/imports.ts';
import { STACK_LABEL } from '../../../core/protocol/stack-label.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { writeBack } from '../../support/sim/docker.ts';
import { seededRandom } from '../../support/sim/random.ts';

const id = (name: string) => `${name}x`.padEnd(25, '0');
const meta = (name: string) => ({ ID: id(name), Version: { Index: 1 } });
const VOLUME = { Mounts: [{ Type: 'volume', Source: 'data', Target: '/data' }] };
const USES_KEY = { Secrets: [{ SecretID: id('key'), SecretName: 'key', File: { Name: 'key' } }] };

const host = (Hostname: string, spec = {}, State = 'ready', name = Hostname) =>
  SwarmNode.parse({
    ...meta(name),
    Spec: { Role: 'worker', Availability: 'active', ...spec },
    Description: { Hostname },
    Status: { State, Addr: '198.51.100.1' },
  });

function service(Name: string, { container = {}, template = {}, ...spec }: Record<string, object> = {}) {
  const TaskTemplate = { ContainerSpec: { Image: 'app:1', ...container }, ...template };
  return SwarmService.parse({
    ...meta(Name),
    Spec: { Name, TaskTemplate, Mode: { Replicated: { Replicas: 1 } }, ...spec },
  });
}

const task = (name: string, Slot: number | undefined, on: string, State = 'running', day = 2) =>
  SwarmTask.parse({
    ...{ ID: `${name}.${Slot}`, CreatedAt: `2026-01-0${day}T00:00:00Z`, ServiceID: id(name), Slot, NodeID: id(on) },
    DesiredState: State === 'running' ? State : 'shutdown',
    Status: { State, ContainerStatus: { ContainerID: 'c' } },
  });

const overlay = (Name: string, Subnet: string) => ({
  Id: id(Name),
  Name,
  Scope: 'swarm',
  Driver: 'overlay',
  IPAM: { Config: [{ Subnet }] },
});

const swarm = (fields: Partial<Snapshot>): Snapshot => ({
  ...{ id: 'swarm', managerId: id('a'), nodes: [host('a'), host('b')], services: [], tasks: [], networks: [] },
  ...{ secrets: [], configs: [], addressPool: { ranges: ['10.0.0.0/8'], subnetSize: 24 } },
  ...fields,
});

/** `writes` is how many get through before the import is cut short. */
function bring(
  cluster: SimCluster,
  snapshot: Snapshot,
  { writes = Infinity, ...options }: Partial<ImportOptions> & { writes?: number } = {},
) {
  return importSwarm(
    snapshot,
    { stacks: [], dryRun: false, keepSubnets: false, useExisting: false, ...options },
    {
      async call({ path, body }, reply) {
        if (path.endsWith('create') && writes-- === 0) throw new Error('killed');
        return reply.parse(await cluster.docker.ok('POST', path, body));
      },
      readSecrets: async (secrets) => new Map(secrets.map(({ ID }) => [ID, Buffer.from('value')])),
      signal: new AbortController().signal,
    },
  );
}

async function imported(fields: Partial<Snapshot>, nodes = 1) {
  const cluster = await simulate({ nodes });
  const report = await bring(cluster, swarm(fields));
  expect(report.Steps.filter(({ Action }) => Action !== 'create')).toEqual([]);
  await cluster.advance(10);
  return cluster;
}

async function join(cluster: SimCluster, ...names: string[]) {
  for (const Hostname of names) await cluster.addNode({ Hostname });
  await cluster.advance(10);
}

const places = (cluster: SimCluster, name: string) =>
  cluster
    .running(name)
    .map(({ task }) => `${task.slot ?? ''}@${cluster.node(task.nodeId).hostname}`.replace(/^\w{25}|^0/, ''))
    .sort();
const why = async ({ docker }: SimCluster, name: string) =>
  Diagnosis.parse(await docker.get(`/starling/diagnosis/services/${name}`)).Problems;
const actions = ({ Steps }: Awaited<ReturnType<typeof bring>>) =>
  Steps.filter(({ Kind }) => Kind !== 'host').map(({ Name, Action }) => `${Action} ${Name}`);

describe('a service with data', () => {
  const db = {
    services: [service('db', { container: VOLUME })],
    tasks: [task('db', 1, 'a', 'failed', 1), task('db', 1, 'b')],
  };

  test('waits for its host, through an update and a rollback, and stays there when that is drained', async () => {
    const cluster = await imported(db);
    expect(await why(cluster, 'db')).toMatchObject([
      { Cause: 'The task is waiting for the host that holds its data, b, to join.' },
    ]);
    await cluster.docker.setImage('db', 'app:2');
    await cluster.advance(10);
    await cluster.docker.rollBack('db');
    await join(cluster, 'a');
    expect(places(cluster, 'db')).toEqual([]);
    await join(cluster, 'b');
    expect(places(cluster, 'db')).toEqual(['1@b']);
    await cluster.docker.updateNode('b', { Availability: 'drain' });
    await cluster.advance(30);
    expect(places(cluster, 'db')).toEqual([]);
    await cluster.docker.updateNode('b', { Availability: 'active' });
    await cluster.advance(30);
    expect(places(cluster, 'db')).toEqual(['1@b']);
  });

  test('still waits for its host after a restore, and the host still gets its labels', async () => {
    const cluster = await imported({ ...db, nodes: [host('a'), host('b', { Labels: { disk: 'ssd' } })] });
    const post = async (path, body, reply) => reply.parse(await cluster.docker.ok('POST', path, body));
    const keys = newKeys('correct horse', seededRandom(1));
    const { clock } = cluster;
    const after = (ms, done) => {
      void clock.advance(ms).then(done);
      return () => {};
    };
    const backup = await takeSnapshot(post, keys, { now: () => clock.now(), after });
    await cluster.replaceServer();
    await restoreSnapshot(post, backup, keys);
    await join(cluster, 'a');
    expect(places(cluster, 'db')).toEqual([]);
    await join(cluster, 'b');
    expect(places(cluster, 'db')).toEqual(['1@b']);
    expect((await cluster.docker.get('/nodes/b')).Spec.Labels).toEqual({ disk: 'ssd' });
  });

  test('keeps the numbers and hosts of its slots, and a slot that is added later is free', async () => {
    const services = [service('db', { container: VOLUME, Mode: { Replicated: { Replicas: 2 } } })];
    const cluster = await imported({ services, tasks: [task('db', 2, 'b'), task('db', 40, 'a')] });
    await join(cluster, 'b', 'a');
    expect(places(cluster, 'db')).toEqual(['2@b', '40@a']);
    await cluster.docker.scale('db', 3);
    await cluster.advance(10);
    expect(places(cluster, 'db')).toEqual(['1@n1', '2@b', '40@a']);
  });

  test('that was scaled to 0 waits until it is told its host', async () => {
    const cluster = await imported({
      services: [service('db', { container: VOLUME, Mode: { Replicated: { Replicas: 0 } } })],
    });
    await cluster.docker.scale('db', 1);
    await join(cluster, 'a');
    expect((await why(cluster, 'db'))[0]?.Cause).toContain('which is not known');
    expect((await cluster.docker.call('POST', '/starling/pins/db', { Host: 'typo' })).status).toBe(404);
    await cluster.docker.ok('POST', '/starling/pins/db', { Host: 'b' });
    await cluster.advance(10);
    expect(places(cluster, 'db')).toEqual([]);
    await join(cluster, 'b');
    expect(places(cluster, 'db')).toEqual(['1@b']);
  });

  test('starts anywhere once its pins are removed, and no import puts them back', async () => {
    const cluster = await imported(db);
    await cluster.docker.ok('DELETE', '/starling/pins/db');
    await bring(cluster, swarm(db));
    await cluster.advance(10);
    expect(places(cluster, 'db')).toEqual(['1@n1']);
    expect(await cluster.docker.get('/starling/pins')).toEqual([]);
  });

  test('does not follow Swarm to another host, and the next import says so', async () => {
    const cluster = await imported(db);
    const report = await bring(cluster, swarm({ ...db, tasks: [task('db', 1, 'a')] }));
    expect(reportText(report)).toContain('Swarm last ran it on a, but it is pinned to b');
    await join(cluster, 'a');
    expect(places(cluster, 'db')).toEqual([]);
  });

  test('that is global runs only where it ran', async () => {
    const services = [service('log', { container: VOLUME, Mode: { Global: {} } })];
    const cluster = await imported({ services, tasks: [task('log', undefined, 'a'), task('log', undefined, 'b')] });
    expect(await why(cluster, 'log')).toMatchObject([{ Severity: 'error', Cause: expect.stringContaining('a, b') }]);
    await join(cluster, 'a');
    expect(places(cluster, 'log')).toEqual(['@a']);
    expect(await why(cluster, 'log')).toMatchObject([
      { Severity: 'notice', Cause: expect.stringContaining('not joined: b') },
    ]);
  });

  test.each([{ Replicated: { Replicas: 1 } }, { Global: {} }])(
    'waits while its host is in a swarm: %j',
    async (Mode) => {
      const cluster = await imported({ ...db, services: [service('db', { container: VOLUME, Mode })] });
      const { engine } = await cluster.addNode({ Hostname: 'b', InSwarm: true });
      await cluster.advance(40);
      expect(cluster.running()).toEqual([]);
      engine.description.InSwarm = undefined;
      await cluster.advance(40);
      expect(cluster.spread('db')).toEqual([0, 1]);
    },
  );

  test.each([{ Replicated: { Replicas: MAX_HOMES } }, { Global: {} }])(
    "with the most pins and a large spec fits the table's limits: %j",
    async (Mode) => {
      const names = Array.from({ length: MAX_HOMES }, (_, at) => `h${at}`);
      const nodes = names.map((name) => host(name.padEnd(64, '-'), {}, 'ready', name));
      const container = { ...VOLUME, Env: [`BULK=${'x'.repeat(120_000)}`] };
      const tasks = names.map((name, at) => task('db', 'Global' in Mode ? undefined : at + 1, name));
      const cluster = await imported({ nodes, tasks, services: [service('db', { container, Mode })] }, 0);
      await cluster.docker.setImage('db', 'app:2');
      await join(cluster, 'h7'.padEnd(64, '-'));
      expect(cluster.running()).toHaveLength(1);
    },
  );

  test('never starts on another machine that has the name of its host', async () => {
    const cluster = await simulate({ nodes: 0 });
    await join(cluster, 'b');
    const { Steps } = await bring(cluster, swarm(db));
    await cluster.advance(10);
    expect(Steps).toContainEqual(expect.objectContaining({ Name: 'b', Action: 'refuse' }));
    expect(places(cluster, 'db')).toEqual([]);
  });

  test('starts on a host that had moved before the import', async () => {
    const cluster = await simulate({ nodes: 0 });
    await join(cluster, 'b');
    await bring(cluster, swarm({ ...db, nodes: [host('b', {}, 'down')] }));
    await cluster.advance(10);
    expect(places(cluster, 'db')).toEqual(['1@b']);
  });
});

describe('a service with a shared volume', () => {
  const NFS = { Name: 'local', Options: { type: 'nfs', o: 'addr=198.51.100.9', device: ':/db' } };
  const share = (DriverConfig: object, ReadOnly = false) => ({
    ...{ Type: 'volume', Source: 'share', Target: '/share', ReadOnly },
    VolumeOptions: { DriverConfig },
  });
  const db = (Mounts: object[], spec = {}) => ({
    services: [service('db', { container: { Mounts }, ...spec })],
    tasks: [task('db', 1, 'b')],
  });

  test.each([{ Replicated: { Replicas: 1 } }, { Global: {} }])('is held until that is lifted: %j', async (Mode) => {
    const cluster = await imported(db([share(NFS)], { Mode }));
    await cluster.docker.setImage('db', 'app:2');
    await join(cluster, 'b');
    expect((await cluster.docker.call('DELETE', '/starling/pins/db')).status).toBe(400);
    await cluster.advance(10);
    expect(cluster.running()).toEqual([]);
    expect((await why(cluster, 'db'))[0]?.Fix).toContain('starling pin lift db');
    await cluster.docker.ok('DELETE', '/starling/pins/db/hold');
    await cluster.advance(10);
    expect(cluster.running()).toHaveLength('Global' in Mode ? 2 : 1);
  });

  test("is held for a plugin's volume, and not for one that it only reads", async () => {
    const dryRun = async (mount: object) =>
      reportText(await bring(await simulate(), swarm(db([mount])), { dryRun: true }));
    expect(await dryRun(share({ Name: 'rexray/ebs' }))).toContain('service db: it is held');
    expect(await dryRun(share(NFS, true))).not.toContain('held');
  });

  test.each(['db', 'db/hold'])('and a local one is still kept back after DELETE %s', async (path) => {
    const cluster = await imported(db([share(NFS), ...VOLUME.Mounts]));
    await cluster.docker.ok('DELETE', `/starling/pins/${path}`);
    await cluster.advance(10);
    expect(cluster.running()).toEqual([]);
  });
});

describe('what has finished', () => {
  test('a job does not run again until it is asked to', async () => {
    const services = [
      service('migrate', { Mode: { ReplicatedJob: {} } }),
      service('tidy', { Mode: { GlobalJob: {} } }),
    ];
    const cluster = await imported({ services, tasks: [task('migrate', 0, 'a', 'complete')] });
    await join(cluster, 'a');
    expect(cluster.running()).toEqual([]);
    await cluster.docker.ok('POST', '/starling/services/migrate/runs');
    await cluster.advance(10);
    expect(cluster.running()).toHaveLength(1);
  });

  test.each([
    ['replicated', { Replicated: { Replicas: 1 } }, 1],
    ['global', { Global: {} }, undefined],
  ])('a %s task that is not restarted runs again only for an update', async (_, Mode, slot) => {
    const services = [service('seed', { Mode, template: { RestartPolicy: { Condition: 'none' } } })];
    const cluster = await imported({ services, tasks: [task('seed', slot, 'a', 'complete')] }, 0);
    await writeBack(cluster.docker, '/services/seed');
    await join(cluster, 'a');
    expect(cluster.running()).toEqual([]);
    await cluster.docker.setImage('seed', 'app:2');
    await cluster.advance(10);
    expect(cluster.running()).toHaveLength(1);
  });
});

describe('a host', () => {
  const nodes = [host('a', { Role: 'manager', Availability: 'pause', Labels: { disk: 'ssd' } }), host('b')];

  test.each([
    ['a', 'Manager', 'manager'],
    ['a', 'Worker', 'worker'],
    ['b', 'Manager', 'worker'],
  ] as const)('%s with the %s token joins as a %s', async (Hostname, token, Role) => {
    const cluster = await imported({ nodes });
    await cluster.addNode({ Hostname }, token);
    expect((await cluster.docker.get(`/nodes/${Hostname}`)).Spec).toEqual({
      ...nodes.find((node) => node.ID === id(Hostname))?.Spec,
      Role,
    });
  });

  test('answers to its old ID, and a second of its name gets nothing', async () => {
    const constrained = (name: string, rule: string) =>
      service(name, { Mode: { Global: {} }, template: { Placement: { Constraints: [rule] } } });
    const services = [constrained('on', `node.id==${id('b')}`), constrained('off', `node.id!=${id('b')}`)];
    const cluster = await imported({ services });
    await join(cluster, 'b', 'b');
    expect([cluster.spread('on'), cluster.spread('off')]).toEqual([
      [0, 1, 0],
      [1, 0, 1],
    ]);
  });

  test('is told the policy that its services need', async () => {
    const template = { Placement: { Constraints: ['node.labels.disk==ssd'] } };
    const services = [
      service('vpn', { container: { CapabilityAdd: ['CAP_NET_ADMIN', 'CAP_CHOWN'] }, template }),
      service('web'),
    ];
    const { Policies } = await bring(await simulate(), swarm({ nodes, services }), { dryRun: true });
    expect(Policies).toEqual([{ Host: 'a', Services: ['vpn'], Settings: { allow_caps: ['DEFAULT', 'NET_ADMIN'] } }]);
  });
});

describe('an import', () => {
  const shop = swarm({
    networks: [overlay('back', '10.0.1.0/24')],
    secrets: [{ ...meta('key'), Spec: { Name: 'key' } }],
    configs: [{ ...meta('conf'), Spec: { Name: 'conf', Data: 'eA==' } }],
    services: [
      service('web', {
        Labels: { [STACK_LABEL]: 'shop' },
        container: USES_KEY,
        template: { Networks: [{ Target: id('back') }] },
      }),
      service('other', { container: { Image: 'registry.example/other:1' } }),
    ],
  });

  test('writes nothing in a dry run, and reports what a real one does', async () => {
    const cluster = await simulate({ nodes: 0 });
    const before = cluster.storedKeys();
    const report = await bring(cluster, shop, { dryRun: true });
    expect(cluster.storedKeys()).toEqual(before);
    expect(report.Logins).toEqual(['other']);
    expect(await bring(cluster, shop)).toEqual({ ...report, DryRun: false });
  });

  test.each([0, 1, 2, 3, 4, 5, 6])('that is killed after %i writes is finished by the next', async (writes) => {
    const cluster = await simulate({ nodes: 0 });
    await expect(bring(cluster, shop, { writes })).rejects.toThrow('killed');
    const { Steps } = await bring(cluster, shop, { writes: 7 - writes });
    expect(Steps.map(({ Action }) => Action)).toEqual([
      ...Array(writes).fill('keep'),
      ...Array(7 - writes).fill('create'),
    ]);
  });

  test("leaves a user's later change alone", async () => {
    const cluster = await imported(shop);
    await cluster.docker.setImage('web', 'app:2');
    const before = await cluster.docker.get('/services');
    await bring(cluster, shop, { writes: 0 });
    expect(await cluster.docker.get('/services')).toEqual(before);
  });

  test('of one stack brings what that uses', async () => {
    const cluster = await simulate();
    expect(actions(await bring(cluster, shop, { stacks: ['shop'] }))).toEqual([
      'create back',
      'create key',
      'create web',
    ]);
    await expect(bring(cluster, shop, { stacks: ['shpo'] })).rejects.toThrow('The Swarm has no stack shpo');
  });

  test('overwrites nothing, and gives a service a secret that it did not make only if told to', async () => {
    const cluster = await simulate();
    await cluster.docker.ok('POST', '/secrets/create', { Name: 'key', Data: 'bWluZQ==' });
    await cluster.docker.create('other');
    expect(actions(await bring(cluster, shop)).slice(2)).toEqual(['leave key', 'refuse other', 'refuse web']);
    expect(actions(await bring(cluster, shop, { useExisting: true })).slice(2)).toEqual([
      'leave key',
      'refuse other',
      'create web',
    ]);
  });

  test('refuses a templated secret and its services, until the user has made it', async () => {
    const cluster = await simulate();
    const snapshot = { ...shop, secrets: [{ ...meta('key'), Spec: { Name: 'key', Templating: { Name: 'golang' } } }] };
    expect(actions(await bring(cluster, snapshot)).slice(2)).toEqual(['refuse key', 'create other', 'refuse web']);
    await cluster.docker.ok('POST', '/secrets/create', { Name: 'key', Data: 'bWluZQ==' });
    expect(actions(await bring(cluster, snapshot)).at(-1)).toBe('create web');
  });

  test("refuses in the server's words", async () => {
    const cluster = await simulate();
    const EndpointSpec = { Ports: [{ TargetPort: 80, PublishedPort: 80 }] };
    await cluster.docker.create('mine', { EndpointSpec });
    const networks = [{ ...overlay('lan', '172.30.0.0/24'), Driver: 'macvlan' }];
    const text = reportText(
      await bring(cluster, swarm({ networks, services: [service('web', { EndpointSpec })] }), { dryRun: true }),
    );
    expect(text).toMatch(/network lan: .*not 'macvlan'/);
    expect(text).toMatch(/service web: port '80' is already in use/);
  });

  test("keeps a chosen subnet, and draws others clear of Swarm's and of the bridges", async () => {
    const bridge = { ...overlay('gwbridge', '10.192.32.0/20'), Scope: 'local' };
    const cluster = await imported({
      networks: [overlay('chosen', '172.30.0.0/16'), overlay('drawn', '10.192.0.0/24'), bridge],
    });
    const subnetOf = async (name: string) => (await cluster.docker.get(`/networks/${name}`)).IPAM.Config[0]?.Subnet;
    expect([await subnetOf('chosen'), await subnetOf('drawn')]).toEqual(['172.30.0.0/16', '10.192.64.0/19']);
  });
});

test('a secret that is cut short is an error, which does not quote it', () => {
  const frame = (text: string) => Buffer.concat([Buffer.from([1, 0, 0, 0, 0, 0, 0, text.length]), Buffer.from(text)]);
  expect([...valuesIn(frame('2\n1\n3\nabc'), ['a', 'b']).values()].map(String)).toEqual(['1\n', 'abc']);
  expect(() => valuesIn(frame('9\nhunter2'), ['a'])).toThrow(/^The secrets did not arrive whole\.(?!.*hunter2)/);
});
