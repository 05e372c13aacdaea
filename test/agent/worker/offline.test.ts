import { describe, expect, test } from 'vitest';
import { runner } from '../../../functions/app/controllers.ts';
import { commitNodes } from '../../../functions/nodes/node-changes.ts';
import { nodes } from '../../../functions/nodes/records.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { serviceSpec } from '../../support/sim/docker.ts';
import { FakeStorage } from '../../support/sim/storage.ts';

const SECOND = 1e9;

/** One node that runs one task of `web`. */
async function site(RestartPolicy = {}, fields = {}) {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web', { TaskTemplate: { RestartPolicy }, ...fields });
  // Tasks are shown in order of creation, so none may share this one's millisecond.
  await cluster.clock.advance(1);
  return { cluster, docker: cluster.docker, node: cluster.node('n1') };
}

async function crash(cluster: SimCluster, seconds: number, exitCode = 1) {
  for (const { task } of cluster.running()) cluster.node(task.nodeId).engine.exit(task.id, exitCode);
  await cluster.advance(seconds);
}

async function reconnect(cluster: SimCluster) {
  for (const node of cluster.nodes) node.isCutOff = false;
  await cluster.advance(15);
}

/** Each task's state, and its restart count if it has one. */
const history = async ({ docker }: SimCluster, service = 'web') =>
  (await docker.tasks(service)).map(({ Status }) => [Status.State, Status.RestartCount].join(' ').trim());

describe('a node that is cut off', () => {
  test('reruns a container that crashed before any heartbeat failed, and reports the count', async () => {
    const { cluster, node } = await site({ Delay: 3 * SECOND });
    node.isCutOff = true;
    await crash(cluster, 2);
    expect(cluster.running()).toHaveLength(0);
    await cluster.advance(1);
    expect(cluster.running()).toHaveLength(1);
    await crash(cluster, 3);
    await reconnect(cluster);
    expect(await history(cluster)).toEqual(['running 2']);
    expect(cluster.starts).toBe(1);
  });

  test('leaves a crash to a control plane that answers, at once or during the delay', async () => {
    const { cluster, node } = await site({ Delay: 4 * SECOND });
    await crash(cluster, 0);
    expect(await history(cluster)).toEqual(['failed', 'ready']);
    await cluster.advance(4);

    node.isCutOff = true;
    await crash(cluster, 1);
    await reconnect(cluster);
    expect(await history(cluster)).toEqual(['failed', 'failed', 'running']);
    expect(node.engine.reruns).toEqual([]);
  });

  test('never reruns a task that it has reported failed, even if it dies before it can save that status', async () => {
    const { cluster, node } = await site({ Delay: 0 });
    const fetch = cluster.fetch.bind(cluster);
    let onDisk: string | undefined;
    cluster.fetch = (path, init) => {
      if (String(init.body).includes('"failed"')) onDisk ??= node.disk.documents.get('tasks');
      return fetch(path, init);
    };
    const write = node.disk.write.bind(node.disk);
    node.disk.write = async (name, content) => (content.includes('"failed"') ? undefined : write(name, content));
    await crash(cluster, 1);
    await node.stop();

    node.isCutOff = true;
    await write('tasks', onDisk ?? '');
    await node.start();
    await cluster.advance(10);
    expect(onDisk).toContain('"state":"running"');
    expect(node.engine.reruns).toEqual([]);
  });

  test.each([
    ['any', 0, 'running 1'],
    ['on-failure', 1, 'running 1'],
    ['on-failure', 0, 'complete'],
    ['none', 1, 'failed'],
  ])('with condition %s and exit code %i ends up %s', async (Condition, exitCode, outcome) => {
    const { cluster, node } = await site({ Condition, Delay: 0 });
    node.isCutOff = true;
    await crash(cluster, 2, exitCode);
    await reconnect(cluster);
    expect(await history(cluster)).toEqual([outcome]);
  });

  test('backs off from a container that keeps crashing', async () => {
    const { cluster, node } = await site();
    cluster.defineImage('app:1', { exitCode: 1 });
    node.isCutOff = true;
    await crash(cluster, 0);
    const counts: number[] = [];
    for (const seconds of [5, 9, 1, 18, 1]) {
      await cluster.advance(seconds);
      counts.push(node.engine.reruns.length);
    }
    expect(counts).toEqual([1, 1, 2, 2, 3]);
  });

  test('has only the attempts that the control plane left', async () => {
    const { cluster, node } = await site({ Delay: 0, MaxAttempts: 3 });
    await crash(cluster, 1);
    node.isCutOff = true;
    for (let count = 0; count < 4; count++) await crash(cluster, 2);
    await reconnect(cluster);
    expect(await history(cluster)).toEqual(['failed', 'failed 2']);
  });

  test('leaves the control plane only the rest', async () => {
    const { cluster, node } = await site({ Delay: 0, MaxAttempts: 2 });
    node.isCutOff = true;
    await crash(cluster, 2);
    await reconnect(cluster);
    for (let count = 0; count < 2; count++) await crash(cluster, 1);
    expect(await history(cluster)).toEqual(['failed 1', 'failed']);
  });

  test.each([
    [10, ['failed', 'failed 2']],
    [60, ['failed', 'failed 2', 'running']],
  ])('counts reruns within the window on both sides, %i s before it reconnects', async (seconds, outcome) => {
    const { cluster, node } = await site({ Delay: 0, MaxAttempts: 1, Window: 60 * SECOND });
    await crash(cluster, 61);
    node.isCutOff = true;
    await crash(cluster, 61);
    await crash(cluster, seconds);
    await reconnect(cluster);
    await crash(cluster, 1);
    expect(await history(cluster)).toEqual(outcome);
  });

  test('brings its tasks back after a reboot, keeps the count, and then applies what it missed', async () => {
    const { cluster, docker, node } = await site({ Delay: 0 });
    await docker.create('old');
    node.isCutOff = true;
    await docker.ok('DELETE', '/services/old');
    for (let count = 0; count < 2; count++) {
      await node.powerOff();
      await node.start();
      await cluster.advance(10);
      expect(cluster.running()).toHaveLength(2);
    }
    await reconnect(cluster);
    expect(await history(cluster)).toEqual(['running 2']);
    expect(cluster.running('old')).toEqual([]);
  });

  test('spends no attempt while its engine is away or its disk is full', async () => {
    const { cluster, node } = await site({ Delay: 0, MaxAttempts: 1 });
    const { write } = node.disk;
    node.isCutOff = true;
    node.engine.isReachable = false;
    await crash(cluster, 5);
    node.disk.write = () => Promise.reject(new Error('no space left on device'));
    node.engine.isReachable = true;
    await cluster.advance(5);
    expect(cluster.running()).toEqual([]);
    node.disk.write = write;
    await cluster.advance(2);
    await reconnect(cluster);
    expect(await history(cluster)).toEqual(['running 1']);
  });

  test('holds back a job', async () => {
    const { cluster, node } = await site({ Delay: 0 }, { Mode: { ReplicatedJob: {} } });
    node.isCutOff = true;
    await crash(cluster, 10);
    expect(cluster.running()).toEqual([]);
    await reconnect(cluster);
    expect(await history(cluster)).toEqual(['failed', 'running']);
  });

  test('reruns a task with secrets after a crash, and not after a reboot', async () => {
    const cluster = await simulate({ nodes: 1 });
    const node = cluster.node('n1');
    const { ID } = await cluster.docker.ok('POST', '/secrets/create', { Name: 'key', Data: btoa('value') });
    const Secrets = [{ SecretID: ID, SecretName: 'key', File: { Name: 'key' } }];
    await cluster.docker.create('web', { TaskTemplate: { ContainerSpec: { Secrets }, RestartPolicy: { Delay: 0 } } });
    node.isCutOff = true;
    await crash(cluster, 2);
    await node.powerOff();
    await node.start();
    await cluster.advance(10);
    expect(cluster.running()).toEqual([]);
    await reconnect(cluster);
    expect(await history(cluster)).toEqual(['failed 1', 'running']);
  });

  test.each([
    ['single', 'all', false, 0],
    ['multi', 'none', false, 0],
    ['multi', 'onewriter', false, 0],
    ['multi', 'onewriter', true, 1],
    ['multi', 'all', false, 1],
  ])('with a volume of scope %s and sharing %s, read-only %s, reruns %i', async (Scope, Sharing, ReadOnly, reruns) => {
    const cluster = await simulate({ nodes: 1 });
    const node = cluster.node('n1');
    await node.addCsiPlugin(new FakeStorage());
    const ClusterVolumeSpec = { AccessMode: { Scope, Sharing, MountVolume: {} } };
    await cluster.docker.ok('POST', '/volumes/create', { Name: 'data', Driver: 'disks', ClusterVolumeSpec });
    const Mounts = [{ Type: 'cluster', Source: 'data', Target: '/data', ReadOnly }];
    await cluster.docker.create('web', { TaskTemplate: { ContainerSpec: { Mounts }, RestartPolicy: { Delay: 0 } } });
    await cluster.advance(2);
    expect(cluster.running()).toHaveLength(1);
    node.isCutOff = true;
    await crash(cluster, 5);
    expect(node.engine.reruns).toHaveLength(reruns);

    // A reboot takes the mount away.
    await node.powerOff();
    await node.start();
    await cluster.advance(5);
    expect(cluster.running()).toEqual([]);
  });
});

describe('starling.on-disconnect', () => {
  const Labels = { 'starling.on-disconnect': 'keep' };
  const imagesOf = (cluster: SimCluster) => cluster.nodes.map(({ engine }) => engine.running().map((it) => it.image));

  /** A task on each of three nodes, the first of which has been silent for a minute. */
  async function withSilentNode(fields = {}) {
    const cluster = await simulate();
    await cluster.docker.create('web', { replicas: 3, Labels, ...fields });
    cluster.node('n1').isCutOff = true;
    await cluster.advance(60);
    return { cluster, docker: cluster.docker };
  }

  test.each([
    [{ Labels: { 'starling.on-disconnect': 'Keep' } }, /must be replace or keep, not "Keep"/],
    [{ Labels: { 'starling.on-disconnect': '' } }, /must be replace or keep/],
    [{ TaskTemplate: { ContainerSpec: { Labels } } }, /deploy\.labels/],
  ])('refuses %j', async (fields, message) => {
    const { docker } = await simulate({ nodes: 0 });
    const reply = await docker.call('POST', '/services/create', serviceSpec('web', fields));
    expect(reply).toMatchObject({ status: 400, body: { message: expect.stringMatching(message) } });
  });

  test.each([{}, { Mode: { Global: {} } }])('keep leaves a task to its node for over a day: %j', async (fields) => {
    const { cluster, docker } = await withSilentNode(fields);
    const { store } = cluster.context;
    const stored = (await store.list(nodes)).find(({ value }) => value.id === cluster.node('n1').id);
    if (!stored) throw new Error('the node is missing');
    const status = { ...stored.value.status, since: stored.value.status.since - 25 * 3_600_000 };
    await cluster.until(commitNodes(cluster.context, [{ before: stored, after: { ...stored.value, status } }]));
    await cluster.until(runner.performAll(cluster.context, [{ controller: 'sweep', everything: true }]));
    await cluster.advance(10);
    expect(await docker.replicas('web')).toBe('2/3');
    await reconnect(cluster);
    expect(await history(cluster)).toEqual(['running', 'running', 'running']);
  });

  test.each(['stop-first', 'start-first'])(
    'a %s update passes a kept task by until its node is back',
    async (Order) => {
      const { cluster, docker } = await withSilentNode({ UpdateConfig: { Order, Parallelism: 1 } });
      await docker.update('web', ({ TaskTemplate }) => {
        TaskTemplate.ContainerSpec.Image = 'app:2';
        TaskTemplate.Placement = { Constraints: ['node.hostname!=n1'] };
      });
      await docker.updateNode('n1', { Labels: { touched: 'yes' } });
      await cluster.advance(30);
      expect(imagesOf(cluster)).toEqual([['app:1'], ['app:2'], ['app:2']]);
      await reconnect(cluster);
      expect(imagesOf(cluster).flat()).toEqual(['app:2', 'app:2', 'app:2']);
    },
  );

  test('an update that began as the node fell silent waits for it', async () => {
    const cluster = await simulate();
    await cluster.docker.create('web', { Labels });
    const silent = cluster.node(cluster.running()[0].task.nodeId);
    silent.isCutOff = true;
    await cluster.docker.update('web', ({ TaskTemplate }) => {
      TaskTemplate.ContainerSpec.Image = 'app:2';
      TaskTemplate.Placement = { Constraints: [`node.id!=${silent.id}`] };
    });
    await cluster.advance(60);
    expect(imagesOf(cluster).flat()).toEqual(['app:1']);
    await reconnect(cluster);
    expect(imagesOf(cluster).flat()).toEqual(['app:2']);
  });

  test.each([
    ['draining the node', (docker) => docker.updateNode('n1', { Availability: 'drain' })],
    ['removing the node', (docker) => docker.ok('DELETE', '/nodes/n1?force=1')],
    [
      'the value replace',
      (docker) => docker.update('web', (spec) => Object.assign(spec.Labels, { 'starling.on-disconnect': 'replace' })),
    ],
  ])('%s replaces a kept task', async (_, act) => {
    const { cluster, docker } = await withSilentNode();
    await act(docker);
    await cluster.advance(6);
    expect(await docker.replicas('web')).toBe('3/3');
  });

  test('a slot does not wait for a task that was given up before the label came', async () => {
    const { cluster, docker } = await withSilentNode({ Labels: {} });
    await docker.update('web', (spec) => Object.assign(spec, { Labels }));
    await crash(cluster, 6);
    expect(await docker.replicas('web')).toBe('3/3');
  });
});
