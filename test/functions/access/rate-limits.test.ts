import { expect, test } from 'vitest';
import { AGENT_API, NODE_REMOVED } from '../../../core/protocol/agent.ts';
import { Buckets, FAILED_LOGIN_RATE, TOKEN_RATE } from '../../../functions/access/rate-limits.ts';
import { createApi } from '../../../functions/app/api.ts';
import { simulate } from '../../support/sim/cluster.ts';

const NAT = '198.51.100.7';

async function setUp() {
  const cluster = await simulate({ nodes: 2 });
  const api = createApi(cluster.context, { trusted: false });
  const call = (bearer, path = '/version', { address = NAT, method = 'GET', headers = {} } = {}) =>
    api.request(path, { method, headers: { ...headers, Authorization: `Bearer ${bearer}` } }, { address });
  const token = async (Name) => (await cluster.docker.ok('POST', '/starling/tokens', { Name, Role: 'admin' })).Token;
  const heartbeat = (node) => call(node.secret, `${AGENT_API}/heartbeat`, { method: 'POST' });
  return { cluster, call, token, heartbeat };
}

test('a token past its limit is told when to come back, and holds up no other', async () => {
  const { cluster, call, token } = await setUp();
  const [busy, other] = [await token('busy'), await token('other')];
  for (let count = 0; count < TOKEN_RATE.burst; count++) expect((await call(busy)).status).toBe(200);
  const refused = await call(busy);
  expect([refused.status, refused.headers.get('Retry-After')]).toEqual([429, '1']);
  expect((await refused.json()).message).toContain('token busy');
  expect((await call(other)).status).toBe(200);
  await cluster.advance(1);
  expect((await call(busy)).status).toBe(200);
});

test('failed logins are limited by address, and shut out nobody else who calls from it', async () => {
  const { cluster, call, token, heartbeat } = await setUp();
  const [valid, [kept, removed]] = [await token('ci'), cluster.nodes];
  await removed.stop();
  await cluster.docker.ok('DELETE', `/nodes/${removed.id}?force=1`);
  for (let count = 0; count < FAILED_LOGIN_RATE.burst; count++) expect((await call('wrong')).status).toBe(401);

  const refused = await call('wrong', '/version', { headers: { 'X-Forwarded-For': '203.0.113.1' } });
  expect([refused.status, refused.headers.get('Retry-After')]).toEqual([429, '1']);
  expect((await call('wrong', '/version', { address: '203.0.113.1' })).status).toBe(401);
  expect([(await call(valid)).status, (await heartbeat(kept)).status]).toEqual([200, 200]);
  const farewell = await heartbeat(removed);
  expect([farewell.status, (await farewell.json()).code]).toEqual([401, NODE_REMOVED]);
  await cluster.advance(1);
  expect((await call('wrong')).status).toBe(401);
});

test('buckets let the rate through for ever, outlast a clock that is set back, and forget the quietest caller', () => {
  let now = 1e9;
  const buckets = new Buckets({ perSecond: 1, burst: 1 }, { now: () => now });
  for (let count = 0; count < 100; count++, now += 1000) expect([buckets.take('a'), buckets.take('a')]).toEqual([0, 1]);
  now = 0;
  expect(buckets.take('a')).toBe(1);
  now = 1000;
  expect(buckets.take('a')).toBe(0);
  for (let caller = 0; caller < 10_000; caller++) buckets.take(String(caller));
  expect(buckets.take('a')).toBe(0);
});
