import { describe, expect, onTestFinished, test } from 'vitest';
import { type Task, TaskFailure } from '../../../agent/contracts/task.ts';
import { ControllerCalls } from '../../../agent/csi/controller-calls.ts';
import { volumeContribution } from '../../../agent/csi/engine-volumes.ts';
import { Plugins } from '../../../agent/csi/plugins.ts';
import { VolumeManager } from '../../../agent/csi/volume-manager.ts';
import { createOptions } from '../../../agent/docker/create-options.ts';
import { expandTask } from '../../../agent/docker/templates.ts';
import { sharedAbort } from '../../../agent/runtime/waiting.ts';
import type { AssignedVolume, CallResult, ControllerCall } from '../../../core/protocol/volumes.ts';
import { sleep } from '../../../core/util/clock.ts';
import { FakeExecutor, MemoryStateStore } from '../../support/fake-executor.ts';
import { FakePlugin, type PluginOptions } from '../../support/sim/plugin.ts';
import { FakeStorage, type Method } from '../../support/sim/storage.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';
import { idOf, NODE_ID, recordingLog, SPEC, seededRandom, specOf } from '../fixtures.ts';

const CAPABILITY = { mode: 'SINGLE_NODE_WRITER', mount: {} } as const;
const SECRETS = { password: 'open sesame' };
const NEVER = new AbortController().signal;
const MINUTE = 60_000;

function volumeOf(name: string, more: Partial<AssignedVolume> = {}): AssignedVolume {
  const names = { id: idOf(name), volumeId: name, driver: 'disks', publication: 'p1' };
  const contexts = { volumeContext: {}, publishContext: {}, secrets: SECRETS };
  return { ...names, ...contexts, desired: 'published', capability: CAPABILITY, readOnly: false, ...more };
}
const leaving = (name: string, more: Partial<AssignedVolume> = {}) =>
  volumeOf(name, { desired: 'unpublished', ...more });

function taskWith(...names: string[]): Task {
  const volumes = names.map((name) => ({ id: idOf(name), source: name, target: `/${name}` }));
  return { id: idOf(`task${names.join('')}`), nodeId: NODE_ID, genericResources: [], spec: SPEC, volumes };
}

/** One node's plugins and volumes, with no control plane. */
class Host {
  readonly clock = new VirtualClock();
  readonly storage = new FakeStorage();
  readonly disk = new MemoryStateStore();
  readonly log = recordingLog();
  readonly plugin: FakePlugin;
  readonly others: FakePlugin[] = [];
  readonly reports: string[] = [];
  containers: string[] = [];
  isCutOff = false;
  plugins!: Plugins;
  manager!: VolumeManager;
  #life = sharedAbort();

  constructor(options: PluginOptions) {
    this.plugin = new FakePlugin(this.storage, this.clock, 'n1', options);
    this.disk.documents.set('volumes', '{"volumes":[]}');
  }

  get scope() {
    return { clock: this.clock, random: seededRandom(), log: this.log, signal: this.#life.signal };
  }

  get calls(): string {
    return this.storage.calls.map(({ method }) => method).join(' ');
  }

  get mounts(): number {
    return [...this.storage.volumes.values()].flatMap(({ staged, published }) => [...staged, ...published]).length;
  }

  kill(): void {
    this.#life.abort();
  }

  async start(): Promise<this> {
    this.kill();
    this.#life = sharedAbort();
    this.plugins = new Plugins(this.scope, {
      descriptionChanged: () => {},
      cameUp: (name) => this.manager.pluginCameUp(name),
    });
    this.manager = new VolumeManager(this.scope, {
      plugins: this.plugins,
      store: this.disk,
      users: {
        running: async () => this.containers,
        kill: async (id) => {
          this.containers = this.containers.filter((other) => other !== id);
        },
      },
      report: async (_, { publication, state, error }) => {
        if (this.isCutOff) throw new Error('network is unreachable');
        this.reports.push([publication, state, error].filter(Boolean).join(' '));
      },
    });
    this.plugins.watch((found) => found([this.plugin, ...this.others]));
    await this.manager.restore();
    await this.clock.settle();
    return this;
  }

  async assign(...volumes: AssignedVolume[]): Promise<void> {
    this.manager.assign(volumes);
    await this.clock.settle();
  }

  /** What `acquire` has come to so far. */
  async ask(task: Task): Promise<{ outcome?: unknown }> {
    const asking: { outcome?: unknown } = {};
    const keep = (outcome: unknown) => Object.assign(asking, { outcome });
    this.manager.acquire(task, NEVER).then((ready) => keep(ready.map(({ path }) => path)), keep);
    await this.clock.settle();
    return asking;
  }
}

function startHost(options: PluginOptions = { controller: false }): Promise<Host> {
  const host = new Host(options);
  onTestFinished(() => expect(host.storage.violations).toEqual([]));
  return host.start();
}

const pathOf = (name: string) => `/csi/published/${idOf(name)}`;

describe('volumes', () => {
  test.each([
    [true, 'stage publish unpublish unstage'],
    [false, 'publish unpublish'],
  ])('with staging %s, the calls are: %s', async (stages, calls) => {
    const host = await startHost({ controller: false, stages });
    await host.assign(volumeOf('a'));
    await host.assign(volumeOf('a'));
    expect(host.disk.documents.get('volumes')).toContain(idOf('a'));
    expect(host.disk.documents.get('volumes')).not.toContain(SECRETS.password);
    await host.assign(leaving('a'));
    expect(host.calls).toBe(calls);
    expect(host.reports).toEqual(['p1 published', 'p1 unpublished']);
    expect(host.disk.documents.get('volumes')).toBe('{"volumes":[]}');
  });

  test('one that a complete set leaves out stays mounted, and is not handed out', async () => {
    const host = await startHost();
    await host.assign(volumeOf('a'));
    await host.assign();
    expect(await host.ask(taskWith('a'))).toEqual({});
    expect(host.mounts).toBe(2);
  });

  test('retries back off from 100 ms to 10 minutes, and a new add or a remove starts again', async () => {
    const host = await startHost();
    host.storage.fail('stage', 'no such disk');
    host.storage.fail('unpublish', 'busy');
    const gapsAfter = async (volume: AssignedVolume, ms: number) => {
      host.storage.calls.length = 0;
      await host.assign(volume);
      await host.clock.advance(ms);
      return host.storage.calls.flatMap(({ at }, index, calls) => (index ? at - (calls[index - 1]?.at ?? 0) : []));
    };
    const gaps = await gapsAfter(volumeOf('a'), 40 * MINUTE);
    expect([...gaps.slice(0, 3), ...gaps.slice(-2)]).toEqual([100, 200, 400, 10 * MINUTE, 10 * MINUTE]);
    expect(await gapsAfter(volumeOf('a'), 1000)).toEqual([]);
    expect(await gapsAfter(leaving('a'), 1000)).toEqual([100, 200, 400]);
    expect(await gapsAfter(volumeOf('a', { publication: 'p2' }), 1000)).toEqual([100, 200, 400]);
    expect(host.reports).toEqual([
      'p1 failing the plugin failed to stage it: no such disk',
      'p1 failing the plugin failed to unpublish it: busy',
      'p2 failing the plugin failed to unpublish it: busy',
    ]);
  });

  test('a hung call is given up after 15 s, and holds up no other volume', async () => {
    const host = await startHost();
    host.storage.hang('stage', { volumeId: 'a', times: 1 });
    await host.assign(volumeOf('a'), volumeOf('b'));
    expect(await host.ask(taskWith('b'))).toEqual({ outcome: [pathOf('b')] });
    await host.clock.advance(14_999);
    expect(host.reports).toEqual(['p1 published']);
    await host.clock.advance(101);
    expect(host.reports.slice(1)).toEqual([
      'p1 failing the plugin failed to stage it: no answer within 15 s',
      'p1 published',
    ]);
  });

  const steps: Method[] = ['stage', 'publish', 'unpublish', 'unstage'];
  test.each(steps.flatMap((method) => [false, true].map((afterEffect) => ({ method, afterEffect }))))(
    'an agent killed at $method (after its effect: $afterEffect) leaves nothing mounted',
    async ({ method, afterEffect }) => {
      const host = await startHost();
      host.storage.hang(method, { afterEffect, times: 1 });
      await host.assign(volumeOf('a'));
      if (method.startsWith('un')) await host.assign(leaving('a'));
      expect(host.reports).not.toContain('p1 unpublished');
      await host.start();
      // An unpublish that was begun is finished unasked.
      if (method.startsWith('un')) expect(host.mounts).toBe(0);
      await host.assign(leaving('a'));
      expect([host.mounts, host.reports.at(-1)]).toEqual([0, 'p1 unpublished']);
    },
  );

  test('the unpublished report outlasts an outage and a restart', async () => {
    const host = await startHost();
    await host.assign(volumeOf('a'));
    host.isCutOff = true;
    await host.assign(leaving('a'));
    await host.start();
    await host.assign(leaving('a'));
    host.isCutOff = false;
    await host.clock.advance(1000);
    expect(host.reports).toEqual(['p1 published', 'p1 unpublished']);
    expect(host.calls).toBe('stage publish unpublish unstage');
  });

  test.each([undefined, '{"volu'])(
    'with %s for its records, the agent assumes that a volume is mounted',
    async (content) => {
      const host = await startHost();
      await host.assign(volumeOf('a'));
      if (content) host.disk.documents.set('volumes', content);
      else host.disk.documents.clear();
      await host.start();
      await host.assign(leaving('a'));
      expect(host.mounts).toBe(0);
    },
  );

  test('a disk that cannot be written stops a publish, and no unpublish', async () => {
    const host = await startHost();
    await host.assign(volumeOf('a'));
    host.disk.write = () => Promise.reject(new Error('no space left on device'));
    await host.assign(leaving('a'), volumeOf('b'));
    expect(host.calls).toBe('stage publish unpublish unstage');
    expect(host.reports).toContain("p1 failing cannot write to the agent's data folder: no space left on device");
  });

  test('after a reboot, nothing is handed out until it is published again', async () => {
    const host = await startHost();
    await host.assign(volumeOf('a'));
    host.plugin.loseMounts();
    await host.start();
    const asking = await host.ask(taskWith('a'));
    expect(asking).toEqual({});
    await host.assign(volumeOf('a'));
    expect([asking.outcome, host.mounts]).toEqual([[pathOf('a')], 2]);
  });

  test('what an earlier stay left is undone before a new one is published', async () => {
    const host = await startHost();
    await host.assign(volumeOf('a'));
    await host.assign(volumeOf('a', { publication: 'p2' }));
    expect(host.calls).toBe('stage publish unpublish unstage stage publish');
    expect(host.reports).toEqual(['p1 published', 'p2 published']);
  });

  test('one is not unpublished under a container, nor under a task that may be starting one', async () => {
    const host = await startHost();
    await host.assign(volumeOf('a'));
    await host.ask(taskWith('a'));
    await host.assign(leaving('a'));
    await host.clock.advance(MINUTE);
    host.containers = ['stray'];
    host.manager.release(taskWith('a'));
    await host.clock.advance(MINUTE);
    expect([host.mounts, host.containers]).toEqual([2, ['stray']]);
    expect(host.reports.at(-1)).toBe('p1 failing a container on the node still uses it');
    expect((await host.ask(taskWith('a'))).outcome).toBeInstanceOf(Error);

    await host.assign(leaving('a', { revoked: true }));
    await host.clock.advance(1000);
    expect([host.mounts, host.containers, host.reports.at(-1)]).toEqual([0, [], 'p1 unpublished']);
  });

  test('a task waits for all of its volumes, hears of each new error once, and gives up after 5 minutes', async () => {
    const host = await startHost();
    const task = taskWith('a', 'b');
    const first = await host.ask(task);
    await host.assign(volumeOf('a'));
    expect(first).toEqual({});

    host.storage.fail('publish', `bad password ${SECRETS.password}`);
    await host.assign(volumeOf('a'), volumeOf('b'));
    const problem = 'the plugin failed to publish it: bad password [secret]';
    expect(first.outcome).toEqual(new Error(`waiting for volume b: ${problem}`));
    const second = await host.ask(task);
    await host.clock.advance(5 * MINUTE - 1);
    expect(second).toEqual({});
    await host.clock.advance(1);
    expect(second.outcome).toEqual(new TaskFailure(`volume b was not ready within 5 minutes: ${problem}`));
    expect(host.log.lines.join()).not.toContain(SECRETS.password);
  });

  test('a node that leaves the cluster unpublishes everything, and does not wait for ever', async () => {
    const host = await startHost();
    await host.assign(volumeOf('a'), volumeOf('b'));
    const heal = host.storage.fail('unstage', 'busy', { volumeId: 'b' });
    const clearing = host.manager.clear();
    await host.clock.advance(MINUTE);
    expect([await clearing, host.mounts]).toEqual([false, 1]);
    heal();
    await host.start();
    expect([await host.manager.clear(), host.mounts]).toEqual([true, 0]);
  });
});

test('a container gets a bind or a device for each cluster mount, whatever the order and the templates', async () => {
  const Mounts = [
    { Type: 'cluster', Source: 'group:g', Target: '/{{.Service.Name}}', ReadOnly: true },
    { Type: 'cluster', Source: 'raw', Target: '/dev/{{.Service.Name}}' },
  ];
  const volumes = Mounts.toReversed().map(({ Source, Target }, at) => ({
    id: `v${at}`,
    source: Source,
    target: Target,
  }));
  const engine = new FakeExecutor(new VirtualClock());
  const task = await expandTask({ ...taskWith(), spec: specOf({ ContainerSpec: { Mounts } }), volumes }, () =>
    engine.describe(),
  );
  const ready = (task.volumes ?? []).map((volume) => ({
    ...volume,
    path: `/csi/${volume.id}`,
    isBlock: volume.source === 'raw',
    isReadOnly: false,
  }));
  expect(createOptions(task, 41, [volumeContribution(task, ready)])).toMatchObject({
    Labels: { 'starling.volume.v0': '', 'starling.volume.v1': '' },
    HostConfig: {
      Mounts: [{ Type: 'bind', Source: '/csi/v1', Target: '/web', ReadOnly: true }],
      Devices: [{ PathOnHost: '/csi/v0', PathInContainer: '/dev/web', CgroupPermissions: 'rw' }],
    },
  });
  expect(() => volumeContribution(task, ready.slice(1))).toThrow(
    'no cluster volume was assigned for the mount at /dev/web',
  );
});

describe('plugins', () => {
  test('one that fails keeps what it last said, and its volumes are retried as soon as it is back', async () => {
    const host = await startHost({ controller: false, topology: { zone: 'a' }, maxVolumes: 3 });
    const healthy = {
      PluginName: 'disks',
      NodeID: 'csi-n1',
      MaxVolumesPerNode: 3,
      AccessibleTopology: { Segments: { zone: 'a' } },
    };
    expect(host.plugins.describe()).toEqual([healthy]);
    host.plugin.stop();
    await host.assign(volumeOf('a'));
    await host.clock.advance(30 * MINUTE);
    expect(host.plugins.describe()).toEqual([{ ...healthy, Error: 'cannot connect to the plugin' }]);
    host.plugin.start();
    await host.clock.advance(1000);
    expect([host.plugins.describe(), host.mounts]).toEqual([[healthy], 2]);
  });

  test('one that restarts between two probes has its volumes published again', async () => {
    const host = await startHost();
    await host.assign(volumeOf('a'));
    host.plugin.loseMounts();
    host.plugin.start();
    await host.clock.advance(3000);
    expect(host.mounts).toBe(2);
  });

  test('one that hangs holds up no other, and a tag of latest is implied', async () => {
    const host = await startHost();
    const other = new FakeStorage('acme/nfs:latest');
    host.others.push(new FakePlugin(other, host.clock, 'n1', { controller: false }));
    host.storage.hang('probe');
    await host.start();
    await host.assign(volumeOf('a'), volumeOf('b', { driver: 'acme/nfs' }));
    expect(other.history()).toEqual(['stage n1', 'publish n1']);
    await host.clock.advance(15_000);
    expect(host.plugins.describe()).toEqual([
      { PluginName: 'acme/nfs:latest', NodeID: 'csi-n1' },
      { PluginName: 'disks', Error: 'no answer within 15 s' },
    ]);
  });
});

describe('controller calls', () => {
  const NAMED = { volumeId: idOf('a'), callId: idOf('call') };
  const common = { driver: 'disks', secrets: SECRETS, capability: CAPABILITY };
  const CREATE: ControllerCall = {
    ...common,
    method: 'create',
    name: 'a',
    parameters: { share: '/x' },
    requisite: [{ Segments: { zone: 'a' } }],
    preferred: [],
  };
  const target = { ...common, volumeId: 'vol-a', nodeId: 'csi-n1' };

  async function make(host: Host, call: ControllerCall, { grantMs = 0, lostResults = 0 } = {}) {
    const results: CallResult[] = [];
    const calls = new ControllerCalls(host.scope, host.plugins, {
      claimCall: () => sleep(host.clock, grantMs).then(() => ({ call, startWithinMs: 10_000 })),
      finishCall: async (_, result) => {
        if (lostResults-- > 0) throw new Error('connection reset');
        results.push(result);
      },
    });
    const taking = [calls.take(NAMED), calls.take(NAMED)];
    await host.clock.advance(MINUTE);
    await Promise.all(taking);
    return results;
  }

  test('one is made once, and its result is sent until it arrives', async () => {
    const host = await startHost({});
    expect(await make(host, CREATE, { grantMs: 9999, lostResults: 3 })).toMatchObject([
      { created: { volumeId: 'vol-a' } },
    ]);
    expect(host.storage.calls).toMatchObject([{ method: 'create', request: { requisite: [] } }]);
  });

  test('none starts after its lease has ended', async () => {
    const host = await startHost({});
    expect([await make(host, CREATE, { grantMs: 10_000 }), host.calls]).toEqual([[], '']);
  });

  test.each([{ controller: false }, { creates: false, attaches: false }])(
    'a plugin with %j gets none',
    async (options) => {
      const host = await startHost(options);
      expect(await make(host, CREATE)).toMatchObject([{ created: { volumeId: 'a', volumeContext: { share: '/x' } } }]);
      expect(await make(host, { ...target, method: 'publish', readOnly: false, volumeContext: {} })).toEqual([
        { publishContext: {} },
      ]);
      expect(await make(host, { ...target, method: 'unpublish' })).toEqual([{}]);
      expect(await make(host, { ...target, method: 'delete' })).toEqual([{}]);
      expect(host.calls).toBe('');
    },
  );

  test("a plugin's node half does not pass a detach off as done", async () => {
    const host = await startHost({ controller: false, isNodeHalf: true });
    expect(await make(host, { ...target, method: 'unpublish' })).toMatchObject([
      { error: "this node does not run the plugin's controller" },
    ]);
  });

  test('a refusal is told from a timeout', async () => {
    const host = await startHost({});
    host.storage.fail('create', `no user with ${SECRETS.password}`, { refused: true, times: 1 });
    host.storage.hang('create');
    expect(await make(host, CREATE)).toEqual([{ error: 'no user with [secret]', refused: true }]);
    expect(await make(host, CREATE)).toEqual([{ error: 'no answer within 15 s', refused: false }]);
  });
});
