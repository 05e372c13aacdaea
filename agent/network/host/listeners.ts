import { isIP, isIPv4, isIPv6 } from 'node:net';
import type { TakenPort } from '../../../core/engine/node.ts';
import type { IngressPort } from '../../../core/protocol/networks.ts';
import type { Clock } from '../../../core/util/clock.ts';
import { groupBy, unique } from '../../../core/util/collections.ts';
import { run } from './commands.ts';

export const LOOK_EVERY_MS = 2_000;
/** A program that restarts keeps its port meanwhile, so that none of its clients is sent to a service. */
export const RESTART_MS = 5_000;
const GRACE_MS = RESTART_MS + LOOK_EVERY_MS;
/** From here up, the kernel lends ports to clients, which come and go. */
const FIRST_EPHEMERAL = 32_768;
/** Keeps the node's record small. */
const MAX_REPORTED = 64;
const EVERY_ADDRESS = '0.0.0.0';

/** A line of `ss`: the protocol, and the local address, which may name a device, and port. */
const SOCKET = /^(tcp|udp)\s+\S+\s+\d+\s+\d+\s+(\S+):(\d+)\s/;

/** A port that programs of the host's have. */
export interface HeldPort extends TakenPort {
  /** Where they have it on IPv6, which the control plane is not told. */
  ipv6?: string[];
}

interface Listener {
  protocol: IngressPort['protocol'];
  port: number;
  address: string;
}

/** The sockets in a listing of `ss` that are at an address where ingress answers too. */
export function parseListeners(listing: string): Listener[] {
  return listing.split('\n').flatMap((line): Listener[] => {
    const [, protocol, local = '', port] = SOCKET.exec(line) ?? [];
    const host = local.replace(/%.*|[[\]]/g, '').replace(/^::ffff:(?=.*\.)/, '');
    // `*` is an IPv6 socket that takes IPv4 as well. One that does not is shown as `[::]`.
    const address = host === '*' ? EVERY_ADDRESS : host;
    if (!isIP(address) || (address.startsWith('127.') && address !== '127.0.0.1')) return [];
    return [{ protocol: protocol === 'udp' ? 'udp' : 'tcp', port: Number(port), address }];
  });
}

function takenPorts(listeners: Listener[]): HeldPort[] {
  const sorted = listeners.toSorted((a, b) => a.port - b.port || a.protocol.localeCompare(b.protocol));
  return [...groupBy(sorted, ({ port, protocol }) => `${port}/${protocol}`)].map(([Port, found]) => {
    const all = unique(found.map(({ address }) => address)).sort();
    if (all.includes(EVERY_ADDRESS)) return { Port };
    const ipv6 = all.filter(isIPv6);
    return { Port, Addresses: all.filter(isIPv4), ...(ipv6.length > 0 && { ipv6 }) };
  });
}

export function keyOf({ published, protocol }: IngressPort): string {
  return `${published}/${protocol}`;
}

export function clashing(taken: HeldPort[], published: IngressPort[]): HeldPort[] {
  const keys = new Set(published.map(keyOf));
  return taken.filter(({ Port }) => keys.has(Port));
}

/** The ports that clash, and those that a service may yet ask for, so that it can be warned. */
export function worthReporting(held: HeldPort[], published: IngressPort[]): TakenPort[] {
  const taken = held.map(({ ipv6: _, ...port }) => port);
  const lasting = taken.filter(({ Port }) => Number.parseInt(Port, 10) < FIRST_EPHEMERAL);
  return unique([...clashing(taken, published), ...lasting]).slice(0, MAX_REPORTED);
}

export async function readListeners(): Promise<Listener[]> {
  return parseListeners(await run('ss', ['--listening', '--numeric', '--tcp', '--udp']));
}

/** The host's own servers. The engine is one: it listens on each port that it publishes, with a proxy or without. */
export class Listeners {
  readonly #clock: Pick<Clock, 'now'>;
  readonly #read: () => Promise<Listener[]>;
  readonly #seen = new Map<string, Listener & { at: number }>();

  constructor(clock: Pick<Clock, 'now'>, read = readListeners) {
    this.#clock = clock;
    this.#read = read;
  }

  async look(): Promise<HeldPort[]> {
    const found = await this.#read();
    const at = this.#clock.now();
    for (const listener of found) this.#seen.set(JSON.stringify(listener), { ...listener, at });
    for (const [key, seen] of this.#seen) if (at - seen.at > GRACE_MS) this.#seen.delete(key);
    return takenPorts([...this.#seen.values()]);
  }
}
