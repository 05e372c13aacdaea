import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { parseRegistryList } from '../../../core/engine/image-reference.ts';
import { simulate } from '../../support/sim/cluster.ts';
import type { Answer, SeenRequest, SimInternet } from '../../support/sim/internet.ts';

const digestOf = (body: string) => `sha256:${createHash('sha256').update(body).digest('hex')}`;
const base64 = (text: string) => Buffer.from(text).toString('base64');

const ARM = { architecture: 'arm64', os: 'linux', variant: 'v8' };
const AMD = { architecture: 'amd64', os: 'linux' };
const CONFIG = JSON.stringify({ ...ARM, config: { Env: ['A=1'] } });
const MANIFEST = JSON.stringify({ schemaVersion: 2, config: { digest: digestOf(CONFIG) } });
const INDEX = JSON.stringify({ schemaVersion: 2, manifests: [{ platform: AMD }, { platform: ARM }, {}] });
const LOGIN = { username: 'team', password: 'MARKER:pässword' };
const BASIC = `Basic ${base64('team:MARKER:pässword')}`;

const index = (): Answer => ({ body: INDEX });
const redirectTo = (location: string) => (): Answer => ({ status: 307, headers: { location } });
const challenge = (header: string) => (): Answer => ({ status: 401, headers: { 'www-authenticate': header } });
const behind =
  (authorization: string, header: string, site: (request: SeenRequest) => Answer = index) =>
  (request: SeenRequest) =>
    request.headers.authorization === authorization ? site(request) : challenge(header)();

async function setUp() {
  const cluster = await simulate({ nodes: 0 });
  async function inspect(image: string, login?: object) {
    const headers: Record<string, string> = login ? { 'X-Registry-Auth': base64(JSON.stringify(login)) } : {};
    const reply = await cluster.docker.call('GET', `/v1.44/distribution/${image}/json`, undefined, headers);
    expect(JSON.stringify([reply.body, cluster.logged])).not.toContain('MARKER');
    expect(cluster.internet.connections.filter(({ destroyed }) => !destroyed)).toEqual([]);
    return reply;
  }
  return { cluster, internet: cluster.internet, inspect };
}

const refusal = (status: number, words: string) => ({ status, body: { message: expect.stringContaining(words) } });

test("a service's lookup takes its stored login only where an update would", async () => {
  const { cluster, internet } = await setUp();
  for (const host of ['r.test', 'other.test']) internet.serve(host, behind(BASIC, 'Basic realm="r"'));
  const Labels = { 'com.docker.stack.namespace': 'shop' };
  const spec = { Name: 'shop_web', Labels, TaskTemplate: { ContainerSpec: { Image: 'r.test/web:1' } } };
  await cluster.docker.call('POST', '/services/create', spec, { 'X-Registry-Auth': base64(JSON.stringify(LOGIN)) });
  const team = { Name: 'team', Role: 'deployer', Stacks: ['shop'] };
  const deployer = cluster.clientWith((await cluster.docker.ok('POST', '/starling/tokens', team)).Token);
  const statuses = [];
  for (const client of [cluster.docker, deployer]) {
    for (const image of ['r.test/web:2', 'r.test/api:1', 'other.test/web:1', 'NOT AN IMAGE']) {
      statuses.push((await client.call('GET', `/starling/services/shop_web/distribution?image=${image}`)).status);
    }
  }
  expect(statuses).toEqual([200, 200, 401, 400, 200, 401, 401, 400]);
  expect(internet.requests.filter(({ url, headers }) => url.host === 'other.test' && headers.authorization)).toEqual(
    [],
  );
});

describe('an image', () => {
  test.each([
    ['nginx', 'registry-1.docker.io/v2/library/nginx/manifests/latest'],
    ['docker.io/nginx:1', 'registry-1.docker.io/v2/library/nginx/manifests/1'],
    ['index.docker.io/team/web:1', 'registry-1.docker.io/v2/team/web/manifests/1'],
    ['r.test:5000/a/json/c:1', 'r.test:5000/v2/a/json/c/manifests/1'],
    [`r.test:5000/web:1%40${digestOf(INDEX)}`, `r.test:5000/v2/web/manifests/${digestOf(INDEX)}`],
  ])('named %s is looked up at %s', async (image, url) => {
    const { internet, inspect } = await setUp();
    for (const host of ['registry-1.docker.io', 'r.test:5000']) internet.serve(host, index);
    expect((await inspect(image)).body).toEqual({
      Descriptor: { mediaType: 'application/vnd.oci.image.index.v1+json', digest: digestOf(INDEX), size: INDEX.length },
      Platforms: [AMD, ARM],
    });
    expect(internet.requests.map((request) => request.url.href)).toEqual([`https://${url}`]);
  });

  test("with Docker's manifest list keeps that type", async () => {
    const { internet, inspect } = await setUp();
    const mediaType = 'application/vnd.docker.distribution.manifest.list.v2+json';
    internet.serve('r.test', () => ({ body: JSON.stringify({ ...JSON.parse(INDEX), mediaType }) }));
    expect((await inspect('r.test/web')).body).toMatchObject({ Descriptor: { mediaType }, Platforms: [AMD, ARM] });
    expect(internet.requests[0].headers.accept).toContain(mediaType);
  });

  test('with one manifest takes its platform from a configuration that matches its digest', async () => {
    const { internet, inspect } = await setUp();
    let config = CONFIG;
    internet.serve('r.test', ({ url }) => ({ body: url.pathname.includes('/blobs/') ? config : MANIFEST }));
    expect((await inspect('r.test/web')).body.Platforms).toEqual([ARM]);
    config = JSON.stringify(AMD);
    expect(await inspect('r.test/web')).toMatchObject(refusal(502, 'does not match its digest'));
  });

  test.each<[string, Answer, number, string]>([
    ['web', { body: INDEX, headers: { 'docker-content-digest': digestOf('') } }, 502, 'does not match its digest'],
    [`web@${digestOf('')}`, { body: INDEX }, 502, 'does not match its digest'],
    ['web', { body: '<html>MARKER' }, 502, 'no manifest that Starling can read'],
    ['web', { body: '{"schemaVersion":2,"config":{"digest":"../x"}}' }, 502, 'no manifest that Starling can read'],
    ['web', { body: ' '.repeat(4 * 1024 * 1024 + 1), stalls: true }, 502, 'more than 4194304 bytes'],
    ['web', { body: '{', stalls: true }, 502, 'within 15 s'],
    ['web', { status: 302, headers: { location: '/again' } }, 502, 'redirected more than 5 times'],
    ['web', { status: 429, body: 'MARKER' }, 502, 'r.test answered 429'],
    ['web', { status: 404 }, 404, 'r.test has no latest in web'],
    ['Web', {}, 400, 'invalid reference format'],
    [`web@md5:${'0'.repeat(32)}`, {}, 400, 'invalid digest'],
  ])('is refused with the cause (%#)', async (name, answer, status, words) => {
    const { internet, inspect } = await setUp();
    internet.serve('r.test', () => answer);
    expect(await inspect(`r.test/${name}`)).toMatchObject(refusal(status, words));
  });

  test('whose registry is out of reach fails within three seconds', async () => {
    const { cluster, internet, inspect } = await setUp();
    internet.dns.set('silent.test', ['203.0.113.9']);
    const start = cluster.clock.now();
    expect(await inspect('nginx')).toMatchObject(refusal(502, 'ENOTFOUND'));
    expect(await inspect('silent.test/web')).toMatchObject(refusal(502, 'no connection within 3 s'));
    expect(cluster.clock.now() - start).toBeLessThan(3200);
    expect(await inspect('r.test:99999/web')).toMatchObject(refusal(400, 'invalid reference format'));
  });

  test('is not looked up for a read-only token', async () => {
    const { cluster, internet } = await setUp();
    internet.serve('r.test', index);
    const { Token } = await cluster.docker.ok('POST', '/starling/tokens', { Name: 'viewer', Role: 'read-only' });
    expect(await cluster.clientWith(Token).call('GET', '/distribution/r.test/web/json')).toMatchObject(
      refusal(403, 'read-only'),
    );
    expect(internet.dialled).toEqual([]);
  });
});

describe('a login', () => {
  const BEARER = 'Bearer realm="https://auth.test/token?a=1",service="r.test"';

  test('answers a basic challenge', async () => {
    const { cluster, internet, inspect } = await setUp();
    internet.serve('r.test', behind(BASIC, 'Basic realm="r"'));
    expect((await inspect('r.test/web', LOGIN)).status).toBe(200);
    expect((await inspect('r.test/web', { auth: BASIC.slice(6) })).status).toBe(200);
    expect(await inspect('r.test/web', { ...LOGIN, username: 'other' })).toMatchObject(refusal(401, 'docker login'));
    expect(await inspect('r.test/web')).toMatchObject(refusal(401, 'docker login'));
    const garbled = { 'X-Registry-Auth': base64('MARKER') };
    expect((await cluster.docker.call('GET', '/distribution/r.test/web/json', undefined, garbled)).body).toEqual({
      message: 'X-Registry-Auth must be a JSON object in base64url, as --with-registry-auth sends it',
    });
  });

  test('is exchanged for a token, unless it is one', async () => {
    const { internet, inspect } = await setUp();
    internet.serve('r.test', behind('Bearer MARKER', BEARER));
    internet.serve('auth.test', ({ body }) => ({ body: `{"${body ? 'access_token' : 'token'}":"MARKER"}` }));
    for (const login of [undefined, LOGIN, { IdentityToken: 'MARKER&1' }, { registrytoken: 'MARKER' }]) {
      expect((await inspect('r.test/web', login)).status).toBe(200);
    }
    const scope = 'service=r.test&scope=repository%3Aweb%3Apull';
    const asked = internet.requests.filter(({ url }) => url.host === 'auth.test');
    expect(asked.map(({ url, headers, body }) => [url.search, headers.authorization, body])).toEqual([
      [`?a=1&${scope}`, undefined, ''],
      [`?a=1&${scope}`, BASIC, ''],
      ['?a=1', undefined, `${scope}&grant_type=refresh_token&refresh_token=MARKER%261&client_id=starling`],
    ]);
  });

  test.each(['cdn.test', 'r.test:8443'])('does not follow a redirect to %s', async (other) => {
    const { internet, inspect } = await setUp();
    internet.serve(other, challenge(`Bearer realm="https://${other}/token"`));
    for (const [site, login] of [
      [behind(BASIC, 'Basic', redirectTo(`https://${other}/x?MARKER`)), LOGIN],
      [redirectTo(`https://${other}/x`), LOGIN],
      [challenge(BEARER), { identitytoken: 'MARKER' }],
    ] as const) {
      internet.serve('r.test', site);
      internet.serve('auth.test', redirectTo(`https://${other}/x`));
      expect((await inspect('r.test/web', login)).status).toBe(401);
    }
    const seen = internet.requests.filter(({ url }) => url.host === other);
    expect(seen.map(({ headers, body }) => [headers.authorization, body])).toEqual(Array(3).fill([undefined, '']));
  });
});

describe('the guard', () => {
  const INWARD = ['127.0.0.1', '127.9.9.9', '169.254.169.254', '0.0.0.0', '::1', '::', 'fe80::1', 'fd00:ec2::254'];
  const WRAPPED = ['::ffff:127.0.0.1', '::ffff:a9fe:a9fe', '::ffff:0.0.0.0', '::7f00:1', '64:ff9b::a9fe:a9fe'];

  test.each([...INWARD, ...WRAPPED])('never dials %s, however it is come by', async (address) => {
    const { internet, inspect } = await setUp();
    internet.serve('inward.test', index, [address]);
    const literal = new URL(`https://${address.includes(':') ? `[${address}]` : address}`).host;
    for (const host of ['inward.test', literal]) {
      internet.serve('redirects.test', redirectTo(`https://${host}/`));
      internet.serve('realm.test', challenge(`Bearer realm="https://${host}/"`));
      for (const registry of [host, 'redirects.test', 'realm.test']) {
        expect(await inspect(`${registry}/web`, LOGIN)).toMatchObject(refusal(403, '--allow-registry'));
      }
    }
    expect(new Set(internet.dialled)).toEqual(new Set(['203.0.113.1']));
  });

  test("judges each of a name's addresses, each time that it is resolved", async () => {
    const { internet, inspect } = await setUp();
    const rebinds = () => {
      internet.dns.set('r.test', ['127.0.0.1']);
      return redirectTo('/again')();
    };
    internet.serve('r.test', rebinds, ['127.0.0.1', '10.0.0.5', '::ffff:10.0.0.6']);
    expect((await inspect('r.test/web')).status).toBe(403);
    expect((await inspect('0x7f.1/web')).status).toBe(403);
    expect(internet.dialled).toEqual(['10.0.0.5', '::ffff:10.0.0.6']);
  });

  test('lets a listed host and port through, and nothing that it points to', async () => {
    const { cluster, internet, inspect } = await setUp();
    cluster.context.settings.allowedRegistries = parseRegistryList('LocalHost:5000, own.test:443');
    for (const host of ['localhost:5000', 'localhost:5001', 'own.test']) internet.serve(host, index, ['127.0.0.1']);
    const statusOf = async (host: string) => (await inspect(`${host}/web`)).status;
    expect([await statusOf('localhost:5000'), await statusOf('own.test'), await statusOf('localhost:5001')]).toEqual([
      200, 200, 403,
    ]);
    internet.sites.set('own.test', redirectTo('https://localhost:5001/'));
    expect(await statusOf('own.test')).toBe(403);
    expect(() => parseRegistryList('https://own.test')).toThrow('Give HOST or HOST:PORT');
  });

  test.each([redirectTo('http://r.test/'), challenge('Bearer realm="http://r.test/"')])(
    'refuses plain HTTP (%#)',
    async (site) => {
      const { internet, inspect } = await setUp();
      internet.serve('r.test', site);
      expect(await inspect('r.test/web', LOGIN)).toMatchObject(refusal(403, 'without HTTPS'));
      expect(internet.requests).toHaveLength(1);
    },
  );
});

describe('docker login', () => {
  async function logIn(serveraddress: string, serve: (internet: SimInternet) => void, password = LOGIN.password) {
    const { cluster, internet } = await setUp();
    serve(internet);
    const reply = await cluster.docker.call('POST', '/v1.44/auth', { ...LOGIN, password, serveraddress });
    expect(JSON.stringify([reply.body, cluster.logged])).not.toContain('MARKER');
    return { reply, internet };
  }

  test.each([
    ['', 'registry-1.docker.io'],
    ['https://index.docker.io/v1/', 'registry-1.docker.io'],
    ['r.test:5000', 'r.test:5000'],
    ['http://R.test/team', 'r.test'],
  ])("at '%s' is checked by %s", async (address, host) => {
    const serve = (internet: SimInternet) => internet.serve(host, behind(BASIC, 'Basic realm="r"'));
    const { reply, internet } = await logIn(address, serve);
    expect(reply).toMatchObject({ status: 200, body: { Status: 'Login Succeeded' } });
    expect(internet.requests.at(-1)?.url.href).toBe(`https://${host}/v2/`);
    expect((await logIn(address, serve, 'wrong')).reply).toMatchObject(refusal(401, 'refused the login'));
  });

  test('asks a token issuer for no repository', async () => {
    const { reply, internet } = await logIn('r.test', (internet) => {
      internet.serve('r.test', behind('Bearer t', 'Bearer realm="https://auth.test/token",service="r"'));
      internet.serve(
        'auth.test',
        behind(BASIC, 'Basic', () => ({ body: '{"token":"t"}' })),
      );
    });
    expect(reply.status).toBe(200);
    expect(internet.requests[1].url.href).toBe('https://auth.test/token?service=r');
  });

  test.each([
    ['127.0.0.1:5000', 403],
    ['inward.test', 403],
    ['not a host', 400],
  ])('at %s gets %i, and nothing is dialled', async (address, status) => {
    const { reply, internet } = await logIn(address, (internet) => internet.serve('inward.test', index, ['127.0.0.1']));
    expect([reply.status, internet.dialled]).toEqual([status, []]);
  });
});
