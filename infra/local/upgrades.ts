import type { Server } from 'node:http';
import type { Hono } from 'hono';
import { chunks } from '../../core/util/collections.ts';
import type { Upgrade } from '../../functions/http/upgrade.ts';
import { onUpgrade } from '../../platform/upgrades.ts';

/** Puts calls that ask for an upgrade to the same API as any other, and lets their routes take the connection. */
export function serveUpgrades(server: Server, api: Pick<Hono, 'fetch'>): void {
  onUpgrade(server, async ({ request, body, accept, answer }) => {
    const call = new Request(`http://localhost${request.url}`, {
      method: request.method,
      headers: chunks(request.rawHeaders, 2).map(([name = '', value = '']): [string, string] => [name, value]),
      body: body.length > 0 ? body : undefined,
    });
    const response = await api.fetch(call, {
      upgrade: accept satisfies Upgrade,
      address: request.socket.remoteAddress,
    });
    const headers = Object.fromEntries(response.headers);
    // Only a refusal is read, since any other reply may have no end.
    if (!response.ok) return answer(response.status, headers, new Uint8Array(await response.arrayBuffer()));
    await response.body?.cancel();
    const message = 'this route does not upgrade its connection; call it without "Upgrade: tcp"';
    answer(400, { 'content-type': 'application/json' }, Buffer.from(JSON.stringify({ message })));
  });
}
