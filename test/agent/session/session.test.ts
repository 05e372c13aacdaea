import { describe, expect, test } from 'vitest';
import { NodeRemoved } from '../../../agent/agent.ts';
import { NODE_REMOVED } from '../../../core/protocol/agent.ts';
import { idOf, NODE_ID, taskOf } from '../fixtures.ts';
import { ScriptedServer } from '../scripted-server.ts';

const away = (): Response => {
  throw new Error('connection refused');
};
const refuse = (status: number, code?: string) => () => Response.json({ message: 'no', code }, { status });
const gapsBetween = (calls: { at: number }[]) => calls.slice(1).map(({ at }, index) => at - (calls[index]?.at ?? 0));
const running = (server: ScriptedServer) => server.executor.running().map(({ task }) => task.id[0]);

describe('joining', () => {
  test('uses the token once, and the saved secret from then on', async () => {
    const server = new ScriptedServer();
    expect(await server.agent.start('join-token')).toBe(NODE_ID);
    await server.clock.settle();
    const { secret } = JSON.parse(server.store.documents.get('identity') ?? '');
    expect(server.calls.map(({ method, path, headers }) => `${method} ${path} ${headers.authorization}`)).toEqual([
      'POST /join Bearer join-token',
      `POST /heartbeat Bearer ${secret}`,
      `PUT /description Bearer ${secret}`,
      `POST /queue Bearer ${secret}`,
      `GET /assignments Bearer ${secret}`,
    ]);
  });

  test('is retried with back-off, and by the next agent as the same node', async () => {
    const server = new ScriptedServer();
    server.refusals.set('*', refuse(503));
    const abandoned = expect(server.agent.start('join-token')).rejects.toThrow('closed');
    await server.clock.advance(60_000);
    const gaps = gapsBetween(server.calls);
    expect(gaps[0]).toBeGreaterThanOrEqual(100);
    expect(gaps[0]).toBeLessThanOrEqual(200);
    expect(gaps.at(-1)).toBeGreaterThanOrEqual(4_000);
    expect(Math.max(...gaps)).toBeLessThanOrEqual(8_000);
    await server.agent.close();
    await abandoned;

    server.refusals.clear();
    await server.newAgent().start('join-token');
    expect(new Set(server.callsTo('/join').map(({ body }) => body)).size).toBe(1);
  });

  test('fails clearly with a refused token, with none, and with a damaged identity', async () => {
    const server = new ScriptedServer();
    await expect(server.newAgent().start()).rejects.toThrow('Give --join-token');
    server.refusals.set('*', refuse(401));
    await expect(server.newAgent().start('old')).rejects.toThrow('refused the join: no (HTTP 401)');
    server.store.documents.set('identity', '{"sec');
    await expect(server.newAgent().start('join-token')).rejects.toThrow('identity.json in the data folder is damaged');
  });
});

describe('a node that has joined', () => {
  test('sends heartbeats within a tenth of the period, and nothing else while idle', async () => {
    const server = await ScriptedServer.connected();
    await server.clock.advance(300_000);
    const gaps = gapsBetween(server.calls);
    expect(new Set(server.calls.map(({ path }) => path))).toEqual(new Set(['/heartbeat']));
    expect(gaps.filter((gap) => gap < 4_500 || gap > 5_500)).toEqual([]);
    expect(new Set(gaps).size).toBeGreaterThan(10);
  });

  test('keeps up its heartbeats when one hangs, and when the engine and the queue fail', async () => {
    const server = await ScriptedServer.connected();
    server.executor.isReachable = false;
    server.refusals.set('/queue', refuse(500));
    server.delays.set('/heartbeat', 3_600_000);
    await server.clock.advance(6_000);
    server.delays.clear();
    server.change([taskOf('a')]);
    await server.clock.advance(60_000);
    expect(Math.max(...gapsBetween(server.callsTo('/heartbeat')))).toBeLessThanOrEqual(5_500);
    server.executor.isReachable = true;
    await server.clock.advance(1_000);
    expect(running(server)).toEqual(['a']);
  });

  test('grows patient with a slow control plane, up to a limit, and is quick again once answered', async () => {
    const server = await ScriptedServer.connected();
    const secondsBetweenCalls = async (delayMs: number, forMs: number) => {
      server.calls.length = 0;
      server.delays.set('/heartbeat', delayMs);
      await server.clock.advance(forMs);
      return gapsBetween(server.callsTo('/heartbeat')).map((gap) => 5 * Math.floor(gap / 5_000));
    };
    expect(await secondsBetweenCalls(3_600_000, 60_000)).toEqual([5, 10, 15, 15]);
    await secondsBetweenCalls(0, 30_000);
    expect(await secondsBetweenCalls(3_600_000, 13_000)).toEqual([5]);
  });

  test('gains no patience from heartbeats that fail at once', async () => {
    const server = await ScriptedServer.connected();
    server.refusals.set('/heartbeat', away);
    await server.clock.advance(5_600);
    server.refusals.clear();
    server.calls.length = 0;
    server.delays.set('/heartbeat', 3_600_000);
    await server.clock.advance(12_000);
    expect(gapsBetween(server.callsTo('/heartbeat'))[0]).toBeLessThan(10_000);
  });

  test('sends its description when it has changed', async () => {
    const server = await ScriptedServer.connected();
    server.executor.description.Hostname = 'renamed';
    await server.clock.advance(120_000);
    expect(server.callsTo('/description').map(({ body = '' }) => JSON.parse(body))).toMatchObject([
      { description: { Hostname: 'renamed' }, address: '10.0.0.7' },
    ]);
  });

  test('renews its access to the queue in time, and reopens a queue that has gone', async () => {
    const server = await ScriptedServer.connected();
    await server.clock.advance(600_000);
    expect(server.callsTo('/queue')).toHaveLength(1);
    server.isQueueMissing = true;
    await server.clock.advance(21_000);
    await server.send(server.change([taskOf('a')]));
    expect([server.callsTo('/queue').length, running(server)]).toEqual([2, ['a']]);
  });

  test.each([away, refuse(401), refuse(500)])(
    'keeps its tasks through an outage, then reports all (%#)',
    async (refusal) => {
      const server = await ScriptedServer.connected();
      await server.send(server.change([taskOf('a'), taskOf('b')]));
      await server.agent.close();
      server.refusals.set('*', refusal);
      expect(await server.newAgent().start()).toBe(NODE_ID);
      server.executor.exit(idOf('b'), 1);
      await server.clock.advance(600_000);
      server.refusals.clear();
      server.calls.length = 0;
      await server.clock.advance(8_000);
      expect(server.reports().at(-1)?.sort()).toEqual(['running', 'running']);
      expect([running(server), server.executor.starts.length]).toEqual([['a', 'b'], 2]);
      expect(server.executor.reruns).toEqual([idOf('b')]);
    },
  );

  test('removes its containers when it is removed, and stays removed', async () => {
    const server = await ScriptedServer.connected();
    await server.send(server.change([taskOf('a')]));
    server.refusals.set('*', refuse(401, NODE_REMOVED));
    await server.clock.advance(5_500);
    await expect(server.agent.stopped).rejects.toThrow(NodeRemoved);
    expect([server.executor.containers(), server.clock.pendingTimers]).toEqual([[], 0]);

    server.calls.length = 0;
    const next = server.newAgent();
    await next.start('join-token');
    await expect(next.stopped).rejects.toThrow(NodeRemoved);
    expect(server.calls).toEqual([]);
  });

  test('closes in the middle of anything, leaving no timer and no call to come', async () => {
    const server = await ScriptedServer.connected();
    server.executor.setImage('web:1', { pullMs: 60_000 });
    server.delays.set('/assignments', 60_000);
    await server.send(server.change([taskOf('a')]), 'garbage');
    await server.agent.close();
    await server.agent.stopped;
    await server.clock.settle();
    expect(server.clock.pendingTimers).toBe(0);
  });
});

describe('assignments', () => {
  test('are applied at once, and repeats and unknown kinds are acknowledged and ignored', async () => {
    const server = await ScriptedServer.connected();
    const first = server.change([taskOf('a')]);
    await server.send(first, server.change([taskOf('b')], [idOf('a')]), first, { protocol: 1, kind: 'novelty' });
    expect([running(server), server.acknowledged.length, server.callsTo('/assignments')]).toEqual([['b'], 4, []]);
  });

  test.each<[string, (server: ScriptedServer) => unknown]>([
    ['a gap', (server) => server.change([])],
    ['a resync message', ({ position }) => ({ protocol: 1, kind: 'resync', ...position })],
    ['text that is not JSON', () => '{"kind":'],
    ['another protocol', (server) => ({ ...server.change([]), appliesTo: 0, protocol: 2 })],
    ['another epoch', (server) => ({ ...server.change([]), appliesTo: 0, epoch: 2 })],
  ])('are fetched whole after %s', async (_, message) => {
    const server = await ScriptedServer.connected();
    server.change([taskOf('a')]);
    await server.send(message(server));
    expect([running(server), server.callsTo('/assignments').length]).toEqual([['a'], 1]);
  });

  test.each([
    { epoch: 1, version: 9 },
    { epoch: 1, version: 0 },
    { epoch: 2, version: 1 },
  ])('are fetched whole when a heartbeat names %j', async (head) => {
    const server = await ScriptedServer.connected();
    await server.send(server.change([taskOf('a')]));
    server.tasks = [taskOf('b')];
    Object.assign(server.position, head);
    await server.clock.advance(30_000);
    expect([running(server), server.callsTo('/assignments').length]).toEqual([['b'], 1]);
  });

  test('are not fetched for a message in flight, nor for a heartbeat that was overtaken', async () => {
    const server = await ScriptedServer.connected();
    const inFlight = server.change([taskOf('a')]);
    while (server.callsTo('/heartbeat').length < 1) await server.clock.advance(100);
    await server.send(inFlight);
    server.delays.set('/heartbeat', 2_000);
    while (server.callsTo('/heartbeat').length < 2) await server.clock.advance(100);
    await server.send(server.change([taskOf('b')]));
    await server.clock.advance(30_000);
    expect([running(server), server.callsTo('/assignments')]).toEqual([['a', 'b'], []]);
  });

  test('do not go back to a complete set that a message overtook', async () => {
    const server = await ScriptedServer.connected();
    server.delays.set('/assignments', 500);
    await server.send('garbage');
    await server.send(server.change([taskOf('a')]));
    await server.clock.advance(600);
    expect(running(server)).toEqual(['a']);
  });

  test('that come ahead of the complete set are applied after it, with no second fetch', async () => {
    const server = await ScriptedServer.connected();
    server.delays.set('/assignments', 500);
    server.change([taskOf('a')]);
    await server.send(server.change([taskOf('b')]));
    await server.send(server.change([taskOf('c')]));
    await server.clock.advance(500);
    expect([running(server), server.callsTo('/assignments').length]).toEqual([['a', 'b', 'c'], 1]);
  });
});

describe('statuses', () => {
  test('cost one write for a quick start, sent at once', async () => {
    const server = await ScriptedServer.connected();
    server.executor.setImage('web:1', { pullMs: 600, healthMs: 600 });
    await server.send(server.change([taskOf('a')]));
    await server.clock.advance(1_200);
    expect(server.reports()).toEqual([['running']]);
  });

  test('show a passing state that lasts', async () => {
    const server = await ScriptedServer.connected();
    server.executor.setImage('web:1', { pullMs: 10_000 });
    await server.send(server.change([taskOf('a')]));
    await server.clock.advance(30_000);
    expect(server.reports()).toEqual([['preparing'], ['running']]);
  });

  test('go one report at a time, and a change during a report is not lost', async () => {
    const server = await ScriptedServer.connected();
    server.delays.set('/statuses', 500);
    await server.send(server.change([taskOf('a', { desiredState: 'complete' })]));
    server.executor.exit(idOf('a'), 1);
    await server.clock.advance(499);
    expect(server.reports()).toEqual([['running']]);
    await server.clock.advance(1);
    expect(server.reports()).toEqual([['running'], ['failed']]);
  });

  test('are retried in reports of at most a hundred, without those of removed tasks', async () => {
    const server = await ScriptedServer.connected();
    server.refusals.set('/statuses', refuse(500));
    await server.send(server.change(Array.from({ length: 151 }, (_, index) => taskOf(`t${index}x`))));
    await server.send(server.change([], [idOf('t0x')]));
    server.refusals.clear();
    server.calls.length = 0;
    await server.clock.advance(30_000);
    expect(server.reports().map((states) => states.length)).toEqual([100, 50]);
  });
});
