import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv4 } from 'node:net';
import { LRUCache } from 'lru-cache';
import { WIREGUARD_PORT } from '../../../core/protocol/overlay-wire.ts';
import { backoff } from '../../../core/util/clock.ts';
import type { Scope } from '../../runtime/scope.ts';
import { withTimeout } from '../../runtime/waiting.ts';
import { type Endpoint, endpointOf, partsOf } from './addresses.ts';
import { MAGIC, type Probe, type ProbeCodec, senderOf } from './probe.ts';

const HEADERS = { ipv4: 28, ipv6: 48 };
const LOOPBACK_MS = 500;
/** Between two questions to the control plane about nodes that are not known. */
const ASKING_PAUSE_MS = 5_000;
const LONGEST_ASKING_PAUSE_MS = 60 * 60_000;

export interface ProbeListener {
  knows(publicKey: string): boolean;
  receive(publicKey: string, probe: Probe, from: Endpoint): void;
  /** A node of the cluster that is not known has sent a probe. */
  unknownNode(): void;
}

/** Carries probes. The kernel picks its port, and the host's rules make that WireGuard's on the wire. */
export class ProbeSocket {
  readonly #scope: Scope;
  readonly #socket: Socket;
  readonly #codec: ProbeCodec;
  readonly #isDualStack: boolean;
  readonly #strangers = new LRUCache<string, { times: number; quietUntil: number }>({ max: 1024 });
  #quietUntil = 0;
  #looped = (): void => {};
  readonly port: number;

  private constructor(scope: Scope, socket: Socket, codec: ProbeCodec) {
    this.#scope = scope;
    this.#socket = socket;
    this.#codec = codec;
    this.#isDualStack = socket.address().family === 'IPv6';
    this.port = socket.address().port;
    socket.on('error', (err) => scope.log.debug({ err }, 'cannot receive a probe'));
    scope.signal.addEventListener('abort', () => socket.close(), { once: true });
  }

  static async open(scope: Scope, codec: ProbeCodec): Promise<ProbeSocket> {
    // A kernel may be started without IPv6.
    return new ProbeSocket(scope, await bound('udp6').catch(() => bound('udp4')), codec);
  }

  listen(listener: ProbeListener): void {
    this.#socket.on('message', (packet, { address, port }) => {
      if (packet.equals(MAGIC)) return this.#looped();
      const sender = senderOf(packet);
      if (listener.knows(sender)) {
        const probe = this.#codec.open(packet);
        if (probe) listener.receive(sender, probe, endpointOf(address, port));
      } else if (this.#codec.isFromCluster(packet) && this.#isWorthAsking(sender)) {
        listener.unknownNode();
      }
    });
  }

  /** `size` is that of the whole IP packet. A probe that cannot be sent is one that gets no answer. */
  send(publicKey: string, to: Endpoint, probe: Probe, size = 0): void {
    const { address, port } = partsOf(to);
    try {
      const packet = this.#codec.seal(publicKey, probe, size - HEADERS[isIPv4(address) ? 'ipv4' : 'ipv6']);
      this.#transmit(packet, address, port);
    } catch (err) {
      this.#scope.log.debug({ err, to }, 'cannot send a probe');
    }
  }

  /** Whether the host's rules hand this socket the probes that come to WireGuard's port. */
  sharesPort(): Promise<boolean> {
    const { clock, signal } = this.#scope;
    const loop = (): Promise<boolean> =>
      new Promise((resolve) => {
        this.#looped = () => resolve(true);
        this.#transmit(MAGIC, '127.0.0.1', WIREGUARD_PORT);
      });
    return withTimeout(clock, LOOPBACK_MS, signal, loop).catch(() => false);
  }

  #transmit(packet: Buffer, address: string, port: number): void {
    this.#socket.send(packet, port, this.#isDualStack && isIPv4(address) ? `::ffff:${address}` : address, () => {});
  }

  /** A node that was removed and still calls must not run up the bill. */
  #isWorthAsking(sender: string): boolean {
    const now = this.#scope.clock.now();
    const { times, quietUntil } = this.#strangers.get(sender) ?? { times: 0, quietUntil: 0 };
    if (now < Math.max(quietUntil, this.#quietUntil)) return false;
    this.#quietUntil = now + ASKING_PAUSE_MS;
    const pauseMs = backoff(times, ASKING_PAUSE_MS, LONGEST_ASKING_PAUSE_MS);
    this.#strangers.set(sender, { times: times + 1, quietUntil: now + pauseMs });
    return true;
  }
}

async function bound(type: 'udp4' | 'udp6'): Promise<Socket> {
  const socket = createSocket(type).unref();
  await once(socket.bind(0), 'listening').catch((error) => {
    socket.close();
    throw error;
  });
  return socket;
}
