import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import { Hono } from 'hono';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { acceptsGzip, requestFrom, streamResponse } from '../../../functions/handlers/lambda/function-url.ts';
import { padded, paddingFor } from '../../../functions/handlers/lambda/padding.ts';
import { listReply } from '../../../functions/http/list.ts';
import { functionUrl } from '../../support/aws/function-url.ts';
import { inProcess, installStreamingRuntime } from '../../support/aws/in-process-runtime.ts';

beforeAll(installStreamingRuntime);

async function serve(app: Hono): Promise<string> {
  const server = createServer(
    functionUrl(
      inProcess(async (event, stream) =>
        streamResponse(await app.fetch(requestFrom(event)), stream, { gzip: acceptsGzip(event) }),
      ),
    ),
  );
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test.each([
  ['application/json', Buffer.from('{"é":"😀"}')],
  ['application/octet-stream', Buffer.of(0, 255, 128)],
])('a request with %s arrives as it was sent', async (type, body) => {
  const url = await serve(
    new Hono().post('/services/:name', async (c) =>
      c.json([c.req.param('name'), c.req.queries('q'), c.req.header('X-A'), Buffer.from(await c.req.arrayBuffer())]),
    ),
  );
  const headers = { 'Content-Type': type, 'X-A': 'one, two' };
  const reply = await fetch(`${url}/services/a%2Fb?q=%7B%22x%22%7D&q=1,2`, { method: 'POST', headers, body });
  expect(await reply.json()).toEqual(['a/b', ['{"x"}', '1,2'], 'one, two', body.toJSON()]);
});

test.each([
  ['application/json', false, ' '],
  ['application/x-ndjson', false, ' '],
  ['application/vnd.docker.multiplexed-stream', false, '\x01\0\0\0\0\0\0\0'],
  ['application/vnd.docker.multiplexed-stream', true, ''],
  ['application/vnd.docker.raw-stream', false, ''],
])('a quiet stream of %s, with details %s, is kept alive with %j', async (type, hasDetails, filler) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  async function* slow() {
    yield Buffer.from('a');
    await new Promise((resolve) => setTimeout(resolve, 2500));
    yield Buffer.from('b');
  }
  const sent = text(padded(slow(), paddingFor(type, hasDetails), 1000));
  await vi.advanceTimersByTimeAsync(2500);
  expect(await sent).toBe(`a${filler}${filler}b`);
});

test.each([
  [5000, 'gzip', 'gzip'],
  [5000, 'br, GZIP;q=0.5', 'gzip'],
  [5000, 'gzip;q=0', null],
  [5000, 'identity', null],
  [5, 'gzip', null],
])('a list of %i, for a client that accepts %s, is encoded as %s', async (length, accepted, encoding) => {
  const list = Array.from({ length }, (_, index) => ({ ID: index }));
  const url = await serve(new Hono().get('/', (c) => c.json(list)));
  const reply = await fetch(url, { headers: { 'Accept-Encoding': accepted } });
  expect(reply.headers.get('Content-Encoding')).toBe(encoding);
  expect(await reply.json()).toEqual(list);
});

test('compression holds back no part of a stream', async () => {
  const line = `${'x'.repeat(40_000)}\n`;
  const endless = new ReadableStream({ start: (controller) => controller.enqueue(Buffer.from(line)) });
  const reply = await fetch(await serve(new Hono().get('/', () => new Response(endless))));
  expect(reply.headers.get('Content-Encoding')).toBe('gzip');
  let received = '';
  for await (const part of reply.body ?? []) {
    received += Buffer.from(part).toString();
    if (received.endsWith('\n')) break;
  }
  expect(received).toBe(line);
});

test('headers do not wait for a quiet body, and a body that breaks does not pass for whole', async () => {
  const { readable, writable } = new TransformStream();
  const reply = await fetch(await serve(new Hono().get('/', () => new Response(readable, { status: 202 }))));
  expect(reply.status).toBe(202);
  const [writer, reader] = [writable.getWriter(), reply.body?.getReader()];
  await writer.write(Buffer.from('line'));
  expect(Buffer.from((await reader?.read())?.value).toString()).toBe('line');
  await writer.abort(new Error('broken'));
  await expect(reader?.read()).rejects.toThrow('terminated');
});

test.each([
  ['endless', 10_000],
  ['quiet', 0],
])('a body that is %s is read no faster than Lambda takes it, and cancelled when Lambda stops', async (_, chunks) => {
  let pulls = 0;
  const cancel = vi.fn();
  const pull = (controller: ReadableStreamDefaultController) => {
    if (pulls++ < chunks) controller.enqueue(new Uint8Array(64 * 1024));
  };
  const stalled = new Writable({ write: () => undefined });
  const streaming = streamResponse(new Response(new ReadableStream({ pull, cancel })), stalled);
  for (let turn = 0; turn < 20; turn++) await setImmediate();
  expect(pulls).toBeLessThan(5);
  stalled.destroy(new Error('gone'));
  await expect(streaming).rejects.toThrow('gone');
  expect(cancel).toHaveBeenCalledOnce();
});

test('a body that breaks ends the function, though its client has stalled', async () => {
  let source: ReadableStreamDefaultController | undefined;
  const pull = (controller: ReadableStreamDefaultController) => {
    source = controller;
    controller.enqueue(new Uint8Array(64 * 1024));
  };
  const streaming = streamResponse(
    new Response(new ReadableStream({ pull })),
    new Writable({ write: () => undefined }),
  );
  for (let turn = 0; turn < 20; turn++) await setImmediate();
  source?.error(new Error('cut off'));
  await expect(streaming).rejects.toThrow('cut off');
});

const log = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
const pageOf = (length: number) => async () => Array(length).fill({ text: 'x'.repeat(500) });
const serveList = (pages) => serve(new Hono().get('/', (c) => listReply(c, log, pages)));

test.each([[[0, 800, 0, 800]], [Array(50).fill(32)]])(
  'a long list is compressed, whatever its first page',
  async (sizes) => {
    const reply = await fetch(await serveList(sizes.map(pageOf)));
    expect(reply.headers.get('Content-Encoding')).toBe('gzip');
    expect(await reply.json()).toHaveLength(1600);
  },
);

test('a page that fails is an error in a short list, and is logged as it cuts a long one short', async () => {
  const err = new Error('the table is away');
  const listing = (length: number) =>
    new Hono()
      .get('/', (c) => listReply(c, log, [pageOf(length), () => Promise.reject(err)]))
      .onError((_, c) => c.body(null, 500))
      .request('/');
  expect((await listing(3)).status).toBe(500);
  await expect((await listing(800)).text()).rejects.toBe(err);
  expect(log.error).toHaveBeenCalledExactlyOnceWith({ err, path: '/' }, expect.any(String));
});
