import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { messageOf } from '../../core/util/log.ts';
import { codeOf } from '../../platform/files.ts';
import { formatAddress, type ListenAddress } from './addresses.ts';

/** How long a call under way may take to finish. Long polls and followed streams are cut off after it. */
const GRACE_MS = 500;

const ADVICE: Record<string, string> = {
  EADDRINUSE: 'the port is taken. Stop what is using it, or choose another with --listen.',
  EADDRNOTAVAIL: 'this machine has no such address. Choose one of its own with --listen, or 0.0.0.0 for all.',
  EACCES: 'this user may not use that port. Choose one above 1023 with --listen.',
  ENOTFOUND: 'that host name is unknown. Give an address with --listen.',
};

/** Gives the port, which the system chooses if asked for port 0. */
export async function listenOnPort(server: Server, address: ListenAddress): Promise<number> {
  try {
    await once(server.listen(address), 'listening');
  } catch (error) {
    throw new Error(`Cannot listen on ${formatAddress(address)}: ${ADVICE[String(codeOf(error))] ?? messageOf(error)}`);
  }
  const bound = server.address();
  return typeof bound === 'object' && bound !== null ? bound.port : address.port;
}

/** The caller holds the folder's lock, so a socket already there was left by a server that died. */
export async function listenOnSocket(server: Server, path: string): Promise<void> {
  await rm(path, { force: true });
  // `listen` binds before it returns, so the socket is never open to others, even for a moment.
  const umask = process.umask(0o177);
  try {
    server.listen(path);
  } finally {
    process.umask(umask);
  }
  await once(server, 'listening');
}

/** Call before listening. Unlike `closeAllConnections`, the result also ends unfinished TLS handshakes. */
export function closerOf(server: Server): () => Promise<void> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  return async () => {
    const cutOff = setTimeout(() => {
      for (const socket of sockets) socket.destroy();
    }, GRACE_MS);
    await new Promise((closed) => server.close(closed));
    clearTimeout(cutOff);
  };
}
