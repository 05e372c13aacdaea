import { expect, test } from 'vitest';
import { TASKS_PER_HEARTBEAT } from '../../../core/protocol/usage.ts';
import { createApi } from '../../../functions/app/api.ts';
import { createContext } from '../../../functions/app/context.ts';
import { readUsage } from '../../../functions/nodes/usage.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeMeter } from '../../support/sim/meter.ts';

const GIB = 2 ** 30;

async function metered(nodes = [{}]) {
  const cluster = await simulate({ nodes: 0 });
  const meter = new FakeMeter(cluster.clock);
  cluster.meterOf = () => meter;
  for (const description of nodes) await cluster.addNode(description);
  /** Each scrape goes to a process that has only just started. It gives the values of the series that match. */
  const scrape = async () => {
    const api = createApi(await createContext(cluster.ports), { trusted: true });
    const reply = await cluster.until(Promise.resolve(api.request('/metrics')));
    expect(reply.headers.get('Content-Type')).toContain('text/plain; version=0.0.4');
    const lines = (await reply.text()).split('\n');
    return (name, label = '') =>
      lines
        .filter((line) => line.startsWith(`starling_${name}{`) && line.includes(label))
        .map((line) => Number(line.split(' ').at(-1)));
  };
  return { cluster, docker: cluster.docker, meter, scrape };
}

test('a scrape has the counts of services, and the usage of tasks and nodes', async () => {
  const { cluster, docker, scrape } = await metered([{}, { Hostname: 'a"b\\c\nd' }]);
  await docker.create('web', { replicas: 3 });
  await docker.create('stuck', {
    replicas: 2,
    TaskTemplate: { Placement: { Constraints: ['node.labels.absent==1'] } },
  });
  await cluster.advance(30);
  const values = await scrape();
  const counts = (service) =>
    ['desired', 'running', 'pending'].flatMap((kind) => values(`service_${kind}_tasks`, `service="${service}"`));
  expect([counts('web'), counts('stuck')]).toEqual([
    [3, 3, 0],
    [2, 0, 2],
  ]);
  expect(values('task_cpu_usage_cores', 'service="web"')).toEqual([0.25, 0.25, 0.25]);
  expect(values('task_memory_usage_bytes')).toEqual([GIB, GIB, GIB]);
  const figures = ['ready', 'cpu_usage_cores', 'memory_usage_bytes', 'disk_usage_bytes', 'disk_free_bytes'];
  const ofNode = figures.flatMap((name) => values(`node_${name}`, String.raw`node="a\"b\\c\nd"`));
  expect(ofNode).toEqual([1, 1.5, 3 * GIB, 20 * GIB, 80 * GIB]);

  await docker.ok('DELETE', '/services/web');
  expect((await scrape())('service_running_tasks')).toEqual([0]);
});

test('restarts are counted past the history, and an update or a smaller scale neither adds to them nor takes away', async () => {
  const { cluster, docker, scrape } = await metered();
  await docker.create('web', { replicas: 30, TaskTemplate: { RestartPolicy: { Delay: 1e9 } } });
  for (let count = 0; count < 8; count++) {
    await cluster.advance(10);
    await cluster.exit({ ID: cluster.running('web.30')[0].task.id, NodeID: 'n1' }, count % 2);
  }
  await cluster.advance(10);
  await docker.update('web', (spec) => {
    spec.Mode.Replicated.Replicas = 2;
    spec.TaskTemplate.ForceUpdate = 1;
  });
  await cluster.advance(60);
  expect((await scrape())('service_restarts_total')).toEqual([8]);
});

test('figures are missing from an old agent or a failing engine, and stale once sampling hangs; heartbeats go on', async () => {
  const { cluster, docker, meter, scrape } = await metered();
  cluster.meterOf = undefined;
  await cluster.addNode();
  await docker.create('web', { replicas: 2 });
  const states = async (seconds) => {
    await cluster.advance(seconds);
    const usage = await readUsage(
      cluster.context,
      cluster.nodes.map(({ id }) => id),
    );
    expect((await scrape())('node_ready')).toEqual([1, 1]);
    return cluster.running().map(({ task }) => usage.ofTask(task).state);
  };
  expect(await states(30)).toEqual(['fresh', 'missing']);
  meter.engine = 'fails';
  expect(await states(30)).toEqual(['missing', 'missing']);
  meter.engine = 'answers';
  expect(await states(30)).toEqual(['fresh', 'missing']);
  meter.engine = 'hangs';
  expect(await states(60)).toEqual(['stale', 'missing']);
  const values = await scrape();
  expect([...values('task_memory_usage_bytes'), ...values('node_memory_usage_bytes')]).toEqual([]);
  expect(values('node_usage_age_seconds', 'node="n1"')[0]).toBeGreaterThan(50);
});

test('a crowded node has fresh figures for every task at all times, and so it does when it thins out', async () => {
  const { cluster, docker, scrape } = await metered();
  await docker.create('web', { replicas: 80 });
  await cluster.advance(100);
  for (let count = 0; count < 10; count++) {
    await cluster.advance(20);
    expect((await scrape())('task_cpu_usage_cores')).toEqual(Array(80).fill(0.25));
  }
  await docker.update('web', (spec) => Object.assign(spec.Mode.Replicated, { Replicas: 2 }));
  await cluster.advance(30);
  expect((await scrape())('task_cpu_usage_cores')).toEqual([0.25, 0.25]);
});

test('the largest report that goes beside a heartbeat costs one write unit, and a bad one does not fail it', async () => {
  const { cluster } = await metered();
  const node = cluster.node('n1');
  await node.stop();
  const most = { milliCpus: 1e6, memoryBytes: 2 ** 40 };
  const host = { ...most, diskBytes: 2 ** 52, diskFreeBytes: 2 ** 52 };
  const tasks = Array(TASKS_PER_HEARTBEAT).fill({ id: node.id, ...most });
  for (const [body, state] of [
    [{ usage: { ageMs: 0, periodMs: 1e9, host, tasks } }, 'fresh'],
    [{ usage: { ageMs: -1 } }, 'missing'],
    ['not JSON', 'missing'],
  ]) {
    const { usage } = cluster.ports.auxiliary;
    const before = usage.writeUnits;
    const { status } = await cluster.clientWith(node.secret).call('POST', '/agent/v1/heartbeat', body);
    expect([status, usage.writeUnits - before]).toEqual([200, 1]);
    expect((await readUsage(cluster.context, [node.id])).ofNode(node.id).state).toBe(state);
  }
});

test('the lag grows while controllers hear of no changes, and falls when they do again', async () => {
  const { cluster, scrape } = await metered();
  const lag = async () => {
    await cluster.advance(30);
    return (await scrape())('controller_lag_seconds', 'source="changes"').map(Math.floor);
  };
  expect([await lag(), await lag()]).toEqual([[], [0]]);
  cluster.dropsChanges = true;
  expect([await lag(), await lag(), await lag()]).toEqual([[0], [30], [60]]);
  cluster.dropsChanges = false;
  expect([await lag(), await lag(), await lag()]).toEqual([[90], [90], [0]]);
  expect((await scrape())('controller_lag_seconds', 'source="timers"')).toEqual([0]);
});
