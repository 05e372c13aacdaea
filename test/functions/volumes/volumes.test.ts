import { describe, expect, test, vi } from 'vitest';
import { Latch } from '../../../agent/runtime/waiting.ts';
import { sleep } from '../../../core/util/clock.ts';
import { ledgerKey } from '../../../functions/nodes/records.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeStorage } from '../../support/sim/storage.ts';

/** A cluster whose nodes all run one plugin. `plugin` is its options, or a function from a node's index to them. */
async function withStorage(plugin = {}, options = {}) {
  const cluster = await simulate(options);
  const storage = new FakeStorage();
  for (const [at, node] of cluster.nodes.entries()) {
    await node.addCsiPlugin(storage, typeof plugin === 'function' ? plugin(at) : plugin);
  }
  return { cluster, storage, docker: cluster.docker };
}

const volumeRequest = (Name, { Scope = 'single', Sharing = 'none', ...spec } = {}) => ({
  Name,
  Driver: 'disks',
  ClusterVolumeSpec: { AccessMode: { Scope, Sharing, MountVolume: {} }, ...spec },
});

async function createVolume(cluster, ...request) {
  await cluster.docker.ok('POST', '/volumes/create', volumeRequest(...request));
  await cluster.advance(0);
}

/** Each mount is `SOURCE` or `SOURCE:ro`. */
async function createUser(cluster, name, mounts, { Placement, ...fields } = {}) {
  const Mounts = mounts.map((mount, at) => ({
    Type: 'cluster',
    Source: mount.replace(/:ro$/, ''),
    Target: `/mnt/${at}`,
    ReadOnly: mount.endsWith(':ro'),
  }));
  const TaskTemplate = { ContainerSpec: { Mounts }, RestartPolicy: { Delay: 0 }, Placement };
  await cluster.docker.create(name, { TaskTemplate, ...fields });
  await cluster.advance(1);
}

const on = (hostname) => ({ Placement: { Constraints: [`node.hostname==${hostname}`] } });
const hostOf = (cluster, service) => cluster.running(service).map(({ task }) => cluster.node(task.nodeId).hostname);
const waiting = async ({ docker }, service) =>
  (await docker.tasks(service, { 'desired-state': ['ready', 'running'] })).flatMap(({ Status }) => Status.Err ?? []);

async function setAvailability(cluster, name, Availability) {
  const { ID, Version, Spec } = (await cluster.docker.get(`/volumes/${name}`)).ClusterVolume;
  await cluster.docker.ok('PUT', `/volumes/${ID}?version=${Version.Index}`, { Spec: { ...Spec, Availability } });
  await cluster.advance(1);
}

/** Lets time pass, and fails if two containers ever run at once. */
const watchForOverlap = (cluster, seconds) =>
  cluster.watch(seconds, () => expect(cluster.running().length).toBeLessThan(2));

describe('the life of a volume', () => {
  test('is created, attached, mounted, let go of and deleted in order, and leaves no record', async () => {
    const { cluster, storage, docker } = await withStorage({}, { nodes: 1 });
    await createVolume(cluster, 'data', { CapacityRange: { RequiredBytes: 1024 } });
    await createUser(cluster, 'db', ['data']);
    const { ClusterVolume } = await docker.get('/volumes/data');
    expect(ClusterVolume).toMatchObject({
      Info: { VolumeID: 'vol-data', CapacityBytes: 1024 },
      PublishStatus: [{ NodeID: cluster.node('n1').id, State: 'published' }],
    });
    expect(await docker.running('db')).toMatchObject([
      { Volumes: [{ ID: ClusterVolume.ID, Source: 'data', Target: '/mnt/0' }] },
    ]);
    await expect(docker.ok('DELETE', '/volumes/data')).rejects.toThrow(/400 .*volume is still in use by db/);

    cluster.defineImage('app:1', { stopMs: 2000 });
    await docker.ok('DELETE', '/services/db');
    await docker.ok('DELETE', '/volumes/data');
    await expect(createVolume(cluster, 'data')).rejects.toThrow(/409/);
    await cluster.advance(5);
    expect(
      storage
        .history()
        .map((call) => call.split(' ')[0])
        .join(' '),
    ).toBe('create attach stage publish unpublish unstage detach delete');
    expect((await docker.get('/volumes')).Volumes).toEqual([]);
    expect(cluster.storedKeys().filter((key) => key.includes('volume'))).toEqual([]);
  });

  test('says that it waits for its plugin, and goes on when a node has it', async () => {
    const cluster = await simulate({ nodes: 1 });
    await createVolume(cluster, 'data');
    await createUser(cluster, 'db', ['data']);
    const reason = 'waiting for a live node that runs plugin disks';
    expect((await cluster.docker.get('/volumes/data')).Status.Error).toBe(reason);
    expect(await waiting(cluster, 'db')).toEqual([
      `no suitable node (cannot fulfill requested CSI volume mounts on 1 node); volume data: ${reason}`,
    ]);
    await cluster.node('n1').addCsiPlugin(new FakeStorage());
    await cluster.advance(1);
    expect(hostOf(cluster, 'db')).toEqual(['n1']);
  });

  test.each(['create', 'attach', 'stage'])(
    'shows a failing %s on itself and on the task, backs off, and recovers',
    async (method) => {
      const { cluster, storage, docker } = await withStorage();
      const heal = storage.fail(method, 'quota exceeded');
      await createVolume(cluster, 'data');
      await createUser(cluster, 'db', ['data']);
      await cluster.advance(20);
      expect((await docker.get('/volumes/data')).Status.Error).toContain('quota exceeded');
      expect(await waiting(cluster, 'db')).toEqual([expect.stringContaining('quota exceeded')]);
      expect(storage.calls.filter((call) => call.method === method).length).toBeLessThan(10);
      heal();
      await cluster.advance(30);
      expect(cluster.running('db')).toHaveLength(1);
      expect((await docker.get('/volumes/data')).Status).toBeUndefined();
    },
  );

  test.each([
    ['was refused', { refused: true }],
    ['took effect with no answer', { afterEffect: true }],
  ])('is removed with nothing left behind when its create %s', async (_, fault) => {
    const { cluster, storage, docker } = await withStorage();
    storage.fail('create', 'no', { ...fault, times: 4 });
    await createVolume(cluster, 'data');
    await docker.ok('DELETE', '/volumes/data');
    await cluster.advance(10);
    expect([(await docker.get('/volumes')).Volumes, storage.volumes.size]).toEqual([[], 0]);
  });

  test('removed by force, stays with its container until that stops, and is not deleted', async () => {
    const { cluster, storage, docker } = await withStorage({ attaches: false }, { nodes: 1 });
    await createVolume(cluster, 'data');
    await createUser(cluster, 'db', ['data']);
    await docker.ok('DELETE', '/volumes/data?force=1');
    await expect(docker.ok('DELETE', '/volumes/data')).rejects.toThrow('404');
    await docker.ok('DELETE', '/volumes/data?force=1');
    await cluster.advance(5);
    expect([(await docker.get('/volumes')).Volumes, cluster.running().length]).toEqual([[], 1]);
    await docker.ok('DELETE', '/services/db');
    await cluster.advance(5);
    expect(storage.history().slice(-2)).toEqual(['unpublish n1', 'unstage n1']);
    expect(cluster.storedKeys().filter((key) => key.includes('volume'))).toEqual([]);
  });

  test('gives the plugin its secrets, which reach no table or disk and cannot be removed meanwhile', async () => {
    const { cluster, storage, docker } = await withStorage({}, { nodes: 1 });
    await docker.ok('POST', '/secrets/create', { Name: 'login', Data: btoa('hunter2') });
    await createVolume(cluster, 'data', { Secrets: [{ Key: 'password', Secret: 'login' }] });
    await createUser(cluster, 'db', ['data']);
    expect(storage.calls.map(({ request }) => request.secrets)).toEqual(Array(4).fill({ password: 'hunter2' }));
    const tables = Object.values(cluster.storage).map((table) => [...table.range(Buffer.of(0), Buffer.of(255))]);
    expect(JSON.stringify([tables, [...cluster.node('n1').disk.documents]])).not.toContain('hunter2');
    await expect(docker.ok('DELETE', '/secrets/login')).rejects.toThrow(/400 .*following volumes: data/);
  });

  test.each([
    [/give --driver and --type mount/, { Name: 'data' }],
    [/needs a name/, volumeRequest('../data')],
    [/name of a CSI plugin/, { ...volumeRequest('data'), Driver: 'local' }],
    [/exactly one of/, volumeRequest('data', { AccessMode: {} })],
    [/Sharing/, volumeRequest('data', { Sharing: 'some' })],
    [/less than RequiredBytes/, volumeRequest('data', { CapacityRange: { RequiredBytes: 2, LimitBytes: 1 } })],
    [/secret nope not found/, volumeRequest('data', { Secrets: [{ Key: 'a', Secret: 'nope' }] })],
  ])('is refused with %s', async (message, request) => {
    const { docker } = await simulate({ nodes: 0 });
    await expect(docker.ok('POST', '/volumes/create', request)).rejects.toThrow(message);
  });

  test('can have only its availability changed', async () => {
    const { cluster, docker } = await withStorage();
    await createVolume(cluster, 'data');
    await expect(docker.ok('PUT', '/volumes/data?version=1', { Spec: { Group: 'new' } })).rejects.toThrow(
      /only Availability/,
    );
  });
});

test("a plugin's error shows in its node's message until it is mended", async () => {
  const { cluster, storage, docker } = await withStorage({}, { nodes: 1 });
  const heal = storage.fail('probe', 'no credentials');
  await cluster.advance(10);
  expect((await docker.get('/nodes/n1')).Status.Message).toMatch(/^CSI plugin disks: .*no credentials/);
  heal();
  await cluster.advance(10);
  expect((await docker.get('/nodes/n1')).Status.Message).toBeUndefined();
});

describe('scheduling', () => {
  test('draining a volume stops a global task on a paused node, which gets a new one when both are active', async () => {
    const { cluster, docker } = await withStorage({}, { nodes: 1 });
    await createVolume(cluster, 'data');
    await createUser(cluster, 'db', ['data'], { Mode: { Global: {} } });
    await docker.updateNode('n1', { Availability: 'pause' });
    await setAvailability(cluster, 'data', 'drain');
    expect(hostOf(cluster, 'db')).toEqual([]);
    await setAvailability(cluster, 'data', 'active');
    await docker.updateNode('n1', { Availability: 'active' });
    await cluster.advance(1);
    expect(hostOf(cluster, 'db')).toEqual(['n1']);
  });

  test.each([
    ['single', 'none', 'data', [1]],
    ['multi', 'none', 'data', [1]],
    ['single', 'all', 'data', [3]],
    ['multi', 'all', 'data', [1, 1, 1]],
    ['multi', 'readonly', 'data', []],
    ['multi', 'readonly', 'data:ro', [1, 1, 1]],
    ['multi', 'onewriter', 'data', [1]],
    ['single', 'onewriter', 'data:ro', [3]],
  ])(
    'scope %s and sharing %s run three tasks that mount %s as %j, under racing functions',
    async (Scope, Sharing, mount, spread) => {
      const { cluster } = await withStorage({}, { rivals: 2 });
      await createVolume(cluster, 'data', { Scope, Sharing });
      await Promise.all(['a', 'b', 'c'].map((name) => createUser(cluster, name, [mount])));
      await cluster.advance(3);
      expect(cluster.spread().filter(Boolean)).toEqual(spread);
    },
  );

  test("with one writer, the readers' nodes have the volume read-only", async () => {
    const { cluster, storage } = await withStorage();
    await createVolume(cluster, 'data', { Scope: 'multi', Sharing: 'onewriter' });
    await createUser(cluster, 'writer', ['data'], on('n1'));
    await createUser(cluster, 'reader', ['data:ro'], { Mode: { Global: {} } });
    expect(cluster.spread()).toEqual([2, 1, 1]);
    const published = storage.calls.filter(({ method }) => method === 'publish');
    expect(published.map(({ host, request }) => `${host} ${request.readOnly}`).sort()).toEqual([
      'n1 false',
      'n2 true',
      'n3 true',
    ]);
  });

  test('a group gives each task a member of its own, and a late member to the task that waits', async () => {
    const { cluster, docker } = await withStorage();
    for (const name of ['a', 'b']) await createVolume(cluster, name, { Group: 'pool' });
    await createUser(cluster, 'db', ['group:pool'], { replicas: 3 });
    expect(cluster.running()).toHaveLength(2);
    await createVolume(cluster, 'c', { Group: 'pool' });
    await cluster.advance(1);
    expect(new Set((await docker.running('db')).map(({ Volumes }) => Volumes[0].ID)).size).toBe(3);
  });

  test('tasks with as many mounts as they may have are placed in commits that fit', async () => {
    const { cluster } = await withStorage({ controller: false, stages: false }, { nodes: 1 });
    for (let at = 0; at < 96; at++)
      await cluster.docker.ok('POST', '/volumes/create', volumeRequest(`v${at}`, { Group: 'pool' }));
    await cluster.advance(0);
    await createUser(cluster, 'db', Array(16).fill('group:pool'), { replicas: 6 });
    await cluster.advance(5);
    expect(cluster.running()).toHaveLength(6);
  });

  test("all of a task's mounts must fit one node's topology, or none is claimed", async () => {
    const { cluster, storage } = await withStorage((at) => ({ topology: { zone: `z${at + 1}` } }));
    const inZone = (zone) => ({ AccessibilityRequirements: { Requisite: [{ Segments: { zone } }] } });
    await createVolume(cluster, 'a', inZone('z2'));
    await createVolume(cluster, 'b', inZone('z3'));
    await createUser(cluster, 'both', ['a', 'b']);
    expect(storage.history()).toEqual(['create n2', 'create n3']);
    await createUser(cluster, 'one', ['b']);
    expect([hostOf(cluster, 'both'), hostOf(cluster, 'one')]).toEqual([[], ['n3']]);
  });

  test("a node's limit counts a volume until the node has let go of it", async () => {
    const { cluster, storage, docker } = await withStorage({ maxVolumes: 2 }, { nodes: 1 });
    for (const name of ['a', 'b', 'c']) {
      await createVolume(cluster, name);
      await createUser(cluster, name, [name]);
    }
    expect(cluster.running('c')).toEqual([]);
    storage.delay('unstage', cluster.clock, 5000);
    await docker.ok('DELETE', '/services/a');
    await cluster.advance(3);
    expect(cluster.running('c')).toEqual([]);
    await cluster.advance(4);
    expect(cluster.running('c')).toHaveLength(1);
  });

  test('a paused volume takes no new task, and a drained one rejects those it has', async () => {
    const { cluster, docker } = await withStorage();
    await createVolume(cluster, 'data', { Sharing: 'all' });
    await createUser(cluster, 'db', ['data']);
    await setAvailability(cluster, 'data', 'pause');
    await docker.scale('db', 2);
    expect([cluster.running().length, await waiting(cluster, 'db')]).toEqual([
      1,
      [expect.stringContaining('availability is pause')],
    ]);

    const [task] = await docker.running('db');
    await setAvailability(cluster, 'data', 'drain');
    expect((await docker.get(`/tasks/${task.ID}`)).Status).toMatchObject({
      State: 'rejected',
      Message: 'task rejected by volume enforcer',
      Err: 'attached to volume which is being drained',
    });
    expect([cluster.running(), (await docker.get('/volumes/data')).ClusterVolume.PublishStatus]).toEqual([[], []]);
    await setAvailability(cluster, 'data', 'active');
    expect(cluster.running()).toHaveLength(2);
  });

  test('a task that is rejected before its node hears of it lets go of the volume', async () => {
    const { cluster, docker } = await withStorage({}, { nodes: 1 });
    await createVolume(cluster, 'data');
    cluster.node('n1').isCutOff = true;
    await cluster.advance(6);
    await createUser(cluster, 'db', ['data']);
    await setAvailability(cluster, 'data', 'drain');
    cluster.node('n1').isCutOff = false;
    await cluster.advance(60);
    expect((await docker.get('/volumes/data')).ClusterVolume.PublishStatus).toEqual([]);
    expect((await docker.tasks('db')).map(({ Status }) => Status.Err)).toContain(
      'attached to volume which is being drained',
    );
  });

  test('a volume shared by more nodes than one commit can tell is let go of everywhere', async () => {
    const { cluster, storage, docker } = await withStorage({ attaches: false }, { nodes: 35 });
    await createVolume(cluster, 'data', { Scope: 'multi', Sharing: 'all' });
    await createUser(cluster, 'db', ['data'], { replicas: 35 });
    await cluster.advance(5);
    expect(storage.volume('vol-data').published.size).toBe(35);
    await docker.ok('DELETE', '/services/db');
    await cluster.advance(10);
    expect((await docker.get('/volumes/data')).ClusterVolume.PublishStatus).toEqual([]);
  });
});

describe('a single writer', () => {
  test('is remembered until its node lets go, even if its task was rejected and its service removed', async () => {
    const { cluster, docker } = await withStorage({ attaches: false }, { nodes: 2 });
    cluster.defineImage('db:1', { stopMs: 8000 });
    await createVolume(cluster, 'data');
    await docker.updateNode('n1', { Labels: { db: 'yes' } });
    await createUser(cluster, 'old', ['data'], { image: 'db:1', Placement: { Constraints: ['node.labels.db==yes'] } });
    cluster.node('n1').isCutOff = true;
    await docker.updateNode('n1', { Labels: {} });
    await cluster.advance(60);
    await docker.ok('DELETE', '/services/old');
    await createUser(cluster, 'new', ['data']);

    // The scheduler hears of the node's return before the volume's controller does.
    const { state } = cluster.ports;
    const commit = state.commit.bind(state);
    vi.spyOn(state, 'commit').mockImplementation(async (writes) => {
      const writesTo = (kind) => writes.some(({ item }) => item?.pk.startsWith(kind));
      if (writesTo('volumes') && !writesTo('tasks')) await sleep(cluster.clock, 200);
      return commit(writes);
    });
    cluster.node('n1').isCutOff = false;
    await watchForOverlap(cluster, 40);
    expect([cluster.running('new').length, (await docker.get('/tasks')).length]).toEqual([1, 1]);
  });

  test('that never let go is forgotten with its node', async () => {
    const { cluster, docker } = await withStorage({}, { nodes: 2 });
    await createVolume(cluster, 'data');
    await docker.updateNode('n1', { Labels: { db: 'yes' } });
    await createUser(cluster, 'old', ['data'], { Placement: { Constraints: ['node.labels.db==yes'] } });
    await cluster.node('n1').powerOff();
    await docker.updateNode('n1', { Labels: {} });
    await cluster.advance(60);
    await docker.ok('DELETE', '/services/old');
    await docker.ok('DELETE', '/volumes/data');
    await docker.ok('DELETE', '/nodes/n1');
    await cluster.advance(1);
    expect(cluster.storedKeys().filter((key) => /^i(tasks|services|volumes)/.test(key))).toEqual([]);
  });

  test('stays on its node when a slow report of an earlier stay arrives', async () => {
    const { cluster } = await withStorage({}, { nodes: 2 });
    await createVolume(cluster, 'data');
    await createUser(cluster, 'db', ['data'], on('n1'));
    const node = cluster.node('n1');
    node.isCutOff = true;
    await cluster.advance(60);

    const { store } = cluster.context;
    const get = store.get.bind(store);
    const slowReport = new Latch();
    const reads = vi.spyOn(store, 'get').mockImplementation(async (ref) => {
      const found = await get(ref);
      if (found?.value.desired !== 'unpublished') return found;
      reads.mockRestore();
      return slowReport.opened.then(() => found);
    });
    node.isCutOff = false;
    await cluster.advance(90);
    expect([vi.isMockFunction(store.get), hostOf(cluster, 'db')]).toEqual([false, ['n1']]);
    slowReport.open();
    await cluster.advance(1);
    const { volumes = {} } = (await store.get(ledgerKey(node.id))).value;
    expect(Object.values(volumes)).toEqual([expect.stringMatching(/ published$/)]);
  });

  async function writing(plugin = {}, fields = {}) {
    const made = await withStorage(plugin);
    made.cluster.defineImage('app:1', { stopMs: 3000 });
    await createVolume(made.cluster, 'data');
    await createUser(made.cluster, 'db', ['data'], fields);
    await made.cluster.advance(30);
    return { ...made, first: made.cluster.node(hostOf(made.cluster, 'db')[0]) };
  }

  test.each([{}, { attaches: false }, { controller: false, stages: false }])(
    'follows its task off a drained node (plugin %j)',
    async (plugin) => {
      const { cluster, docker, first } = await writing(plugin);
      await docker.updateNode(first.id, { Availability: 'drain' });
      await watchForOverlap(cluster, 6);
      expect(hostOf(cluster, 'db')).toEqual([expect.not.stringMatching(first.hostname)]);
    },
  );

  test('is handed over in place by an update, even a start-first one, after the pull', async () => {
    const { cluster, docker, storage, first } = await writing({}, { UpdateConfig: { Order: 'start-first' } });
    const calls = storage.history();
    cluster.defineImage('app:2', { pullMs: 4000 });
    await docker.setImage('db', 'app:2');
    await watchForOverlap(cluster, 3);
    expect(await docker.running('db')).toHaveLength(1);
    await watchForOverlap(cluster, 6);
    expect(first.engine.running()).toMatchObject([{ image: 'app:2' }]);
    expect(storage.history()).toEqual(calls);
  });

  test('moves when an update rules its node out', async () => {
    const { cluster, docker, first } = await writing();
    const Placement = { Constraints: [`node.id!=${first.id}`] };
    await docker.update('db', (spec) => Object.assign(spec.TaskTemplate, { Placement }));
    await watchForOverlap(cluster, 10);
    expect(hostOf(cluster, 'db')).toEqual([expect.not.stringMatching(first.hostname)]);
    expect((await docker.updateStatus('db')).State).toBe('completed');
  });

  test('is not given to a successor while a task that was rejected is still stopping', async () => {
    const { cluster } = await writing();
    await setAvailability(cluster, 'data', 'drain');
    await setAvailability(cluster, 'data', 'active');
    await watchForOverlap(cluster, 5);
    expect([cluster.starts, cluster.running().length]).toEqual([2, 1]);
  });

  test('is detached from a dead node by another, and the dead one clears up when it returns', async () => {
    const { cluster, storage, first } = await writing();
    const heal = storage.fail('detach', 'busy');
    first.isCutOff = true;
    await watchForOverlap(cluster, 25);
    heal();
    await cluster.advance(20);
    expect(await cluster.docker.replicas('db')).toBe('1/1');
    expect(storage.volume('vol-data').attached).not.toContain(`csi-${first.hostname}`);

    first.isCutOff = false;
    await cluster.advance(15);
    expect([first.engine.running(), storage.volume('vol-data').published.size]).toEqual([[], 1]);
    expect(cluster.storedKeys().filter((key) => key.includes('volume-assignments'))).toHaveLength(1);
  });

  test.each(['removed', 'back'])('that cannot be detached waits, and says so, until the node is %s', async (ending) => {
    const { cluster, docker, first } = await writing({ attaches: false });
    await first.powerOff();
    await cluster.advance(600);
    expect(cluster.running()).toEqual([]);
    expect(await waiting(cluster, 'db')).toEqual([
      expect.stringMatching(/is down and may still write .* `docker node rm`/),
    ]);
    await (ending === 'removed' ? docker.ok('DELETE', `/nodes/${first.id}`) : first.start());
    await cluster.advance(10);
    expect(await docker.replicas('db')).toBe('1/1');
  });
});

describe('controller calls', () => {
  test('move to another node when theirs dies, but only once the lease has run out', async () => {
    const { cluster, storage } = await withStorage();
    await cluster.advance(30);
    storage.hang('create', { times: 1 });
    await createVolume(cluster, 'data');
    await cluster.node(storage.calls[0].host).powerOff();
    await cluster.advance(40);
    const [first, second] = storage.calls;
    expect(second.host).not.toBe(first.host);
    expect(second.at - first.at).toBeGreaterThanOrEqual(25_000);
    expect((await cluster.docker.get('/volumes/data')).ClusterVolume.Info.VolumeID).toBe('vol-data');
  });

  test("to delete wait for a node within the volume's topology, as long as there is one", async () => {
    const { cluster, storage, docker } = await withStorage((at) => ({ topology: { host: `n${at + 1}` } }));
    await createVolume(cluster, 'data', { AccessibilityRequirements: { Requisite: [{ Segments: { host: 'n2' } }] } });
    await cluster.node('n2').powerOff();
    await cluster.advance(60);
    await docker.ok('DELETE', '/volumes/data');
    await cluster.advance(60);
    await cluster.node('n2').start();
    await cluster.advance(5);
    expect(storage.history()).toEqual(['create n2', 'delete n2']);
  });

  test('are granted only to the node that holds the lease, and only in time', async () => {
    const { cluster } = await withStorage({}, { nodes: 2 });
    const requests = [];
    cluster.queues.send = async (nodeId) => void requests.push(nodeId);
    await createVolume(cluster, 'data');
    const { id, lease } = (await cluster.context.store.list({ pk: 'volumes' }))[0].value;
    const ask = async (node) =>
      (await cluster.clientWith(node.secret).ok('POST', `/agent/v1/volumes/${id}/calls/${lease.id}`)).call;
    expect(await ask(cluster.nodes.find((node) => node.id !== requests[0]))).toBeUndefined();
    expect(await ask(cluster.node(requests[0]))).toMatchObject({ method: 'create', name: 'data' });
    await cluster.advance(10);
    expect(await ask(cluster.node(requests[0]))).toBeUndefined();
  });

  test("wait for a plugin's controller half, when only its node halves have started", async () => {
    const { cluster, storage, docker } = await withStorage({ controller: false, isNodeHalf: true }, { nodes: 1 });
    await createVolume(cluster, 'data');
    expect((await docker.get('/volumes/data')).Status.Error).toBe(
      'waiting for a live node that runs the controller of plugin disks',
    );
    await (await cluster.addNode()).addCsiPlugin(storage, { nodeId: null });
    await cluster.advance(1);
    expect((await docker.get('/volumes/data')).ClusterVolume.Info.VolumeID).toBe('vol-data');
  });

  test('are made by a node that has the controller, for one that has not', async () => {
    const { cluster, storage } = await withStorage((at) => (at === 0 ? { nodeId: null } : { controller: false }));
    await createVolume(cluster, 'data');
    await createUser(cluster, 'db', ['data'], on('n3'));
    expect(storage.history()).toEqual(['create n1', 'attach n1', 'stage n3', 'publish n3']);
  });
});
