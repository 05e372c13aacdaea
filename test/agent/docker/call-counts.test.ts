// What a task costs in calls to the engine and to the control plane. The whole agent runs, on an engine that only answers.
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer, type ServerResponse } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DEFAULT_CONFIG } from '../../../agent/config/schema.ts';
import { DockerExecutor } from '../../../agent/docker/executor.ts';
import { Engine } from '../../../agent/engine/engine.ts';
import { TASK_ID_LABEL } from '../../../agent/engine/labels.ts';
import { idOf, taskOf } from '../fixtures.ts';
import { ScriptedServer } from '../scripted-server.ts';

const IMAGE = { Id: 'sha256:1', RepoTags: ['web:1'] };
const FIXED_REPLIES: Record<string, [name: string, reply: unknown]> = {
  '/version': ['version', { Version: '20.10', ApiVersion: '1.41' }],
  '/info': [
    'info',
    { Name: 'n1', Architecture: 'x86_64', OSType: 'linux', ServerVersion: '20.10', NCPU: 1, MemTotal: 1, Plugins: {} },
  ],
  '/plugins': ['list plugins', []],
  '/containers/json': ['list containers', []],
  '/images/json': ['list images', [IMAGE]],
  '/images/web%3A1/json': ['inspect image', IMAGE],
  '/images/create': ['pull', { status: 'Image is up to date' }],
};

/** Its containers' IDs are their names. */
class AnsweringEngine {
  readonly calls: string[] = [];
  readonly statuses = new Map<string, string>();
  events: ServerResponse | undefined;
  imagesAnswer: Promise<unknown> | undefined;

  readonly server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'http://engine.test');
    const path = pathname.replace(/^\/v1\.41/, '');
    if (path === '/events') {
      this.events = response;
      return response.flushHeaders();
    }
    const [name, reply] = FIXED_REPLIES[path] ?? this.onContainer(path, searchParams.get('name') ?? '');
    this.calls.push(name);
    if (name === 'inspect image') await this.imagesAnswer;
    const success = ['start', 'stop', 'remove'].includes(name) ? 204 : 200;
    response.writeHead(reply ? success : 404).end(JSON.stringify(reply ?? { message: 'No such container' }));
  });

  end(name: string) {
    this.statuses.set(name, 'exited');
    this.events?.write(`${JSON.stringify({ Actor: { Attributes: { [TASK_ID_LABEL]: name.split('.').at(-1) } } })}\n`);
  }

  private onContainer(path: string, newName: string): [string, unknown] {
    const [, , Id, verb] = path.split('/');
    if (Id === 'create') {
      this.statuses.set(newName, 'created');
      return ['create', { Id: newName }];
    }
    if (verb === 'start' && this.statuses.has(Id)) this.statuses.set(Id, 'running');
    if (verb === 'stop') this.statuses.set(Id, 'exited');
    const Status = this.statuses.get(Id);
    const State = { Status, Running: Status === 'running', Pid: 1, ExitCode: 0 };
    return [
      verb === 'json' ? 'inspect' : (verb ?? 'remove'),
      Status && { Id, State, Config: {}, NetworkSettings: { Networks: {} } },
    ];
  }
}

async function setUp() {
  const [engine, server] = [new AnsweringEngine(), new ScriptedServer()];
  const dir = await mkdtemp(join(tmpdir(), 'engine-'));
  await once(engine.server.listen(join(dir, 'engine.sock')), 'listening');
  const config = { ...DEFAULT_CONFIG, endpoint: `unix://${dir}/engine.sock` };
  const agent = server.newAgent(
    (node) => new DockerExecutor(node, { config, engine: new Engine(node.scope, config.endpoint), secretsDir: dir }),
  );
  onTestFinished(async () => {
    await agent.close();
    engine.server.close().closeAllConnections();
    await rm(dir, { recursive: true });
  });
  const until = (check: () => void) => vi.waitFor(check, { timeout: 10_000, interval: 5 });
  await agent.start('join-token');
  await until(() => expect(engine.events && engine.calls).toContain('list containers'));
  server.calls.length = 0;
  const reported = (state: string, count = 1) =>
    until(() =>
      expect(
        server
          .reports()
          .flat()
          .filter((each) => each === state),
      ).toHaveLength(count),
    );
  const calls = () =>
    engine.calls.filter((name) => !['info', 'list plugins', 'list containers', 'version'].includes(name));
  return { engine, server, reported, calls };
}

const CONTAINER = `web.1.${idOf('a')}`;

test('a task takes eight calls to the engine and one report to start, and one look to be found ended', async () => {
  const { engine, server, reported, calls } = await setUp();
  await server.send(server.change([taskOf('a')]));
  await reported('running');
  const toStart = ['inspect', 'inspect image', 'list images', 'pull', 'inspect image', 'create', 'start', 'inspect'];
  expect(calls()).toEqual(toStart);
  expect(server.calls.map(({ path }) => path)).toEqual(['/statuses']);

  engine.end(CONTAINER);
  await reported('complete');
  await server.send(server.change([taskOf('a', { desiredState: 'shutdown' })]));
  // The second makes sure that nothing of the task runs on.
  await vi.waitFor(() => expect(calls()).toEqual([...toStart, 'inspect', 'inspect']), 10_000);
  // The empty report asks whether the control plane is there.
  expect(server.reports()).toEqual([['running'], [], ['complete']]);
});

test('a task takes four calls to stop and remove', async () => {
  const { server, reported, calls } = await setUp();
  await server.send(server.change([taskOf('a')]));
  await reported('running');
  const before = calls().length;
  await server.send(server.change([taskOf('a', { desiredState: 'shutdown' })]));
  await reported('shutdown');
  await server.send(server.change([], [idOf('a')]));
  await vi.waitFor(() => expect(calls()).toContain('remove'), 10_000);
  expect(calls().slice(before)).toEqual(['inspect', 'stop', 'inspect', 'remove']);
});

test('ten tasks that arrive together take four calls each, and share those about their image', async () => {
  const { engine, server, reported, calls } = await setUp();
  const count = (name: string) => calls().filter((each) => each === name).length;
  engine.imagesAnswer = vi.waitFor(() => expect(count('inspect')).toBe(10), 10_000);
  await server.send(server.change([...'abcdefghij'].map((name) => taskOf(name))));
  await reported('running', 10);
  expect([count('inspect'), count('create'), count('start')]).toEqual([20, 10, 10]);
  expect([count('inspect image'), count('list images'), count('pull')]).toEqual([2, 1, 1]);
  expect(server.reports().flat()).toHaveLength(10);
});

test('a container that someone ran while it was held at ready is not started again', async () => {
  const { engine, server, reported, calls } = await setUp();
  await server.send(server.change([taskOf('a', { desiredState: 'ready' })]));
  await reported('ready');
  await server.clock.advance(1_000);
  engine.end(CONTAINER);
  await server.send(server.change([taskOf('a')]));
  await reported('complete');
  expect(calls()).not.toContain('start');
});

test('a container that is removed as soon as it is made is reported as gone', async () => {
  const { engine, server, reported } = await setUp();
  await server.send(server.change([taskOf('a', { desiredState: 'ready' })]));
  await reported('ready');
  engine.statuses.clear();
  await server.send(server.change([taskOf('a')]));
  await reported('failed');
  expect(server.callsTo('/statuses').at(-1)?.body).toContain('the container no longer exists');
});
