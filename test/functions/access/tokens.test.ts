import { expect, test, vi } from 'vitest';
import { idOfSecret, parseToken } from '../../../core/protocol/credentials.ts';
import { tokens } from '../../../functions/access/records.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { labelsOf } from './two-teams.ts';

async function withTokens() {
  const cluster = await simulate({ nodes: 0 });
  const { docker } = cluster;
  const token = async (Name: string, Role: string, limits = {}) =>
    cluster.clientWith((await docker.ok('POST', '/starling/tokens', { Name, Role, ...limits })).Token);
  return { cluster, docker, token };
}

test('a token that expires stops working then, and so does its open stream', async () => {
  const { cluster, token } = await withTokens();
  const brief = await token('brief', 'viewer', { ExpiresInSeconds: 10 });
  let hasEnded = false;
  void (await brief.send('/events', {})).text().finally(() => {
    hasEnded = true;
  });
  await cluster.advance(9);
  expect([(await brief.call('GET', '/info')).status, hasEnded]).toEqual([200, false]);
  await cluster.advance(1);
  expect(await brief.call('GET', '/info')).toMatchObject({
    status: 401,
    body: { message: expect.stringContaining('has expired') },
  });
  await cluster.advance(2);
  expect(hasEnded).toBe(true);
});

test('an admin that expires does not stand in for the last one', async () => {
  const { token } = await withTokens();
  const lasting = await token('lasting', 'admin');
  await token('brief', 'admin', { ExpiresInSeconds: 3600 });
  await expect(lasting.ok('DELETE', '/starling/tokens/lasting')).rejects.toThrow(/409 .*last admin token/);
  await lasting.ok('DELETE', '/starling/tokens/brief');
});

test('a use is written down once in five minutes, and never fails the request', async () => {
  const { cluster, docker, token } = await withTokens();
  const ci = await token('ci', 'viewer');
  const lastUse = async () => (await docker.get('/starling/tokens'))[0].LastUsedAt;
  const now = () => new Date(cluster.clock.now()).toISOString();
  expect(await lastUse()).toBeUndefined();
  const first = now();
  await ci.get('/info');
  await cluster.advance(290);
  await ci.get('/info');
  expect(await lastUse()).toBe(first);
  await cluster.advance(10);
  await ci.get('/info');
  expect(await lastUse()).toBe(now());

  await cluster.advance(300);
  vi.spyOn(cluster.context.auxiliary, 'write').mockRejectedValueOnce(new Error('throttled'));
  await ci.get('/info');
  expect(cluster.logged.at(-1)).toMatchObject({ level: 'warn', message: "cannot note a token's use" });
});

test('whoami gives the role, the limits, and only the actions that some route allows', async () => {
  const { docker, token } = await withTokens();
  await docker.ok('POST', '/networks/create', { Name: 'proxy', Driver: 'overlay' });
  const limits = { Stacks: ['shop'], Networks: ['proxy'] };
  const ci = await token('ci', 'deployer', { ...limits, ExpiresInSeconds: 86_400 });
  const expected = { Name: 'ci', Role: 'deployer', ...limits, ExpiresAt: '2025-01-02T00:00:00.000Z' };
  expect(await docker.get('/starling/tokens')).toMatchObject([expected]);
  const { Actions, ...holder } = (await ci.get('/starling/whoami')) as { Actions: string[] };
  expect(holder).toEqual(expected);
  expect(Actions).toEqual(expect.arrayContaining(['stack.deploy', 'task.exec', 'node.read']));
  expect(Actions.filter((action) => /^(probe|token|join-token|host)\.|(node|network)\.update/.test(action))).toEqual(
    [],
  );

  expect(await (await token('old', 'read-only')).get('/starling/whoami')).toMatchObject({ Role: 'viewer' });
  expect(await docker.get('/starling/whoami')).toMatchObject({
    Role: 'admin',
    Actions: expect.arrayContaining(['token.create', 'join-token.read']),
  });
});

test('a grant that makes no sense, or whose names could be of two stacks, is refused', async () => {
  const { docker, token } = await withTokens();
  await docker.create('bank_eu_web', { Labels: labelsOf('bank_eu'), replicas: 0 });
  await token('shop', 'deployer', { Stacks: ['shop'] });
  for (const [Role, limits, words] of [
    ['deployer', {}, /400 .*needs a stack/],
    ['admin', { Stacks: ['shop'] }, /400 .*cannot be limited/],
    ['viewer', { Networks: ['ingress'] }, /400 .*give --stack/],
    ['deployer', { Stacks: ['a b'] }, /400 .*up to 63 letters/],
    ['deployer', { Stacks: ['a'], Networks: ['host'] }, /400 .*cannot be shared/],
    ['deployer', { Stacks: ['a'], Networks: ['ingress'] }, /400 .*cannot be shared/],
    ['deployer', { Stacks: ['a'], Networks: ['none'] }, /404 .*network none/],
    ['viewer', { ExpiresInSeconds: 0 }, /400 .*at least a second/],
    ['viewer', { ExpiresInSeconds: 1e12 }, /400 .*at most 3650 days/],
    ['deployer', { Stacks: ['a', 'a_b'] }, /409 .*a_b_data/],
    ['deployer', { Stacks: ['bank'] }, /409 .*bank and bank_eu/],
    ['deployer', { Stacks: ['shop_test'] }, /409 .*shop_test and shop/],
    ['deployer', { Stacks: ['Shop'] }, /409 .*Shop and shop/],
  ] as const) {
    await expect(token('new', Role, limits)).rejects.toThrow(words);
  }
  await token('new', 'deployer', { Stacks: ['shop', 'shop-test', 'bank_eu'] });
});

test('of two grants at once whose names could be of either stack, one is refused', async () => {
  const { cluster, docker } = await withTokens();
  const grant = (Name) => docker.call('POST', '/starling/tokens', { Name, Role: 'deployer', Stacks: [Name] });
  const replies = await cluster.until(Promise.all(['shop', 'shop_eu'].map(grant)));
  expect(replies.map(({ status }) => status).sort()).toEqual([201, 409]);
});

test.each([
  [{}, true],
  [{ Stacks: ['shop'] }, false],
  [{ ExpiresInSeconds: 60 }, false],
])('a token with the limits %j is where the first release looks for it: %s', async (limits, isFound) => {
  const { cluster, docker } = await withTokens();
  const { Token } = await docker.ok('POST', '/starling/tokens', { Name: 'ci', Role: 'viewer', ...limits });
  await cluster.clientWith(Token).get('/info');
  const stored = await cluster.context.store.get(tokens.at(idOfSecret(parseToken(Token).secret)));
  expect(stored !== undefined).toBe(isFound);
});
