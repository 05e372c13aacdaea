import { expect, test } from 'vitest';
import { DASHBOARD_HEADER, LINKS_PATH, SESSION_PATH } from '../../../core/protocol/dashboard.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { DockerClient } from '../../support/sim/docker.ts';

const ORIGIN = 'https://cluster.test:2378';
const WHOAMI = '/starling/whoami';

const browserOf = (cluster: SimCluster, headers: Record<string, string>) =>
  new DockerClient((path, init) =>
    cluster.until(cluster.fetch(ORIGIN + path, { ...init, headers: { ...headers, ...init.headers } })),
  );

const codeFrom = async (client: DockerClient) => (await client.ok('POST', LINKS_PATH)).Path.split('=')[1];
const redeem = (cluster, code) => browserOf(cluster, { Authorization: `Bearer ${code}` }).call('POST', SESSION_PATH);

async function signIn(cluster: SimCluster, client: DockerClient) {
  const { headers, body } = await redeem(cluster, await codeFrom(client));
  const [setCookie, key] = [headers.get('Set-Cookie'), body.Key];
  const [Cookie] = setCookie.split(';');
  return { setCookie, Cookie, key, browser: browserOf(cluster, { Cookie, [DASHBOARD_HEADER]: key }) };
}

async function withToken(fields: object = {}) {
  const cluster = await simulate({ nodes: 0 });
  const { Token } = await cluster.docker.ok('POST', '/starling/tokens', { Name: 'ops', Role: 'admin', ...fields });
  return { cluster, client: cluster.clientWith(Token) };
}

const statusOf = async (browser: DockerClient, headers = {}) =>
  (await browser.call('GET', WHOAMI, undefined, headers)).status;

test("a session has its token's rights and scope", async () => {
  const { cluster, client } = await withToken({ Role: 'viewer', Stacks: ['shop'] });
  const { browser, setCookie } = await signIn(cluster, client);
  expect(setCookie).toMatch(/^__Host-starling-2378=\w{25}; Max-Age=43200; Path=\/; HttpOnly; Secure; SameSite=Strict$/);
  expect(await browser.get(WHOAMI)).toEqual(await client.get(WHOAMI));
  expect((await browser.call('POST', '/services/create', {})).status).toBe(403);
});

test.each(['ops', 'local:socket'])('the audit trail names %s for what its session does', async (name) => {
  const { cluster, client } = await withToken();
  const { browser } = await signIn(cluster, name === 'ops' ? client : cluster.docker);
  await browser.create('web');
  const { Entries } = await cluster.docker.get(`/starling/audit?token=${name}`);
  expect(Entries.map(({ Action }) => Action)).toEqual(
    expect.arrayContaining(['session.invite', 'session.open', 'service.create']),
  );
});

test('of browsers that race for a link, one is signed in', async () => {
  const { cluster, client } = await withToken();
  const code = await codeFrom(client);
  const replies = await Promise.all([1, 2, 3].map(() => redeem(cluster, code)));
  expect(replies.map(({ status }) => status).sort()).toEqual([201, 401, 401]);
});

test('a link expires, and is no credential for anything else', async () => {
  const { cluster, client } = await withToken();
  const [early, late] = [await codeFrom(client), await codeFrom(client)];
  expect(await statusOf(cluster.clientWith(early))).toBe(401);
  await cluster.advance(299);
  expect((await redeem(cluster, early)).status).toBe(201);
  await cluster.advance(1);
  expect((await redeem(cluster, late)).body.message).toContain('has expired');
});

test.each([
  ['after twelve hours', {}, ({ cluster }) => cluster.advance(12 * 3600)],
  ['when its token expires', { ExpiresInSeconds: 60 }, ({ cluster }) => cluster.advance(60)],
  ['when its token is revoked', {}, ({ cluster }) => cluster.docker.ok('DELETE', '/starling/tokens/ops')],
  ['when it signs out', {}, ({ browser }) => browser.ok('DELETE', SESSION_PATH)],
])('a session ends %s', async (_, fields, end) => {
  const { cluster, client } = await withToken(fields);
  const { browser } = await signIn(cluster, client);
  expect(await statusOf(browser)).toBe(200);
  await end({ cluster, browser });
  expect(await statusOf(browser)).toBe(401);
});

test('a session cannot renew itself', async () => {
  const { cluster, client } = await withToken();
  for (const owner of [client, cluster.docker]) {
    const { browser } = await signIn(cluster, owner);
    expect((await browser.call('POST', LINKS_PATH)).status).toBe(403);
    expect((await browser.call('POST', SESSION_PATH)).status).toBe(401);
  }
});

test("the cookie counts only beside the page's key, and from the page's own origin", async () => {
  const { cluster, client } = await withToken();
  const { browser, Cookie, key } = await signIn(cluster, client);
  for (const half of [{ Cookie }, { Cookie, [DASHBOARD_HEADER]: '1' }, { [DASHBOARD_HEADER]: key }]) {
    expect(await statusOf(browserOf(cluster, half))).toBe(401);
  }
  expect(await statusOf(browser, { Origin: ORIGIN })).toBe(200);
  expect(await statusOf(browser, { Origin: 'https://cluster.test:8080' })).toBe(401);
  expect(await statusOf(browser, { 'Sec-Fetch-Site': 'same-site' })).toBe(401);
  expect(await statusOf(browser, { 'Sec-Fetch-Site': 'same-origin', Origin: 'https://proxy.test' })).toBe(200);
});
