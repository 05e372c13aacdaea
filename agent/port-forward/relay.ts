import { once } from 'node:events';
import { createServer, type ServerHttp2Stream } from 'node:http2';
import { connect, type Socket } from 'node:net';
import { networkInterfaces } from 'node:os';
import { SESSION_OPTIONS, SESSION_WINDOW_BYTES } from '../../core/protocol/tunnel/port-forward.ts';
import { carry, sessionWire } from '../../platform/carry.ts';

// A thread of Node cannot change its network namespace, so the relay is a process that starts in the container's. It
// takes none of the container's files, and so needs nothing of its image.

/** The relay's whole life. It serves the tunnel on its standard input and output, and SIGTERM has it finish. */
export function relayPort(port: string): void {
  const server = createServer(SESSION_OPTIONS);
  server.on('session', (session) => {
    session.setLocalWindowSize(SESSION_WINDOW_BYTES);
    process.on('SIGTERM', () => session.close());
  });
  process.stdout.once('finish', () => process.exit(0));
  server.on('stream', (stream) => void serve(stream, Number(port)));
  server.emit('connection', sessionWire(process.stdin, process.stdout));
}

async function serve(stream: ServerHttp2Stream, port: number): Promise<void> {
  stream.on('error', () => {});
  const socket = await connectWithin(port);
  if (stream.destroyed || stream.closed) return void socket?.destroy();
  stream.respond({ ':status': socket ? 200 : 502 }, { endStream: !socket });
  if (socket) carry(socket, stream);
}

/** Tries the container's own addresses, loopback first, since a program may listen on just one. */
async function connectWithin(port: number): Promise<Socket | undefined> {
  const addresses = Object.values(networkInterfaces()).flatMap((list = []) => list.filter(({ scopeid }) => !scopeid));
  for (const { address } of addresses.sort((a, b) => Number(b.internal) - Number(a.internal))) {
    const socket = connect({ host: address, port, allowHalfOpen: true, noDelay: true });
    if (await once(socket, 'connect').catch(() => false)) return socket;
  }
  return undefined;
}
