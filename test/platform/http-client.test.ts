import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { HttpClient } from '../../platform/http-client.ts';

/** Runs every request, but resets a connection that is used a second time, and any for `/reset`. */
async function clientWithAStaleConnection() {
  const ran: string[] = [];
  const used = new WeakSet();
  const server = createServer(({ method, url, socket }, response) => {
    ran.push(`${method} ${url}`);
    if (used.has(socket) || url === '/reset') socket.resetAndDestroy();
    else response.end('done');
    used.add(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = new HttpClient(new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}`));
  onTestFinished(() => server.close().closeAllConnections());
  const freed = once(client.pool, 'free');
  await text(await client.open('/', {}));
  await freed;
  ran.length = 0;
  return { ran, call: async (path, call) => text(await client.open(path, call)) };
}

test.each(['POST', 'PUT', 'DELETE'])(
  'a %s never runs twice, and a stale connection does not fail it',
  async (method) => {
    const { ran, call } = await clientWithAStaleConnection();
    await expect(call('/reset', { method })).rejects.toMatchObject({ code: 'ECONNRESET' });
    expect([await call('/1', { method }), await call('/2', { method })]).toEqual(['done', 'done']);
    expect(ran).toEqual([`${method} /reset`, `${method} /1`, `${method} /2`]);
  },
);

test.each([{ method: 'GET' }, { method: 'POST', isRepeatable: true }])(
  '%j is sent again after a stale connection, but not after a new one',
  async (options) => {
    const { ran, call } = await clientWithAStaleConnection();
    expect(await call('/', options)).toBe('done');
    expect(ran.splice(0)).toHaveLength(2);
    await expect(call('/reset', options)).rejects.toMatchObject({ code: 'ECONNRESET' });
    expect(ran.length).toBeLessThanOrEqual(2);
  },
);
