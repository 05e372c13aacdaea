import { Hono } from 'hono';
import { describe, expect, test, vi } from 'vitest';
import { AuditPage } from '../../../core/protocol/audit.ts';
import { guard } from '../../../functions/access/guard.ts';
import { audited } from '../../../functions/audit/middleware.ts';
import { isOfAudit } from '../../../functions/audit/records.ts';
import { ALLOWANCE } from '../../../functions/audit/trail.ts';
import { route } from '../../../functions/http/route.ts';
import { deployFaultyCloud } from '../../support/faults/faulty-cloud.ts';
import { Weather } from '../../support/faults/weather.ts';
import { SimCluster, simulate } from '../../support/sim/cluster.ts';
import { serviceSpec } from '../../support/sim/docker.ts';
import { seededRandom } from '../../support/sim/random.ts';

const DAY_MS = 86_400_000;
const inStack = (stack: string) => ({ Labels: { 'com.docker.stack.namespace': stack } });

/** Oldest first. */
async function trailOf({ docker }: SimCluster, query = 'limit=500') {
  const entries = [];
  for (let after = ''; ; ) {
    const { Entries, Next } = AuditPage.parse(await docker.get(`/starling/audit?${query}${after}`));
    entries.push(...Entries);
    if (!Next) return entries.reverse();
    after = `&after=${Next}`;
  }
}

const lines = async (cluster: SimCluster, query?: string) =>
  (await trailOf(cluster, query)).map(({ Action, Object: name = '-', Outcome }) => `${Action} ${name} ${Outcome}`);

async function clientAs(cluster: SimCluster, Name: string, Role = 'admin') {
  return cluster.clientWith((await cluster.docker.ok('POST', '/starling/tokens', { Name, Role })).Token);
}

const storedAudit = async ({ ports }: SimCluster) => (await ports.state.scan()).items.filter(isOfAudit);

test('changes, sessions, failures and refusals are recorded by name, with no value, and reads are not', async () => {
  const cluster = await simulate({ nodes: 1 });
  const [ci, viewer] = [await clientAs(cluster, 'ci'), await clientAs(cluster, 'viewer', 'viewer')];
  const Data = btoa('hunter2');
  await ci.ok('POST', '/secrets/create', { Name: 'key', Data });
  await ci.create('shop_web', { ...inStack('shop'), TaskTemplate: { ContainerSpec: { Env: ['KEY=hunter2'] } } });
  await ci.scale('shop_web', 2);
  await ci.call('POST', '/services/create', serviceSpec('shop_web', inStack('shop')));
  await cluster.until(ci.call('POST', '/starling/exec', { Target: 'shop_web', Command: ['echo', 'hunter2'] }));
  await ci.call('DELETE', `/starling/tokens/${(await cluster.docker.get('/swarm')).JoinTokens.Worker}`);
  await viewer.call('DELETE', '/services/shop_web');
  await viewer.call('GET', '/starling/audit');

  expect(await lines(cluster, 'token=ci')).toEqual([
    'secret.create key ok',
    'service.create shop_web ok',
    'service.update shop_web ok',
    'service.create shop_web failed',
    expect.stringMatching(/^task.exec shop_web\S* started$/),
    'token.remove - failed',
  ]);
  expect(await lines(cluster, 'token=viewer')).toEqual(['service.remove shop_web refused', 'audit.read - refused']);
  expect(await lines(cluster, 'stack=shop')).toHaveLength(4);
  expect(JSON.stringify(await storedAudit(cluster))).not.toMatch(new RegExp(`hunter2|${Data}`));
});

test('a prune and a rebalance name each object that they change, and a dry run is no change', async () => {
  const cluster = await simulate({ nodes: 1 });
  const { docker } = cluster;
  for (const Name of ['a', 'b', 'used']) await docker.ok('POST', '/networks/create', { Name, Driver: 'overlay' });
  await docker.create('still', { replicas: 0, TaskTemplate: { Networks: [{ Target: 'used' }] } });
  for (const name of ['web', 'api']) await docker.create(name, { replicas: 4 });
  await cluster.advance(10);
  await cluster.addNode();
  await cluster.advance(10);
  const ci = await clientAs(cluster, 'ci');
  await ci.ok('POST', '/starling/rebalance', { Services: [], DryRun: true });
  await ci.ok('POST', '/starling/rebalance', { Services: [], DryRun: false });
  await ci.ok('POST', '/networks/prune');
  expect((await lines(cluster, 'token=ci')).sort()).toEqual([
    'network.remove a ok',
    'network.remove b ok',
    'service.update api ok',
    'service.update web ok',
  ]);
});

test('a join names its host', async () => {
  expect(await lines(await simulate({ nodes: 1 }))).toEqual(['agent.join n1 ok']);
});

test("a registry's refusal is not the cluster's", async () => {
  const cluster = await simulate({ nodes: 0 });
  const { context } = cluster;
  const login = route('POST', '/auth', 'registry.call', (c) => c.json({}, 401));
  const app = new Hono().post(login.path, audited(context, login, guard(context, login, true)), login.handle);
  await cluster.until(app.request('/auth', { method: 'POST' }));
  await (await clientAs(cluster, 'viewer', 'viewer')).call('POST', '/auth', {});
  expect(await lines(cluster)).toEqual(['token.create viewer ok', 'registry.call - refused']);
});

test('a rotation of the cluster key has one record', async () => {
  const cluster = await simulate({ nodes: 0 });
  const post = (step, body) => cluster.until(cluster.docker.ok('POST', `/starling/cluster-key/${step}`, body));
  const rotation = await post('rotate', {});
  while (!(await post('continue', rotation)).isDone);
  expect(await lines(cluster)).toEqual(['cluster-key.rotate - ok']);
});

test("a manager's call has its service's name, and an operator cannot claim one", async () => {
  const cluster = await simulate({ nodes: 0 });
  const node = await cluster.addNode({}, 'Manager');
  const headers = { 'starling-service': 'tool' };
  await cluster.clientWith(node.secret).ok('POST', '/services/create', serviceSpec('a'), headers);
  await (await clientAs(cluster, 'ci')).ok('POST', '/services/create', serviceSpec('b'), headers);
  expect(await trailOf(cluster, 'token=service:tool')).toMatchObject([{ Node: node.id, Object: 'a' }]);
});

test('a session does not open if its record cannot be written', async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web');
  const send = vi.spyOn(cluster.queues, 'send');
  vi.spyOn(cluster.ports.state, 'commit').mockRejectedValueOnce(new Error('the table is away'));
  const { status } = await cluster.docker.call('POST', '/starling/exec', { Target: 'web', Command: ['id'] });
  expect([status, send.mock.calls]).toEqual([500, []]);
  cluster.logged.length = 0;
});

test.each([
  [99, [100]],
  [100, [1, 100, 1]],
])('a new route that commits %i writes has its record, in commits of %j', async (count, sizes) => {
  const cluster = await simulate({ nodes: 0 });
  const { context } = cluster;
  const paint = route('POST', '/things/:id', 'thing.paint', async (c) => {
    await context.store.write((commit) => {
      for (let at = 0; at < count; at++) commit.create({ pk: 'things', sk: `${at}` }, {});
    });
    return c.json({});
  });
  const app = new Hono().post(paint.path, audited(context, paint, guard(context, paint, true)), paint.handle);
  const commit = vi.spyOn(cluster.ports.state, 'commit');
  await cluster.until(app.request('/things/fence', { method: 'POST' }));
  expect(commit.mock.calls.map(([writes]) => writes.length)).toEqual(sizes);
  expect(await lines(cluster)).toEqual(['thing.paint fence ok']);
});

test('a backup is recorded once, even while it pauses writes, and does not hold the trail', async () => {
  const cluster = await simulate({ nodes: 1 });
  const { items } = await cluster.docker.ok('POST', '/starling/backup/page', { pause: true });
  await cluster.clientWith(undefined).call('GET', '/nodes');
  await cluster.docker.ok('POST', '/starling/backup/end', {});
  expect(items.filter(isOfAudit)).toEqual([]);
  expect((await lines(cluster)).slice(1)).toEqual(['backup.create - started', 'node.read - refused']);
});

test('pages, times and filters give each record once and in order', async () => {
  const cluster = await simulate({ nodes: 0 });
  const start = cluster.clock.now();
  const names = Array.from({ length: 30 }, (_, at) => `c${at}`);
  for (const [at, Name] of names.entries()) {
    await cluster.docker.ok('POST', '/configs/create', { Name, Data: 'eA==' });
    if (at % 10 === 9) await cluster.clock.advance(1000);
  }
  const listed = async (query: string) => (await trailOf(cluster, query)).map((entry) => entry.Object);
  for (const limit of [1, 7, 500]) expect(await listed(`limit=${limit}`)).toEqual(names);
  expect(await listed(`limit=3&since=${start + 1000}&until=${start + 1000}`)).toEqual(names.slice(10, 20));
  expect((await cluster.docker.call('GET', '/starling/audit?limit=501')).status).toBe(400);
});

test.each([
  [undefined, 90],
  [2, 2],
])('set to %s days, the embedded backend deletes records after %i', async (setting, kept) => {
  const cluster = await simulate({ nodes: 0 });
  cluster.auditDays = setting;
  await cluster.replaceServer();
  await clientAs(cluster, 'ci');
  const afterDays = async (days: number) => {
    await cluster.stopServer();
    await cluster.clock.advance(days * DAY_MS);
    await cluster.startServer();
    await cluster.advance(300);
    return [(await trailOf(cluster)).length, (await storedAudit(cluster)).length];
  };
  expect(await afterDays(kept - 1)).toEqual([1, 1]);
  expect(await afterDays(1)).toEqual([0, 0]);
});

async function inTheCloud(seed: number) {
  const random = seededRandom(seed);
  const cluster: SimCluster = new SimCluster(random, (ports) => deployFaultyCloud(ports, weather));
  const weather = new Weather(cluster.clock, random);
  await cluster.startServer();
  return { cluster, weather };
}

describe('on several processes', () => {
  test.each(['stranger', 'known'] as const)("a %s caller's refusals are bounded, and the rest counted", async (who) => {
    const { cluster } = await inTheCloud(1);
    // The processes' clocks differ, and must all be in one hour.
    await cluster.advance(30);
    const client = who === 'known' ? await clientAs(cluster, 'viewer', 'viewer') : cluster.clientWith('wrong');
    const commit = vi.spyOn(cluster.ports.state, 'commit');
    for (let count = 0; count < 500; count++) await client.call('DELETE', `/services/s${count}`);
    const refusals = (await trailOf(cluster)).filter(({ Outcome }) => Outcome === 'refused');
    const [summary, ...single] = refusals.sort((a, b) => (b.Count ?? 0) - (a.Count ?? 0));
    expect(single).toHaveLength(ALLOWANCE[who]);
    expect(summary.Count).toBeGreaterThanOrEqual((500 - ALLOWANCE[who]) / 2);
    expect(summary.Count).toBeLessThanOrEqual(500 - ALLOWANCE[who]);
    expect(commit.mock.calls.length).toBeLessThan(ALLOWANCE[who] + 50);
  });

  test.each([1, 2, 3])('a change has its record, and a record its change, through storm %i', async (seed) => {
    const { cluster, weather } = await inTheCloud(seed);
    const { docker } = cluster;
    const create = (at: number) =>
      at % 2
        ? docker.call('POST', '/secrets/create', { Name: `o${at}`, Data: 'eA==' })
        : docker.call('POST', '/services/create', serviceSpec(`o${at}`, { replicas: 0 }));
    const acknowledged = new Set<string>();
    weather.isStormy = true;
    for (let at = 0; at < 200; at += 4) {
      // The same name twice, so that commits clash.
      const calls = [at, at, at + 1, at + 2, at + 3].map(async (each) => {
        if ((await create(each)).status === 201) acknowledged.add(`o${each}`);
      });
      await cluster.until(Promise.all(calls));
    }
    weather.isStormy = false;
    await cluster.advance(5);

    const made = [...(await docker.get('/services')), ...(await docker.get('/secrets'))].map(({ Spec }) => Spec.Name);
    const recorded = (await trailOf(cluster)).filter(({ Outcome }) => Outcome === 'ok').map((entry) => entry.Object);
    expect(recorded.sort()).toEqual(made.sort());
    // Some calls died before their commit, and some after it.
    expect(made.length).toBeLessThan(200);
    expect(made.length).toBeGreaterThan(acknowledged.size);
  });
});
