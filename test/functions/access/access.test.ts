import { expect, test, vi } from 'vitest';
import { newNodeSecret } from '../../../core/protocol/credentials.ts';
import { createContext } from '../../../functions/app/context.ts';
import { clusterKey } from '../../../functions/cluster/records.ts';
import { simulate } from '../../support/sim/cluster.ts';

const newToken = async (cluster, Name, Role) =>
  (await cluster.docker.ok('POST', '/starling/tokens', { Name, Role })).Token;

const joinWith = (cluster, token, secret = newNodeSecret(cluster.random)) =>
  cluster.clientWith(token).call('POST', '/agent/v1/join', {
    secret,
    address: '192.0.2.99',
    description: cluster.node('n1').engine.description,
  });

test("a node's access follows its role from one request to the next", async () => {
  const cluster = await simulate({ nodes: 1 });
  const client = cluster.clientWith(cluster.node('n1').secret);
  const refused = { status: 403, body: { code: 'not-a-manager' } };
  expect(await client.call('GET', '/services')).toMatchObject(refused);
  await cluster.docker.updateNode('n1', { Role: 'manager' });
  await client.create('web');
  expect(await client.get('/services')).toMatchObject([{ Spec: { Name: 'web' } }]);
  await client.updateNode('n1', { Role: 'worker' });
  expect(await client.call('DELETE', '/services/web')).toMatchObject(refused);
});

test('a stream ends soon after its node is demoted or its token removed', async () => {
  const cluster = await simulate({ nodes: 0 });
  const manager = await cluster.addNode({}, 'Manager');
  await cluster.docker.create('web');
  const token = await newToken(cluster, 'reader', 'read-only');
  const open = (bearer, path) => cluster.until(cluster.fetch(path, { headers: { Authorization: `Bearer ${bearer}` } }));
  const following = new Set();
  for (const [name, bearer] of Object.entries({ manager: manager.secret, token })) {
    for (const path of ['/v1.41/events', '/services/web/logs?stdout=1&follow=1', '/nodes/n1/logs?stdout=1&follow=1']) {
      const response = await open(bearer, path);
      following.add(`${name} ${path}`);
      void response.text().then(() => following.delete(`${name} ${path}`));
    }
  }
  await cluster.advance(10);
  expect(following.size).toBe(6);
  await cluster.docker.updateNode('n1', { Role: 'worker' });
  await cluster.advance(3);
  expect([...following].map((each) => each.split(' ')[0])).toEqual(['token', 'token', 'token']);

  const logs = (await open(token, '/services/web/logs?stdout=1&follow=1')).text();
  await cluster.docker.ok('DELETE', '/starling/tokens/reader');
  await cluster.advance(3);
  expect(following.size).toBe(0);
  expect(await logs).toContain("not one of the cluster's operator tokens");
});

test('a stream that is never read, or whose reader has gone, is not checked again', async () => {
  const cluster = await simulate({ nodes: 0 });
  const headers = { Authorization: `Bearer ${await newToken(cluster, 'reader', 'read-only')}` };
  await cluster.fetch('/events', { method: 'HEAD', headers });
  const reader = (await cluster.fetch('/events', { headers })).body.getReader();
  void reader.read();
  await cluster.advance(1);
  await reader.cancel();
  const get = vi.spyOn(cluster.context.store, 'get');
  await cluster.advance(10);
  expect(get.mock.calls.filter(([{ pk }]) => pk === 'tokens')).toEqual([]);
});

test('a read-only token is shown no join token', async () => {
  const cluster = await simulate({ nodes: 0 });
  const reader = cluster.clientWith(await newToken(cluster, 'reader', 'read-only'));
  expect((await reader.get('/swarm')).JoinTokens).toEqual({ Worker: '', Manager: '' });
  expect(JSON.stringify(await reader.get('/info'))).not.toContain('SWMTKN');
});

test('the table holds no secret that lets anyone in', async () => {
  const cluster = await simulate({ nodes: 1 });
  const { Worker, Manager } = (await cluster.docker.get('/swarm')).JoinTokens;
  const secrets = [Worker, Manager, await newToken(cluster, 'ci', 'admin'), cluster.node('n1').secret];
  const stored = JSON.stringify([...cluster.storage.state.range(Buffer.of(0), Buffer.of(255))]);
  expect(stored).toContain('ci');
  for (const secret of secrets) expect(stored).not.toContain(secret.slice(-25));
});

test('a removed token stops working, and the last admin cannot lock everyone out', async () => {
  const cluster = await simulate({ nodes: 0 });
  const first = cluster.clientWith(await newToken(cluster, 'first', 'admin'));
  const second = cluster.clientWith(await newToken(cluster, 'second', 'admin'));
  await expect(newToken(cluster, 'FIRST', 'admin')).rejects.toThrow(/409/);
  await second.ok('DELETE', '/starling/tokens/first');
  expect((await first.call('GET', '/info')).status).toBe(401);
  await expect(second.ok('DELETE', '/starling/tokens/second')).rejects.toThrow(/409 .*last admin token/);
  expect(await second.get('/starling/tokens')).toEqual([
    {
      ID: expect.any(String),
      Name: 'second',
      Role: 'admin',
      LastUsedAt: expect.any(String),
      CreatedAt: expect.any(String),
    },
  ]);
});

test('the join token gives the role, and rotating it shuts out only new nodes with the old one', async () => {
  const cluster = await simulate({ nodes: 1 });
  const before = await cluster.docker.get('/swarm');
  expect(before.JoinTokens.Worker).toMatch(/^SWMTKN-1-[0-9a-z]{50}-[0-9a-z]{25}$/);
  await cluster.docker.ok('POST', `/swarm/update?version=${before.Version.Index}&rotateWorkerToken=true`, before.Spec);
  expect((await joinWith(cluster, before.JoinTokens.Worker)).status).toBe(401);
  const { body } = await joinWith(cluster, before.JoinTokens.Manager);
  expect((await cluster.docker.get(`/nodes/${body.nodeId}`)).Spec.Role).toBe('manager');
  expect((await cluster.clientWith(cluster.node('n1').secret).call('POST', '/agent/v1/heartbeat')).status).toBe(200);
});

test('joining again changes nothing, and a removed identity stays out', async () => {
  const cluster = await simulate({ nodes: 1 });
  const { Manager } = (await cluster.docker.get('/swarm')).JoinTokens;
  const { id, secret } = cluster.node('n1');
  expect((await joinWith(cluster, Manager, secret)).body.nodeId).toBe(id);
  expect(await cluster.docker.get('/nodes')).toMatchObject([{ Spec: { Role: 'worker' } }]);

  const { credentials } = await cluster.clientWith(secret).ok('POST', '/agent/v1/queue');
  await cluster.docker.ok('DELETE', '/nodes/n1?force=1');
  expect(await joinWith(cluster, Manager, secret)).toMatchObject({ status: 401, body: { code: 'node-removed' } });
  expect(cluster.queues.holderOf(credentials.sessionToken)).toBeUndefined();
});

test("a node cannot touch another's task, lower a state, or give itself a role or a label", async () => {
  const cluster = await simulate({ nodes: 2 });
  await cluster.docker.create('web');
  const [task] = await cluster.docker.tasks('web');
  const report = (node, state, taskId = task.ID) =>
    cluster.clientWith(node.secret).ok('POST', '/agent/v1/statuses', {
      statuses: [{ taskId, status: { state, message: state, timestamp: 0 } }],
    });
  const owner = cluster.node(task.NodeID);
  const other = cluster.nodes.find((node) => node !== owner);

  expect(await report(other, 'failed')).toEqual({ refused: [task.ID] });
  for (const state of ['preparing', 'remove', 'orphaned']) await report(owner, state);
  expect(await report(owner, 'failed', 'z'.repeat(25))).toEqual({ refused: [] });
  expect(await cluster.docker.tasks('web')).toEqual([task]);

  const client = cluster.clientWith(other.secret);
  expect((await client.get('/agent/v1/assignments')).tasks).toEqual([]);
  const spec = { Role: 'manager', Labels: { a: 'b' } };
  await client.ok('PUT', '/agent/v1/description', {
    address: other.address,
    description: other.engine.description,
    spec,
  });
  expect((await cluster.docker.get(`/nodes/${other.id}`)).Spec).toEqual({
    Role: 'worker',
    Labels: {},
    Availability: 'active',
  });
});

test('data of a newer format is refused', async () => {
  const { context, ports } = await simulate({ nodes: 0 });
  const stored = await context.store.get(clusterKey);
  await context.store.write((commit) => commit.update(stored, { ...stored.value, format: 3 }));
  await expect(createContext(ports)).rejects.toThrow(/has format 3.*reads up to format 2/);
});
