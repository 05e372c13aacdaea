import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { createServer, type Server } from 'node:net';

/** Containers ask at the first two. At the third, the engine asks for its plain containers, from the host. */
export interface DnsSockets {
  udp: Socket;
  tcp: Server;
  engine: Socket;
}

export type DnsPorts = Record<keyof DnsSockets, number>;

export const SOCKET_NAMES = ['udp', 'tcp', 'engine'] as const;
export const ENGINE_HOST = '127.0.0.1';

/** Each is on its preferred port if that is free, and otherwise on one that the kernel picks. */
export async function bindSockets(preferred: Partial<DnsPorts>, host = '0.0.0.0'): Promise<DnsSockets> {
  const sockets = { udp: createSocket('udp4'), tcp: createServer(), engine: createSocket('udp4') };
  const bind = {
    udp: (port: number) => sockets.udp.bind(port, host),
    tcp: (port: number) => sockets.tcp.listen(port, host),
    engine: (port: number) => sockets.engine.bind(port, ENGINE_HOST),
  };
  try {
    for (const name of SOCKET_NAMES) {
      await once(bind[name](preferred[name] ?? 0), 'listening').catch(() => once(bind[name](0), 'listening'));
    }
    return sockets;
  } catch (error) {
    for (const name of SOCKET_NAMES) sockets[name].close();
    throw error;
  }
}

export function portsOf({ udp, tcp, engine }: DnsSockets): DnsPorts {
  const bound = tcp.address();
  if (bound === null || typeof bound === 'string') throw new Error('the DNS server has no port');
  return { udp: udp.address().port, tcp: bound.port, engine: engine.address().port };
}
