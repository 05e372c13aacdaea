import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { NotAManager } from '../../../agent/manager-socket/cluster-api.ts';
import { POLL_EVERY_MS } from '../../../agent/manager-socket/event-feed.ts';
import { Latch } from '../../../agent/runtime/waiting.ts';
import { pack } from '../../../core/protocol/events/batch.ts';
import { EVENT_POLL } from '../../../core/protocol/events/poll.ts';
import { keyAt, objectEvents } from '../../../functions/events/batches.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { managerOf } from '../../support/sim/manager.ts';

async function watched(skewMs = 0) {
  const cluster = await simulate({ nodes: 0 });
  const { feed, paths } = managerOf(cluster, await cluster.addNode({}, 'Manager'), skewMs);
  await cluster.advance(10);
  const watch = (query = {}, gate = Promise.resolve()) => {
    const leaving = new AbortController();
    const watcher = { lines: [], names: [], end: undefined, leave: () => leaving.abort() };
    const read = async () => {
      for await (const line of feed.watch(new URLSearchParams(query), leaving.signal, () => {})) {
        watcher.lines.push(line);
        watcher.names.push(JSON.parse(line).Actor.Attributes.name);
        await gate;
      }
      return 'done';
    };
    void read()
      .catch((error) => error)
      .then((end) => Object.assign(watcher, { end }));
    onTestFinished(watcher.leave);
    return watcher;
  };
  const create = (Name: string, Labels = {}) =>
    cluster.docker.ok('POST', '/configs/create', { Name, Labels, Data: 'YQ==' });
  /** Stores an event as a write that began some time ago would. */
  const store = (name: string, agoMs: number, labels = {}) => {
    const at = cluster.clock.now() - agoMs;
    const [batch] = pack([
      { type: 'config', action: 'create', id: name, version: 1, at, attributes: { name }, labels },
    ]);
    return cluster.context.auxiliary.write((commit) =>
      commit.overwrite(objectEvents.at(`${keyAt(at)}#${name}`), batch),
    );
  };
  return { cluster, paths, watch, create, store, seconds: () => cluster.clock.now() / 1000 };
}

test('watchers share one poll, each gets just what the stream would give it, and the poll stops with the last', async () => {
  const { cluster, paths, watch, create, seconds } = await watched();
  const since = seconds();
  const queries = [{}, { type: ['task'] }, { label: ['a=b'] }, { service: ['web'] }].map((filters) => ({
    filters: JSON.stringify(filters),
  }));
  const watchers = [];
  for (const query of queries) {
    watchers.push(watch(query));
    await cluster.advance(0.5);
  }
  paths.length = 0;
  await cluster.clock.advance(10 * POLL_EVERY_MS);
  expect(paths).toHaveLength(10);

  await create('plain');
  await create('labelled', { a: 'b' });
  await cluster.docker.create('web', { replicas: 2 });
  await cluster.advance(20);
  for (const [at, query] of queries.entries()) {
    const path = `/events?${new URLSearchParams({ ...query, since, until: seconds() - 5 })}`;
    const streamed = await (
      await cluster.fetch(path, { headers: { Authorization: `Bearer ${cluster.nodes[0].secret}` } })
    ).text();
    expect(streamed).not.toBe('');
    expect(watchers[at].lines.join('')).toBe(streamed);
  }

  for (const watcher of watchers) watcher.leave();
  paths.length = 0;
  await cluster.advance(60);
  expect(paths.length).toBeLessThanOrEqual(1);
});

test.each([0, 30_000, -30_000])("a node whose clock is %i ms ahead starts from the server's now", async (skewMs) => {
  const { cluster, watch, create } = await watched(skewMs);
  await create('before');
  await cluster.advance(1);
  cluster.isReachable = false;
  const watcher = watch();
  await create('after');
  await cluster.advance(7);
  cluster.isReachable = true;
  await cluster.advance(10);
  expect(watcher.names).toEqual(['after']);
});

test('an outage, a slow write, a repeat and a stalled reader lose and repeat nothing', async () => {
  const { cluster, paths, watch, create, store } = await watched();
  const gate = new Latch();
  const filters = '{"type":["config"]}';
  const [quick, stalled] = [watch({ filters }), watch({ filters }, gate.opened)];
  await create('first');
  await cluster.clock.advance(3 * POLL_EVERY_MS);
  await store('slow', 3000);
  await cluster.advance(10);
  await store('slow', 0);
  cluster.isReachable = false;
  // Too large for one reply.
  const many = Array.from({ length: 8 }, (_, at) => `large${at}`);
  for (const name of many) await store(name, 0, { noise: randomBytes(90_000).toString('base64') });
  await cluster.advance(12);
  cluster.isReachable = true;
  await cluster.advance(20);
  expect([quick.names, stalled.names]).toEqual([['first', 'slow', ...many], ['first']]);
  expect(paths.filter((path) => path.includes('large')).length).toBeGreaterThan(1);

  gate.open();
  await create('last');
  await cluster.advance(10);
  expect([quick.names, stalled.names]).toEqual(Array(2).fill(['first', 'slow', ...many, 'last']));
});

test('`since` and `until` are inclusive, and a watcher ends after `until`, with an error if the server is away', async () => {
  const { cluster, watch, store, seconds } = await watched();
  const [start, filters] = [seconds(), '{"type":["config"]}'];
  for (const ago of [3001, 3000, 2000, 1999]) await store(`ago${ago}`, ago);
  const past = watch({ filters, since: start - 3, until: start - 2 });
  const future = watch({ filters, until: start + 10 });
  await cluster.advance(8);
  expect([past.names, past.end, future.end]).toEqual([['ago3000', 'ago2000'], 'done', undefined]);
  await store('within', 0);
  await cluster.advance(2);
  await store('beyond', 0);
  await cluster.advance(4);
  expect([future.names, future.end]).toEqual([['ago3001', 'ago3000', 'ago2000', 'ago1999', 'within'], 'done']);

  cluster.isReachable = false;
  const unlucky = watch({ until: start });
  await cluster.advance(20);
  expect(unlucky.end).toEqual(new Error('connection refused'));
});

test('a demotion ends a watcher by the next poll', async () => {
  const { cluster, watch } = await watched();
  await cluster.addNode({}, 'Manager');
  const watcher = watch();
  await cluster.advance(1);
  await cluster.docker.updateNode('n1', { Role: 'worker' });
  await cluster.clock.advance(POLL_EVERY_MS);
  expect(watcher.end).toBeInstanceOf(NotAManager);
});

test.each(['after=', 'since=soon', 'until=-1', 'withTasks=perhaps'])('a poll with %s is refused', async (query) => {
  const { docker } = await simulate({ nodes: 0 });
  const body = { message: expect.stringContaining(`invalid ${query.split('=')[0]}`) };
  expect(await docker.call('GET', `${EVENT_POLL}?${query}`)).toMatchObject({ status: 400, body });
});
