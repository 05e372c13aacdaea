import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { listenUntilDismissed } from '../runtime/companion.ts';

// A container's mount is of one socket, which dies with its listener. So the listener is a process of its own, that
// outlives agents and only copies bytes to whichever is running. Later agents meet earlier holders: keep it this dumb.

export const HOLD_COMMAND = 'hold-socket';
/** What containers mount. Removing it dismisses the holder. */
export const HELD_SOCKET = 'docker.sock';
export const AGENT_SOCKET = 'agent.sock';

const RETRY_MS = 100;
/** Long enough for an agent to restart. */
const ATTEMPTS = 100;

/** For a connection that no HTTP server is answering. */
export function rawRefusal(status: string, message: string): string {
  const body = JSON.stringify({ message });
  const headers = ['Content-Type: application/json', `Content-Length: ${Buffer.byteLength(body)}`, 'Connection: close'];
  return [`HTTP/1.1 ${status}`, ...headers, '', body].join('\r\n');
}

/** The holder's whole life. */
export async function holdSocket(dir: string): Promise<never> {
  const server = createServer({ allowHalfOpen: true }, (client) => void handOver(client));
  await listenUntilDismissed(server, dir, HELD_SOCKET);
  process.exit(0);
}

async function handOver(client: Socket): Promise<void> {
  client.on('error', () => client.destroy());
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    if (client.destroyed) return;
    const agent = connect({ path: AGENT_SOCKET, allowHalfOpen: true });
    if (await once(agent, 'connect').catch(() => false)) return splice(client, agent);
    await sleep(RETRY_MS);
  }
  client.resume().end(rawRefusal('503 Service Unavailable', 'starling-agent is not running on this node; start it'));
}

/** Copies both ways. The client may finish sending and go on reading, as `docker exec -i` does. */
export function splice(client: Duplex, server: Duplex): void {
  client.on('error', () => client.destroy()).on('close', () => server.destroy());
  server.on('error', () => client.destroy()).on('end', () => client.end(() => client.destroy()));
  client.pipe(server);
  server.pipe(client, { end: false });
  if (client.destroyed) server.destroy();
}
