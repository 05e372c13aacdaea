import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { HttpClient } from '../../platform/http-client.ts';

test.each([
  ['waits out a rate limit, and sends the body again', '1', 1, 200, 2],
  ['gives up on one that lasts', '0', 99, 429, 5],
  ['does not wait for long', '60', 1, 429, 1],
  ['does not repeat a 429 that names no time', undefined, 1, 429, 1],
])('a client %s', async (_, retryAfter, refusals, status, calls) => {
  const bodies = [];
  const server = createServer(async (request, response) => {
    const isRefused = bodies.push(await text(request)) <= refusals;
    response.writeHead(isRefused ? 429 : 200, retryAfter ? { 'Retry-After': retryAfter } : {}).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = new HttpClient(new URL(`http://127.0.0.1:${server.address().port}`));
  onTestFinished(() => {
    client.close();
    server.close();
  });
  const { statusCode } = await client.open('/', { method: 'POST', body: 'once' });
  expect([statusCode, bodies]).toEqual([status, Array(calls).fill('once')]);
});
