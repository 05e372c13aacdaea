import { expect, test } from 'vitest';
import type { LogPage } from '../../../core/protocol/log-poll.ts';
import { simulate } from '../../support/sim/cluster.ts';

async function setUp(nodes = 2) {
  const sim = await simulate({ nodes });
  await sim.docker.create('web', { Mode: { Replicated: { Replicas: nodes } } });
  await sim.advance(1);
  const ask = (Cursor?: object) =>
    sim.until<{ status; body }>(sim.docker.call('POST', '/starling/services/web/log-poll', { Cursor }));
  let page: LogPage | undefined;
  const next = async () => {
    page = (await ask(page?.Cursor)).body as LogPage;
    return page;
  };
  const texts = async () => (await next()).Lines.map(({ Text }) => Text);
  return { sim, ask, next, texts, logs: sim.running('web').map(({ log }) => log) };
}

const numbered = (count: number) => Array.from({ length: count }, (_, at) => `line ${at}`);

test('starts with the last lines, then gives each new one once, and is safe to repeat', async () => {
  const { sim, ask, next, texts, logs } = await setUp();
  for (const line of numbered(150)) logs[0].write(`${line}\n`);
  const first = await next();
  expect(first.Lines.map(({ Text }) => Text)).toEqual(numbered(150).slice(50));
  expect(await texts()).toEqual([]);
  logs[1].write('one\n');
  await sim.advance(5);
  logs[0].write('two\n', { stream: 'stderr' });
  expect(await texts()).toEqual(['one', 'two']);
  expect(await texts()).toEqual([]);
  expect((await ask(first.Cursor)).body.Lines).toMatchObject([{ Text: 'one' }, { Text: 'two', Stream: 'stderr' }]);
});

test('gives all the lines of a task that is new', async () => {
  const { sim, texts, logs } = await setUp(1);
  logs[0].write('old\n');
  expect(await texts()).toEqual(['old']);
  await sim.docker.scale('web', 2);
  await sim.advance(2);
  const added = sim.running('web').find(({ log }) => log !== logs[0]);
  for (const line of numbered(150)) added?.log.write(`${line}\n`);
  expect(await texts()).toEqual(numbered(150));
});

test('pages a burst, even one within a second', async () => {
  const { next, logs } = await setUp(1);
  await next();
  for (const line of numbered(5000)) logs[0].write(`${line}\n`);
  const pages = [await next()];
  while (pages.at(-1)?.HasMore) pages.push(await next());
  expect(pages.length).toBeGreaterThan(2);
  expect(pages.flatMap(({ Lines }) => Lines.map(({ Text }) => Text))).toEqual(numbered(5000));
});

test('gives text, with pieces joined and nothing that drives a terminal', async () => {
  const { texts, logs } = await setUp(1);
  for (const piece of ['\x1b[31mcaf\xc3', '\xa9\x1b[0m\t\xff\x00<b>\r\n']) logs[0].write(piece);
  expect(await texts()).toEqual(['café\t\ufffd <b>']);
});

test('names a node that is away, and gives its lines once when it is back', async () => {
  const { sim, next, texts } = await setUp();
  const node = sim.node('n2');
  const [{ log }] = node.engine.running();
  log.write('before\n');
  expect(await texts()).toEqual(['before']);
  node.isCutOff = true;
  log.write('meanwhile\n');
  const askedAt = sim.clock.now();
  expect(await next()).toMatchObject({ Lines: [], Problem: expect.stringContaining('(n2) is not available') });
  expect(sim.clock.now() - askedAt).toBeLessThan(5000);
  node.isCutOff = false;
  await sim.advance(60);
  expect(await texts()).toEqual(['meanwhile']);
});

test('refuses a cursor that it did not give', async () => {
  const { ask } = await setUp(1);
  expect((await ask({ tasks: { x: {} }, isCaughtUp: true })).status).toBe(400);
});
