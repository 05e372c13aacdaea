import { once } from 'node:events';
import { chmod, mkdtemp, rm, stat } from 'node:fs/promises';
import { createServer, type IncomingMessage, request, type Server, type ServerResponse } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { TaskFailure } from '../../../agent/contracts/task.ts';
import { Engine } from '../../../agent/engine/engine.ts';
import { ClusterApi } from '../../../agent/manager-socket/cluster-api.ts';
import { LastGoodReplies } from '../../../agent/manager-socket/last-good.ts';
import { managerSocketModule } from '../../../agent/manager-socket/module.ts';
import { CACHE_BYTES, FRESH_FOR_MS, ReadCache } from '../../../agent/manager-socket/read-cache.ts';
import { destinationOf } from '../../../agent/manager-socket/routes.ts';
import { createSocketServer } from '../../../agent/manager-socket/server.ts';
import { SocketFolder } from '../../../agent/manager-socket/socket-folder.ts';
import { Latch } from '../../../agent/runtime/waiting.ts';
import { NODE_REMOVED } from '../../../core/protocol/agent.ts';
import { pack } from '../../../core/protocol/events/batch.ts';
import { engine29 } from '../../support/engine-29.ts';
import { built, eventually, run } from '../../support/lab/index.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';

type Answer = (request: IncomingMessage, response: ServerResponse) => unknown;

const json =
  (body: unknown, status = 200): Answer =>
  (_, response) =>
    response.writeHead(status).end(JSON.stringify(body));
const demoted = json({ message: 'no', code: 'not-a-manager' }, 403);

async function scratch() {
  const dir = await mkdtemp('/tmp/starling-socket-');
  onTestFinished(() => rm(dir, { recursive: true, force: true }));
  return dir;
}

async function listen(server: Server, path: string) {
  await once(server.listen(path), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
}

function open(socketPath: string, path: string, { body = undefined, ...options } = {}) {
  return new Promise<IncomingMessage>((resolve, reject) => {
    request({ socketPath, path, agent: false, ...options }, resolve)
      .on('error', reject)
      .end(body);
  });
}

/** The socket's server between two scripted ones, for what a real engine and cluster cannot be made to show. */
async function scripted(grant = undefined) {
  const dir = await scratch();
  const side = async (name: string) => {
    const it = { path: join(dir, name), seen: [] as IncomingMessage[], answer: json([]) };
    const server = createServer((request, response) => {
      it.seen.push(request);
      it.answer(request, response);
    });
    await listen(server, it.path);
    return Object.assign(it, { server });
  };
  const [engine, cluster, clock] = [await side('engine'), await side('cluster'), new VirtualClock()];
  const log = { debug() {}, info() {}, warn() {}, error() {} };
  const scope = { clock, log, random: () => 0, signal: new AbortController().signal };
  const trail = await side('trail');
  const reports = [];
  trail.answer = async (request, response) => {
    reports.push({ service: request.headers['starling-service'], ...JSON.parse(await text(request)) });
    response.end();
  };
  const link = {
    open: (path, call) => open((path.endsWith('/socket-calls') ? trail : cluster).path, path, call),
    secret: async () => 'the-secret',
  };
  const [socket, api] = [join(dir, 'socket'), new ClusterApi(scope, link)];
  await listen(createSocketServer(scope, engine.path, api, grant), socket);
  const call = async (method: string, path: string, options = {}) => {
    const reply = await open(socket, path, { method, ...options });
    return { status: reply.statusCode, headers: reply.headers, body: JSON.parse(await text(reply)) };
  };
  /** Lets time pass while the call is under way. */
  const patiently = async (path: string) => {
    const ticking = setInterval(() => void clock.advance(100), 10);
    return call('GET', path).finally(() => clearInterval(ticking));
  };
  return { engine, cluster, clock, socket, call, patiently, scope, link, dir, api, reports };
}

test.each([
  ['GET', '/v1.41/services?filters=/../', 'cluster'],
  ['POST', '/swarm/update', 'cluster'],
  ['GET', '/v1.52/tasks/x/logs?follow=1', 'cluster-stream'],
  ['GET', '/nodes/x/logs', 'cluster-stream'],
  ['GET', '/distribution/example.com/a/b:1/json', 'cluster-stream'],
  ['POST', '/networks/x/connect', 'engine'],
  ['GET', '/containers/services/json', 'engine'],
  ['PUT', '/v1.42/volumes/x?version=1', 'cluster'],
  ['GET', '/volumes', 'volume-list'],
  ['GET', '/v1.41/volumes', 'engine'],
  ['DELETE', '/v1.41/volumes/x', 'engine'],
  ['POST', '/v1.52/volumes/prune', 'engine'],
  ['GET', '/servicesx', 'engine'],
  ['GET', '/agent/v1/assignments', 'engine'],
  ['POST', '/starling/tokens', 'engine'],
  ['GET', '/services/../agent/v1/assignments', 'engine'],
  ['GET', '/services/%2E./agent/v1/assignments', 'engine'],
  ['GET', '/services/..\\agent/v1/assignments', 'engine'],
  ['GET', '/services/..%2fagent/v1/assignments', 'engine'],
  ['GET', '/networks/..%252Fagent', 'engine'],
])('%s %s goes to: %s', (method, target, destination) => {
  expect(destinationOf(method, target)).toBe(destination);
});

describe("a service's own socket", () => {
  test('names its service, whatever the task says, and reports what only the engine sees', async () => {
    const { cluster, call, reports } = await scripted({ service: 'tool', isReadOnly: false });
    await call('DELETE', '/services/web', { headers: { 'starling-service': 'other' } });
    expect(cluster.seen.map(({ headers }) => headers['starling-service'])).toEqual(['tool']);
    await call('GET', '/containers/json');
    await call('PUT', '/containers/c/archive?path=/private');
    await eventually('it has reported', async () =>
      expect(reports).toEqual([{ service: 'tool', call: 'PUT /containers/c/archive', isRefused: false }]),
    );
  });

  test('when read-only, passes on the listed reads and nothing else, even from the cache', async () => {
    const { engine, cluster, call, api, reports } = await scripted({ service: 'proxy', isReadOnly: true });
    await api.read('/swarm');
    cluster.seen.length = 0;
    for (const line of [
      ...['/swarm', '/configs', '/secrets', '/services/a/logs', '/services/..', '/services/%2e%2e/swarm'],
      ...['archive', 'export', 'json', 'top', 'logs', 'attach/ws'].map((read) => `/containers/c/${read}`),
      ...['/images/get', '/containers/json/../c/export', '//swarm', '/distribution/a/json'],
    ]) {
      expect((await call('GET', line)).status, line).toBe(403);
    }
    for (const method of ['POST', 'PUT', 'DELETE']) expect((await call(method, '/services/a')).status).toBe(403);
    const headers = { connection: 'Upgrade', upgrade: 'tcp' };
    expect((await call('GET', '/containers/json', { headers })).status).toBe(403);
    expect([engine.seen, cluster.seen]).toEqual([[], []]);
    await eventually('it has reported', async () =>
      expect(reports).toContainEqual({ service: 'proxy', call: 'GET /swarm', isRefused: true }),
    );
    for (const path of ['/v1.44/services', '/tasks?filters={}', '/nodes/n1', '/networks', '/containers/json']) {
      expect((await call('GET', path)).status, path).toBe(200);
    }
  });

  test.each([
    ['unix:///srv/engine.sock', '/'],
    ['unix:///srv/engine.sock', '/var/run/'],
    ['unix:///srv/engine.sock', '/srv'],
    ['tcp://127.0.0.1:1', '/run/docker.sock'],
  ])('with the engine at %s, a read-only task that binds %s is rejected, on a worker too', async (endpoint, Source) => {
    const { cluster, scope, link, dir } = await scripted();
    cluster.answer = demoted;
    const ports = { engine: new Engine(scope, endpoint), endpoint, link, folder: new SocketFolder(dir) };
    const [sockets] = managerSocketModule({ scope }, ports).dependencies;
    const template = { ContainerSpec: { Mounts: [{ Source, Target: '/s' }] } };
    const spec = { serviceName: 'proxy', serviceLabels: { 'starling.socket': 'read-only' }, template };
    await expect(sockets.prepare({ id: 't', spec }, scope.signal)).rejects.toThrow(TaskFailure);
  });
});

describe('the cache', () => {
  const reply = (bytes: number, status = 200) => ({ status, headers: {}, body: Buffer.alloc(bytes) });

  test('shares a read that is on its way, and keeps its answer briefly', async () => {
    const clock = new VirtualClock();
    const cache = new ReadCache(clock);
    const ask = vi.fn(async () => reply(1));
    await Promise.all([cache.read('a', ask), cache.read('a', ask)]);
    await clock.advance(FRESH_FOR_MS - 1);
    await cache.read('a', ask);
    expect(ask).toHaveBeenCalledTimes(1);
    await clock.advance(1);
    await cache.read('a', ask);
    expect(ask).toHaveBeenCalledTimes(2);
  });

  test('keeps no error, no answer from before a clear, and no more than its size', async () => {
    const cache = new ReadCache(new VirtualClock());
    const isKept = async (key: string) => (await cache.read(key, async () => reply(0, 418))).status !== 418;
    const slow = new Latch();
    const overtaken = cache.read('overtaken', () => slow.opened.then(() => reply(1)));
    cache.clear();
    slow.open();
    await overtaken;
    await cache.read('missing', async () => reply(1, 404));
    await expect(cache.read('failed', () => Promise.reject(new Error('away')))).rejects.toThrow('away');
    for (const key of ['old', 'new']) await cache.read(key, async () => reply(CACHE_BYTES / 2));
    await cache.read('huge', async () => reply(CACHE_BYTES));
    for (const key of ['overtaken', 'missing', 'failed', 'old', 'huge']) expect(await isKept(key), key).toBe(false);
    expect(await isKept('new')).toBe(true);
  });

  test('is cleared by a write through the socket, and by news of a demotion', async () => {
    const { cluster, call } = await scripted();
    for (const method of ['GET', 'GET', 'DELETE', 'GET']) await call(method, '/services/web');
    expect(cluster.seen.map(({ method }) => method)).toEqual(['GET', 'DELETE', 'GET']);
    cluster.answer = demoted;
    const refused = { status: 503, body: { message: expect.stringMatching(/^This node is not a swarm manager/) } };
    expect(await call('GET', '/nodes')).toMatchObject(refused);
    expect(await call('GET', '/services/web')).toMatchObject(refused);
  });
});

test("the control plane gets the node's secret and the registry login, and the engine neither that secret nor a cluster call", async () => {
  const { engine, cluster, call } = await scripted();
  const headers = { authorization: 'Bearer mine', cookie: 'a=b', 'x-registry-auth': 'login' };
  await call('POST', '/services/create', { headers, body: '{}' });
  await call('GET', '/containers/json');
  expect(cluster.seen).toMatchObject([{ headers: { authorization: 'Bearer the-secret', 'x-registry-auth': 'login' } }]);
  expect(cluster.seen[0].headers.cookie).toBeUndefined();
  expect(engine.seen.map(({ url, headers }) => [url, headers.authorization])).toEqual([
    ['/containers/json', undefined],
  ]);
  expect(await call('POST', '/configs/create', { body: Buffer.alloc(3 << 20) })).toMatchObject({ status: 413 });
});

test.each([
  ['1.41', '1.12', '1.41', '1.24'],
  ['1.100', '1.44', '1.52', '1.24'],
])(
  'an engine that serves %s down to %s is shown as %s down to %s',
  async (newest, oldest, ApiVersion, MinAPIVersion) => {
    const { engine, call } = await scripted();
    engine.answer = (request, response) =>
      json({ ApiVersion: newest, MinAPIVersion: oldest })(request, response.setHeader('Api-Version', newest));
    expect((await call('GET', '/version')).body).toEqual({ ApiVersion, MinAPIVersion });
    expect((await call('GET', '/_ping')).headers).toMatchObject({ 'api-version': ApiVersion, swarm: 'active/manager' });
  },
);

test("with the control plane away, the engine's own answers go on, and a list is never half of one", async () => {
  const { engine, cluster, call, patiently } = await scripted();
  cluster.answer = (request) => request.destroy();
  engine.answer = json({ Name: 'bridge' });
  expect((await call('GET', '/networks/bridge')).body).toEqual({ Name: 'bridge' });
  expect((await patiently('/info')).body).toMatchObject({
    Name: 'bridge',
    Swarm: { Error: expect.stringMatching(/cannot reach/) },
  });
  expect((await patiently('/networks')).status).toBe(503);
});

describe('a read that fails', () => {
  const failures: [string, Answer][] = [
    ['a 429', json({}, 429)],
    ['a 502', json({}, 502)],
    ['a reset', (request) => request.destroy()],
    ['half a body', (request, response) => response.write('[', () => request.destroy())],
  ];

  test.each(failures)('with %s is retried, and then answered from the last good reply', async (_, fail) => {
    const { cluster, clock, patiently } = await scripted();
    cluster.answer = (...exchange) => (cluster.seen.length === 3 ? json(['task']) : fail)(...exchange);
    expect(await patiently('/tasks')).toMatchObject({ status: 200, body: ['task'] });
    await clock.advance(3600_000);
    const headers = { age: expect.stringMatching(/^36\d\d$/) };
    expect(await patiently('/tasks')).toMatchObject({ status: 200, body: ['task'], headers });
    expect(cluster.seen).toHaveLength(7);
  });

  test.each([
    ['a demotion', '/nodes', demoted],
    ['a removal', '/nodes', json({ message: 'no', code: NODE_REMOVED }, 401)],
    ['a 404', '/services/web', json({}, 404)],
  ])('gets its own error after %s', async (_, path, verdict) => {
    const { cluster, clock, call, patiently } = await scripted();
    await call('GET', '/services/web');
    await clock.advance(FRESH_FOR_MS);
    cluster.answer = verdict;
    await call('GET', path);
    cluster.answer = json({ message: 'busy' }, 429);
    expect(await patiently('/services/web')).toMatchObject({ status: 429, body: { message: 'busy' } });
  });

  test.each(failures)('is not like a write, which is sent once after %s', async (_, fail) => {
    const { cluster, call } = await scripted();
    cluster.answer = fail;
    expect((await call('POST', '/services/create', { body: '{}' })).status).toBeGreaterThan(400);
    expect(cluster.seen).toHaveLength(1);
  });

  test('has no more last good replies than fit, and none that was on its way at a demotion', () => {
    const clock = new VirtualClock(10);
    const replies = new LastGoodReplies(clock);
    const half = { status: 200, headers: {}, body: Buffer.alloc(CACHE_BYTES / 2) };
    replies.clear();
    for (const key of ['old', 'new']) replies.note(key, 11, half);
    replies.note('overtaken', 9, half);
    expect(['old', 'new', 'overtaken'].filter((key) => replies.recall(key, 'away'))).toEqual(['new']);
  });
});

describe('in front of Engine 29', () => {
  test.each([
    ['1.44', '/v1.24/containers/json?all=1', 200, '/v1.44/containers/json?all=1'],
    ['1.40', '/v1.24/version', 200, '/v1.40/version'],
    ['1.44', '/v1.43/volumes/a', 200, '/v1.44/volumes/a'],
    ['1.44', '/v1.51/containers/json', 200, '/v1.51/containers/json'],
    ['1.44', '/containers/json', 200, '/containers/json'],
    ['1.44', '/v1.23/containers/json', 400, '/v1.23/containers/json'],
  ])('with a minimum of %s, %s gets a %i, as %s', async (oldest, path, status, asked) => {
    const { engine, call } = await scripted();
    engine.answer = engine29(oldest);
    expect([(await call('GET', path)).status, engine.seen.at(-1).url]).toEqual([status, asked]);
  });

  test("an old client's exec takes over the connection, and its early bytes arrive", async () => {
    const { engine, socket } = await scripted();
    engine.answer = engine29('1.44');
    engine.server.on('upgrade', ({ url }, client, early) => {
      client.write(`${url} ${early}`);
      client.pipe(client);
    });
    const head = 'POST /v1.24/exec/a/start HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n';
    expect(await text(connect(socket).end(`${head}input`))).toBe('/v1.44/exec/a/start input');
  });

  test("the cluster's events take the engine's format", async () => {
    const { engine, cluster, socket } = await scripted();
    engine.answer = (_, response) => response.writeHead(200, { 'Content-Type': 'application/json-seq' }).end();
    const [batch] = pack([{ type: 'node', action: 'create', id: 'a', version: 1, at: 1, attributes: {}, labels: {} }]);
    cluster.answer = json({ now: 9000, resume: '4', batches: [{ key: '1', batch }], hasMore: false });
    expect((await text(await open(socket, '/events?until=1'))).slice(0, 16)).toBe('\x1e{"Type":"node",');
  });
});

test.each([
  [{ type: { container: true, image: true } }, 0],
  [{ event: ['start', 'die'] }, 0],
  [{ scope: ['local'] }, 0],
  [{ container: ['web'], label: ['a'] }, 0],
  [{ unknown: ['a'] }, 0],
  [{ type: ['container', 'network'] }, 1],
  [{ event: ['die', 'create'], container: [] }, 1],
  [{}, 1],
])('events with the filters %j make %i calls to the cluster', async (filters, calls) => {
  const { cluster, socket } = await scripted();
  cluster.answer = json({ now: 9000, resume: '4', batches: [], hasMore: false });
  await text(await open(socket, `/events?until=1&filters=${encodeURIComponent(JSON.stringify(filters))}`));
  expect(cluster.seen).toHaveLength(calls);
});

describe('volumes', () => {
  const missing = json({ message: 'no such volume' }, 404);
  const methods = ({ seen }) => seen.splice(0).map(({ method }) => method);

  test("are listed together, and the cluster's trouble is only a warning", async () => {
    const { engine, cluster, clock, patiently } = await scripted();
    engine.answer = json({ Volumes: [{ Name: 'own' }], Warnings: null });
    const listed = async (answer: Answer) => {
      cluster.answer = answer;
      await clock.advance(FRESH_FOR_MS);
      const { Volumes, Warnings } = (await patiently('/v1.42/volumes')).body;
      return [...Volumes.map(({ Name }) => Name), ...Warnings];
    };
    const reset: Answer = (request) => request.destroy();
    expect(await listed(reset)).toEqual(['own', expect.stringContaining('cannot list')]);
    expect(await listed(json({ Volumes: [{ Name: 'shared' }] }))).toEqual(['own', 'shared']);
    expect(await listed(reset)).toEqual(['own', 'shared', expect.stringContaining('as last seen')]);
    expect(await listed(() => clock.advance(5000))).toEqual(['own', expect.stringContaining('cannot list')]);
    await clock.advance(60_000);
    expect(await listed(demoted)).toEqual(['own']);
  });

  test.each([
    [{ Name: 'a', ClusterVolumeSpec: {} }, [[], ['POST']]],
    [{ Name: 'a', ClusterVolumeSpec: null }, [['POST'], []]],
  ])('%j is created by one side', async (body, seen) => {
    const { engine, cluster, call } = await scripted();
    await call('POST', '/volumes/create', { body: JSON.stringify(body) });
    expect([methods(engine), methods(cluster)]).toEqual(seen);
  });

  test("a name is the engine's before it is the cluster's", async () => {
    const { engine, cluster, call } = await scripted();
    await call('DELETE', '/volumes/a?force=1');
    expect([methods(engine), methods(cluster)]).toEqual([['GET', 'DELETE'], []]);
    engine.answer = missing;
    cluster.answer = json({ Scope: 'global' });
    expect((await call('GET', '/volumes/a')).body).toEqual({ Scope: 'global' });
    await call('DELETE', '/volumes/a');
    expect([methods(engine), methods(cluster)]).toEqual([
      ['GET', 'GET'],
      ['GET', 'DELETE'],
    ]);
    cluster.answer = demoted;
    expect((await call('GET', '/volumes/a')).status).toBe(404);
  });
});

test('events are merged by whole lines; those of a server too old to be polled resume after the last one seen, and a demotion ends both', async () => {
  const { engine, cluster, clock, socket } = await scripted();
  const shared = '{"Type":"service","timeNano":1735689600000000001}\n';
  let fromEngine: ServerResponse;
  engine.answer = (_, response) => {
    fromEngine = response;
    response.write('{"Type":');
  };
  cluster.answer = ({ url }, response) => (url.startsWith('/events') ? response : response.writeHead(404)).end(shared);
  const events = await open(socket, '/events');
  let seen = '';
  events.on('data', (chunk) => (seen += chunk));
  await eventually("the cluster's event is in", () => expect(seen).toBe(shared));
  fromEngine.write('"container"}\n');
  await eventually("the engine's event is in", () => expect(seen).toBe(`${shared}{"Type":"container"}\n`));

  await eventually('it waits to resume', () => expect(clock.pendingTimers).toBe(1));
  const sameMoment = shared.replace('service', 'node');
  cluster.answer = (_, response) => response.end(shared + sameMoment);
  await clock.advance(1000);
  await eventually('it has resumed', () => expect(seen).toBe(`${shared}{"Type":"container"}\n${sameMoment}`));

  cluster.answer = demoted;
  const ended = Promise.all([once(events, 'error'), once(fromEngine, 'close')]);
  await eventually('it waits to resume', () => expect(clock.pendingTimers).toBe(1));
  await clock.advance(1000);
  await ended;
  const resumed = '/events?since=1735689600.000000001';
  expect(cluster.seen.slice(1).map(({ url }) => url)).toEqual(['/events?', resumed, resumed]);
});

test.each([
  [
    'unix:///srv/engine.sock',
    '/run/docker.sock',
    'worker',
    { bindSources: { '/run/docker.sock': '/srv/engine.sock' } },
  ],
  [
    'unix:///srv/engine.sock',
    '/srv//engine.sock',
    'worker',
    { bindSources: { '/srv//engine.sock': '/srv/engine.sock' } },
  ],
  ['unix:///srv/engine.sock', '/srv/docker.sock', 'manager', {}],
  ['tcp://127.0.0.1:1', '/run/docker.sock', 'manager', expect.any(TaskFailure)],
])('with the engine at %s, a bind of %s on a %s gives %j', async (endpoint, Source, role, outcome) => {
  const { cluster, scope, link, dir } = await scripted();
  if (role === 'worker') cluster.answer = demoted;
  const {
    dependencies: [socket],
  } = managerSocketModule(
    { scope },
    {
      engine: new Engine(scope, endpoint),
      endpoint,
      link,
      folder: new SocketFolder(dir),
    },
  );
  const task = { id: 't', spec: { template: { ContainerSpec: { Mounts: [{ Source, Target: '/s' }] } } } };
  expect(await socket.prepare(task, scope.signal).catch((error) => error)).toEqual(outcome);
});

test('a holder serves one agent after another from a long path, is closed to other users, and goes when told or with its folder', async () => {
  const dir = await scratch();
  const dataDir = join(dir, 'long-'.repeat(30));
  const engineSocket = join(dir, 'engine');
  await listen(createServer(), engineSocket);
  await chmod(engineSocket, 0o660);
  const program = await built('starling-agent');
  const holders = async () => (await run(['sh', '-c', 'ls -l /proc/[0-9]*/cwd 2>&1; true'])).split(dir).length - 1;
  const ask = () => {
    const script = `require('http').get({ socketPath: 'docker.sock' }, (reply) => reply.pipe(process.stdout))`;
    return run([process.execPath, '-e', script], { cwd: join(dataDir, 'socket') });
  };

  const folder = new SocketFolder(dataDir, program);
  onTestFinished(() => folder.close());
  await folder.startHolder(engineSocket);
  expect((await stat(join(dataDir, 'socket'))).mode & 0o777).toBe(0o700);
  expect((await stat(folder.heldSocket)).mode & 0o777).toBe(0o660);
  for (const name of ['first', 'second']) {
    const answer = ask();
    const agent = createServer(json(name));
    await folder.listen(agent);
    expect(await answer).toBe(`"${name}"`);
    await once(agent.close(), 'close');
  }

  await folder.startHolder(engineSocket);
  await eventually('the first holder has gone', async () => expect(await holders()).toBe(1));
  expect(await folder.isHeld()).toBe(true);
  await rm(dataDir, { recursive: true });
  await eventually('the second holder has gone', async () => expect(await holders()).toBe(0));
});
