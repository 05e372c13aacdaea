import { createSocket } from 'node:dgram';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { isIPv4, isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { type Clock, systemClock } from '../../core/util/clock.ts';
import { hostOf, isLoopback } from '../../platform/hosts.ts';
import { withTimeout } from '../runtime/waiting.ts';

/** Every change to the host's network waits for this, and a resolver that is cut off is silent for much longer. */
const LOOKUP_TIMEOUT_MS = 3_000;
/** Reserved for documentation, so only the default route leads there. */
const ANYWHERE = '203.0.113.1';

export interface HostRoutes {
  resolve(host: string): Promise<string[]>;
  /** Rejects if there is no route. */
  sourceTo(address: string): Promise<string>;
  /** Those at which another host might reach this one. */
  ownAddresses(): string[];
}

/**
 * Finds the node's address: the one that routes to the server or, when that says nothing to other nodes, the first that
 * is not loopback. An address that routed there is kept for as long as the host has that address, since peers drop tunnel packets
 * from any other, and an outage can take DNS and routes with it.
 */
export function addressFinder(routes: HostRoutes, clock: Clock): (server: URL | undefined) => Promise<string> {
  const known = new Map<string, string>();

  const routed = async (targets: string[]): Promise<string | undefined> => {
    // A plain overlay needs its nodes in one family, and a Function URL has addresses of both.
    for (const target of ipv4First(targets)) {
      const source = await routes.sourceTo(target).catch(() => undefined);
      if (source !== undefined && !isLoopback(source) && !source.includes('%')) return source;
    }
    return undefined;
  };

  const towards = async (host: string): Promise<string | undefined> => {
    const kept = known.get(host);
    if (kept !== undefined && routes.ownAddresses().includes(kept)) return kept;
    const { signal } = new AbortController();
    const targets = await withTimeout(clock, LOOKUP_TIMEOUT_MS, signal, () => routes.resolve(host)).catch(() => {});
    if (!targets) return routed([ANYWHERE]);
    const source = await routed(targets);
    if (source !== undefined) known.set(host, source);
    return source;
  };

  return async (server) =>
    (server && (await towards(hostOf(server)))) ?? ipv4First(routes.ownAddresses())[0] ?? '127.0.0.1';
}

function ipv4First(addresses: string[]): string[] {
  return [...addresses.filter(isIPv4), ...addresses.filter(isIPv6)];
}

/** Not those of Starling's own devices: WireGuard's has a copy of the node's address, which outlasts the real one. */
export function outwardAddresses(devices: ReturnType<typeof networkInterfaces>): string[] {
  return Object.entries(devices)
    .flatMap(([name, addresses = []]) => (name.startsWith('sl-') ? [] : addresses))
    .filter(({ internal, scopeid }) => !internal && !scopeid)
    .map(({ address }) => address);
}

const systemRoutes: HostRoutes = {
  resolve: async (host) => (await lookup(host, { all: true })).map(({ address }) => address),

  // Connecting a UDP socket asks the kernel for the route, and sends nothing.
  async sourceTo(address) {
    const socket = createSocket(isIPv6(address) ? 'udp6' : 'udp4');
    try {
      socket.connect(443, address);
      await once(socket, 'connect');
      return socket.address().address;
    } finally {
      socket.close();
    }
  },

  ownAddresses: () => outwardAddresses(networkInterfaces()),
};

export const defaultAddress: (server: URL | undefined) => Promise<string> = addressFinder(systemRoutes, systemClock);
