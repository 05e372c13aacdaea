import { mkdir, open, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { DEFAULT_CONFIG } from '../../agent/config/schema.ts';
import { DockerExecutor } from '../../agent/docker/executor.ts';
import { Engine as EngineClient } from '../../agent/engine/engine.ts';
import { sharedAbort } from '../../agent/runtime/waiting.ts';
import { Worker } from '../../agent/worker/worker.ts';
import type { ContainerSpec } from '../../core/engine/container-spec.ts';
import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import { isBefore, type TaskState } from '../../core/engine/task-state.ts';
import type { AssignedTask, TaskSpec, TaskStatus } from '../../core/protocol/agent.ts';
import { systemClock } from '../../core/util/clock.ts';
import { randomId, secureRandom } from '../../core/util/ids.ts';
import { idOf, recordingLog, specOf, taskOf } from '../agent/fixtures.ts';
import { MemoryStateStore, NO_SECRETS } from '../support/fake-executor.ts';
import { describeInLab, type Engine, eventually, IMAGE, Lab } from '../support/lab/index.ts';

const ENGINE_CONFIG = { labels: ['disk=ssd'], 'node-generic-resources': ['gpu=a', 'gpu=b', 'fpga=2'] };
const SECOND = 1e9;

let lab: Lab;
let engine: Engine;
let node: TestNode;

/** The real worker on the real engine, with the test in place of the control plane. */
class TestNode {
  readonly log = recordingLog();
  readonly statuses = new Map<string, TaskStatus>();
  readonly executor: DockerExecutor;
  readonly worker: Worker;
  private readonly ending = sharedAbort();
  private readonly engineEnd = sharedAbort();

  constructor(
    readonly nodeId = randomId(secureRandom),
    readonly store = new MemoryStateStore(),
    gc = DEFAULT_CONFIG.gc,
    secretsDir?: string,
  ) {
    const scope = { clock: systemClock, random: secureRandom, log: this.log, signal: this.ending.signal };
    const listener = { report: (id: string, status: TaskStatus) => this.statuses.set(id, status), forget: () => {} };
    const config = { ...DEFAULT_CONFIG, gc, endpoint: engine.url, allow_privileged: true };
    const controlPlane = { ...NO_SECRETS, file: async () => ({ data: 'eA==', isTemplate: false }) };
    const executor = new DockerExecutor(
      { scope, store, controlPlane, descriptionChanged: () => {} },
      { config, engine: new EngineClient({ ...scope, signal: this.engineEnd.signal }, engine.url), secretsDir },
    );
    this.executor = executor;
    this.worker = new Worker(scope, { executor, dependencies: () => executor.dependencies, store, listener });
  }

  run(
    container: ContainerSpec,
    more: { template?: TaskTemplate; ports?: TaskSpec['ports'] } & Partial<AssignedTask> = {},
  ) {
    const { template, ports = [], ...fields } = more;
    const id = randomId(secureRandom);
    const ContainerSpec = { Image: IMAGE, Init: true, Args: ['sleep', '600'], ...container };
    const spec = specOf({ ContainerSpec, ...template }, { revision: id, ports });
    const task = taskOf(id, { revision: id, ...fields });
    const send = (change: Partial<AssignedTask>) =>
      this.worker.update({ tasks: [{ ...task, ...change }], specs: [spec], removed: [] });
    send({});
    return { id, name: `web.1.${id}`, task, spec, send };
  }

  /** The task's status once it is in this state. It fails at once if the task has gone past. */
  async reaches({ id }: { id: string }, state: TaskState) {
    const status = await eventually(`the task is ${state}`, () => {
      const latest = this.statuses.get(id);
      if (latest === undefined || isBefore(latest.state, state)) throw new Error(JSON.stringify(latest));
      return latest;
    });
    expect({ state: status.state, error: status.error }).toMatchObject({ state });
    return status;
  }

  containers() {
    return engine.docker.lines('ps', '-a', '--format={{.Names}}', `-f=label=com.docker.swarm.node.id=${this.nodeId}`);
  }

  async close() {
    this.ending.abort();
    await this.worker.stop();
    this.engineEnd.abort();
  }
}

const shell = (script: string): ContainerSpec => ({ Command: ['sh', '-c'], Args: [script] });
const inspect = async (name: string) => JSON.parse(await engine.docker.run('inspect', name))[0];
const inside = (name: string, script: string) => engine.docker.run('exec', name, 'sh', '-c', script);

describeInLab('tasks on a real engine', () => {
  beforeAll(async () => {
    lab = await Lab.create();
    engine = await lab.addEngine('n1', { config: ENGINE_CONFIG });
  });
  afterAll(() => lab?.close());

  beforeEach(async () => {
    node = new TestNode();
    await node.worker.restore(node.nodeId);
  });
  afterEach(async () => {
    await node.worker.clear();
    await node.close();
    expect(await node.containers()).toEqual([]);
  });

  test('a task is rejected when the engine cannot see its secrets', async ({ onTestFinished }) => {
    // A path that leads to a tmpfs for this process alone, as one does for an agent in a container.
    const folder = await open('/dev/shm');
    onTestFinished(() => folder.close());
    await node.close();
    node = new TestNode(undefined, undefined, undefined, `/proc/self/fd/${folder.fd}`);
    await node.worker.restore(node.nodeId);
    const task = node.run({ Secrets: [{ SecretID: idOf('key'), SecretName: 'key', File: { Name: 'key' } }] });
    expect((await node.reaches(task, 'rejected')).error).toMatch(/the engine cannot see .* --secrets-dir/);
  });

  test('the node is described as the engine sees it', async () => {
    const description = await node.executor.describe(new AbortController().signal);
    expect(description).toMatchObject({
      Hostname: 'n1',
      Platform: { OS: 'linux' },
      Engine: { Labels: { disk: 'ssd' } },
    });
    expect(description.Engine.Plugins).toContainEqual({ Type: 'Log', Name: 'json-file' });
    expect(description.Resources.GenericResources).toEqual([
      { DiscreteResourceSpec: { Kind: 'fpga', Value: 2 } },
      { NamedResourceSpec: { Kind: 'gpu', Value: 'a' } },
      { NamedResourceSpec: { Kind: 'gpu', Value: 'b' } },
    ]);
  });

  test('the spec takes effect inside the container', async () => {
    const shared = join(engine.host.dir, 'shared');
    await mkdir(shared);
    await writeFile(join(shared, 'greeting'), 'hello');
    const task = node.run(
      {
        Labels: { tier: 'front', 'com.docker.swarm.service.name': 'other' },
        Hostname: 'front',
        Env: ['QUOTED=a "b" & $c', `LARGE=${'x'.repeat(100_000)}`],
        Dir: '/tmp',
        User: 'nobody',
        Groups: ['44'],
        ReadOnly: true,
        Hosts: ['198.18.0.77 db database'],
        DNSConfig: { Nameservers: ['198.18.0.53'], Search: ['corp.test'], Options: ['ndots:2'] },
        Sysctls: { 'net.core.somaxconn': '777' },
        CapabilityDrop: ['ALL'],
        CapabilityAdd: ['CAP_CHOWN'],
        // Not `nofile`: before 1.1.13, runc races with its own runtime, which raises that one to the hard limit.
        Ulimits: [{ Name: 'sigpending', Soft: 300, Hard: 400 }],
        OomScoreAdj: 500,
        Privileges: { NoNewPrivileges: true, Seccomp: { Mode: 'unconfined' } },
        Mounts: [
          { Type: 'bind', Source: shared, Target: '/shared', ReadOnly: true },
          { Type: 'volume', Source: 'data', Target: '/data', VolumeOptions: { Labels: { kept: 'yes' } } },
          { Type: 'tmpfs', Target: '/scratch', TmpfsOptions: { SizeBytes: 2 ** 20, Mode: 0o777 } },
        ],
      },
      {
        genericResources: ['a', 'b'].map((Value) => ({ NamedResourceSpec: { Kind: 'gpu', Value } })),
        template: {
          Resources: { Limits: { MemoryBytes: 2 ** 26, NanoCPUs: SECOND / 2, Pids: 50 } },
          LogDriver: { Name: 'local', Options: { 'max-size': '1m' } },
        },
      },
    );
    const status = await node.reaches(task, 'running');

    const facts = {
      'hostname; pwd; id -u; id -G': 'front /tmp 65534 65534 44',
      'echo "$QUOTED"; printf %s "$LARGE" | wc -c; echo $DOCKER_RESOURCE_GPU': 'a "b" & $c 100000 a,b',
      'grep 198.18.0.77 /etc/hosts': '198.18.0.77 db 198.18.0.77 database',
      "grep -v '^#' /etc/resolv.conf | sort": 'nameserver 198.18.0.53 options ndots:2 search corp.test',
      'cat /proc/sys/net/core/somaxconn /proc/1/oom_score_adj; ulimit -i; ulimit -Hi': '777 500 300 400',
      "grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status": 'CapBnd: 0000000000000001 NoNewPrivs: 1',
      'cat /shared/greeting': 'hello',
      'for dir in / /shared /data /scratch; do grep " $dir " /proc/mounts | cut -d" " -f4 | cut -c1-2; done':
        'ro ro rw rw',
      "grep ' /scratch ' /proc/mounts | grep -o 'size=[0-9k]*'": 'size=1024k',
    };
    const seen = await inside(task.name, Object.keys(facts).join('; echo ---; '));
    expect(seen.split('---').map((part) => part.trim().replace(/\s+/g, ' '))).toEqual(Object.values(facts));

    const container = await inspect(task.name);
    expect(status.container).toEqual({ id: container.Id, pid: container.State.Pid, exitCode: 0 });
    expect(container.Config.Labels).toEqual({
      tier: 'front',
      'com.docker.swarm.task': '',
      'com.docker.swarm.task.id': task.id,
      'com.docker.swarm.task.name': task.name,
      'com.docker.swarm.node.id': node.nodeId,
      'com.docker.swarm.service.id': idOf('web'),
      'com.docker.swarm.service.name': 'web',
    });
    expect(container.HostConfig).toMatchObject({
      Memory: 2 ** 26,
      NanoCpus: SECOND / 2,
      PidsLimit: 50,
      LogConfig: { Type: 'local', Config: { 'max-size': '1m' } },
      SecurityOpt: expect.arrayContaining(['seccomp=unconfined']),
    });
    expect(await engine.docker.lines('volume', 'ls', '-q', '-f=label=kept=yes')).toEqual(['data']);
  });

  test('host-mode ports answer, and the status names the one that the engine chose', async () => {
    const port = { Protocol: 'tcp', TargetPort: 80, PublishMode: 'host' };
    const server = shell('echo hi > /tmp/index.html; exec httpd -f -h /tmp');
    const task = node.run(server, {
      ports: [
        { ...port, Name: 'any' },
        { ...port, PublishedPort: 8080 },
      ],
    });
    const { ports = [] } = await node.reaches(task, 'running');
    expect(ports).toMatchObject([{ Name: 'any' }, { PublishedPort: 8080 }]);
    expect(ports[0]?.PublishedPort).not.toBe(8080);
    for (const { PublishedPort } of ports) {
      const get = ['busybox', 'wget', '-qO-', `http://${engine.host.address}:${PublishedPort}/`];
      await eventually('the port answers', async () => expect(await lab.hub.run(get)).toBe('hi'));
    }
    const clash = node.run(server, { ports: [{ ...port, PublishedPort: 8080 }] });
    expect((await node.reaches(clash, 'failed')).error).toMatch(/^starting container failed: .*already allocated/);
  });

  test('each way of ending is reported as Swarm reports it', async () => {
    const finishes = node.run(shell('exit 0'));
    const crashes = node.run(shell('exit 3'));
    const missing = node.run({ Command: ['/no/such/program'], Init: false });
    const killed = node.run({});
    expect(await node.reaches(finishes, 'complete')).toMatchObject({ message: 'finished' });
    expect(await node.reaches(crashes, 'failed')).toMatchObject({
      error: 'task: non-zero exit (3)',
      container: { exitCode: 3 },
    });
    expect((await node.reaches(missing, 'failed')).error).toMatch(/^starting container failed: .*no\/such\/program/);
    await node.reaches(killed, 'running');
    await engine.docker.run('kill', killed.name);
    expect(await node.reaches(killed, 'failed')).toMatchObject({
      error: 'task: non-zero exit (137)',
      message: 'started',
    });
  });

  test.each<[RegExp, ContainerSpec, TaskTemplate?]>([
    [/^unsupported runtime type: "wasm"$/, {}, { Runtime: 'wasm' }],
    [/^invalid mount target, must be an absolute path: data$/, { Mounts: [{ Type: 'tmpfs', Target: 'data' }] }],
    [/^invalid mount config.*does not exist/, { Mounts: [{ Source: '/no/such/folder', Target: '/data' }] }],
    [/^No such image: localhost:1\/Absent: invalid reference/, { Image: 'localhost:1/Absent' }],
    [/^No such image: sha256:0+$/, { Image: `sha256:${'0'.repeat(64)}` }],
  ])('a task is rejected with %s', async (error, container, template) => {
    expect((await node.reaches(node.run(container, { template }), 'rejected')).error).toMatch(error);
    expect(await node.containers()).toEqual([]);
  });

  test("a task starts once the image's own health check passes, and fails when it stops passing", async () => {
    const check = ['--health-cmd=test -e /tmp/well', '--health-interval=100ms', '--health-retries=2'];
    await engine.docker.run('create', '--name=source', ...check, IMAGE);
    const Image = await engine.docker.run('commit', 'source');
    const task = node.run({ Image, Healthcheck: { StartPeriod: 600 * SECOND } });
    await eventually('a check has failed', async () =>
      expect((await inspect(task.name)).State.Health.Log[0]).toBeDefined(),
    );
    expect(node.statuses.get(task.id)?.state).toBe('starting');
    await inside(task.name, 'touch /tmp/well');
    await node.reaches(task, 'running');
    await engine.docker.attempt('exec', task.name, 'rm', '/tmp/well');
    expect((await node.reaches(task, 'failed')).error).toBe(
      'task: non-zero exit (143): dockerexec: unhealthy container',
    );
  });

  test('a task held at ready is created but not started, and is stopped with its own signal and grace', async () => {
    const script = 'trap "echo asked" USR1; echo up; while :; do sleep 0.1; done';
    const stubborn = { ...shell(script), StopSignal: 'SIGUSR1', StopGracePeriod: SECOND };
    const task = node.run(stubborn, { desiredState: 'ready' });
    await node.reaches(task, 'ready');
    expect((await inspect(task.name)).State.Status).toBe('created');
    task.send({ desiredState: 'running' });
    await eventually('it is up', async () => expect(await engine.docker.run('logs', task.name)).toBe('up'));
    task.send({ desiredState: 'shutdown' });
    expect(await node.reaches(task, 'shutdown')).toMatchObject({ container: { exitCode: 137 } });
    expect(await engine.docker.lines('logs', task.name)).toEqual(['up', 'asked']);
  });

  test('an agent that lost its records adopts what runs, reruns nothing and removes the rest', async () => {
    const [running, finished, stray] = [node.run({}), node.run(shell('echo ran')), node.run({})];
    const before = await node.reaches(running, 'running');
    await Promise.all([node.reaches(finished, 'complete'), node.reaches(stray, 'running')]);
    await node.close();

    node = new TestNode(node.nodeId);
    await node.worker.restore(node.nodeId);
    node.worker.assign({ tasks: [running.task, finished.task], specs: [running.spec, finished.spec] });
    expect((await node.reaches(running, 'running')).container).toEqual(before.container);
    await node.reaches(finished, 'complete');
    expect(await engine.docker.lines('logs', finished.name)).toEqual(['ran']);
    await eventually('the stray has gone', async () =>
      expect((await node.containers()).sort()).toEqual([running.name, finished.name].sort()),
    );
  });

  test('with gc.container off, the containers of removed tasks and of no task are stopped and kept', async () => {
    const [removed, stray] = [node.run({}), node.run({})];
    await Promise.all([node.reaches(removed, 'running'), node.reaches(stray, 'running')]);
    await node.close();

    const keeper = new TestNode(node.nodeId, undefined, { ...DEFAULT_CONFIG.gc, container: false });
    await keeper.worker.restore(node.nodeId);
    keeper.worker.update({ tasks: [removed.task], specs: [removed.spec], removed: [] });
    await keeper.worker.clear();
    await keeper.close();
    node = new TestNode(node.nodeId);
    await node.worker.restore(node.nodeId);
    for (const { name } of [removed, stray]) expect((await inspect(name)).State.Status).toBe('exited');
  });

  test('tasks share one pull, and a moved tag is pulled again', async () => {
    const config = join(engine.host.dir, 'registry.yml');
    const storage = { filesystem: { rootdirectory: join(engine.host.dir, 'registry') } };
    await writeFile(config, JSON.stringify({ version: '0.1', storage, http: { addr: '127.0.0.1:5000' } }));
    const registry = engine.host.spawn(['docker-registry', 'serve', config], { env: { OTEL_TRACES_EXPORTER: 'none' } });
    await registry.waitFor(/listening on/);
    const Image = '127.0.0.1:5000/web';
    await engine.docker.run('tag', IMAGE, Image);
    const digest = /sha256:\w{64}/.exec(await engine.docker.run('push', Image))?.[0];
    await engine.docker.run('create', '--name=stale', IMAGE);
    await engine.docker.run('commit', 'stale', Image);
    const lookups = () => registry.stdout.match(/"HEAD \/v2\/web\/manifests\/latest/g)?.length ?? 0;
    const lookupsBefore = lookups();

    const tasks = [1, 2, 3].map(() => node.run({ Image }, { desiredState: 'ready' }));
    await Promise.all(tasks.map((task) => node.reaches(task, 'ready')));
    expect((await inspect(tasks[0]?.name ?? '')).Image).toBe((await inspect(IMAGE)).Id);
    expect(lookups() - lookupsBefore).toBe(1);

    await registry.stop();
    await node.reaches(node.run({ Image: `${Image}:latest@${digest}` }, { desiredState: 'ready' }), 'ready');
    expect(node.log.lines.filter((line) => line.includes('not pulled'))).toEqual([]);
  });

  test('a registry that never answers holds up neither a local image nor a shutdown', async () => {
    const listen =
      "require('net').createServer(() => console.log('called')).listen(5001, '127.0.0.1', () => console.log('up'))";
    const registry = engine.host.spawn([process.execPath, '-e', listen]);
    await registry.waitFor(/up/);
    const absent = node.run({ Image: '127.0.0.1:5001/absent' });
    await registry.waitFor(/called/);
    absent.send({ desiredState: 'shutdown' });
    await node.reaches(absent, 'shutdown');

    await engine.docker.run('tag', IMAGE, '127.0.0.1:5001/local');
    await node.reaches(node.run({ Image: '127.0.0.1:5001/local' }), 'running');
    expect(node.log.lines.join('\n')).toContain('the registry did not answer');
    await registry.stop();
  });

  test('an engine that restarts is waited for, and what happened meanwhile is found out', async () => {
    const old = node.run({});
    await node.reaches(old, 'running');
    await engine.stop();
    const fresh = node.run({});
    await eventually('the task says why it waits', () =>
      expect(node.statuses.get(fresh.id)).toMatchObject({
        state: 'preparing',
        error: expect.stringMatching(/not available/),
      }),
    );
    await engine.start({ config: ENGINE_CONFIG });
    await node.reaches(old, 'failed');
    expect((await node.reaches(fresh, 'running')).error).toBeUndefined();
    await engine.docker.run('kill', fresh.name);
    await node.reaches(fresh, 'failed');
  });
}, ['docker-registry']);
