import type { Socket as UdpSocket } from 'node:dgram';
import { Server, type Socket } from 'node:net';
import { sleep } from '../../../core/util/clock.ts';
import type { Scope } from '../../runtime/scope.ts';
import type { NodeNetworks } from '../data-plane.ts';
import { answer, nameAskedIn, type Transport } from './answers.ts';
import { isUndiverted, zoneAsking } from './engine-queries.ts';
import { framed, onMessages } from './framing.ts';
import type { DnsSockets } from './sockets.ts';
import { forward, type Upstream } from './upstream.ts';
import { type Asker, Zones } from './zones.ts';

const MAX_FORWARDED = 512;
const MAX_CONNECTIONS = 256;
const IDLE_MS = 10_000;
/** A client that sends queries and reads no replies is cut off. */
const MAX_UNREAD_BYTES = 256 * 1024;
/** Longer than the engine waits for a reply. */
const RETIREMENT_MS = 5_000;
const RETIREMENT_CHECK_MS = 5;

/** All that the server answers from. */
export interface Knowledge extends Pick<NodeNetworks, 'views' | 'tasks'> {
  upstream: Upstream[];
  /** Absent for an engine that is reached over TCP. */
  engineSocket: string | undefined;
}

type Identify = (query: Buffer, source: string) => Promise<Asker | undefined> | Asker | undefined;

/** The resolver of the node's containers. It answers no one else. */
export class DnsServer {
  readonly #scope: Omit<Scope, 'signal'>;
  readonly #listeners = new Set<UdpSocket | Server>();
  readonly #connections = new Set<Socket>();
  #knowledge: Knowledge;
  #zones: Zones;
  #unanswered = 0;
  #forwarded = 0;

  constructor(scope: Omit<Scope, 'signal'>, knowledge: Knowledge) {
    this.#scope = scope;
    this.#knowledge = knowledge;
    this.#zones = new Zones(knowledge);
  }

  learn(knowledge: Knowledge): void {
    this.#knowledge = knowledge;
    this.#zones = new Zones(knowledge);
  }

  /** Another process may be answering on the same socket. Each query goes to one of them. */
  answerOn(name: keyof DnsSockets, listener: UdpSocket | Server): void {
    this.#listeners.add(listener);
    listener.on('error', (err) => this.#scope.log.debug({ err }, 'DNS socket error'));
    if (listener instanceof Server) {
      listener.maxConnections = MAX_CONNECTIONS;
      listener.on('connection', (socket) => this.#converse(socket));
      return;
    }
    const identify = name === 'engine' ? this.#engineAsking : this.#containerAt;
    listener.on('message', (query, { address, port }) =>
      this.#handle(query, address, identify, 'udp', (reply) => listener.send(reply, port, address)),
    );
  }

  /** Closes at a moment when it owes no reply, so that a successor on the same sockets takes over with none lost. */
  async retire(): Promise<void> {
    const { clock } = this.#scope;
    const deadline = clock.now() + RETIREMENT_MS;
    do await sleep(clock, RETIREMENT_CHECK_MS);
    while (this.#unanswered + this.#connections.size > 0 && clock.now() < deadline);
    this.close();
  }

  close(): void {
    for (const listener of this.#listeners) listener.close();
    this.#listeners.clear();
    for (const socket of this.#connections) socket.destroy();
  }

  readonly #containerAt: Identify = (_query, source) => this.#zones.askerAt(source);

  readonly #engineAsking: Identify = async (query) => ({
    zones: await zoneAsking(nameAskedIn(query), this.#zones.all, this.#knowledge.engineSocket),
    mayRecurse: isUndiverted(),
    isUdpOnly: true,
  });

  #converse(socket: Socket): void {
    const drop = (): void => void socket.destroy();
    this.#connections.add(socket);
    socket.allowHalfOpen = true;
    socket.on('close', () => this.#connections.delete(socket));
    socket.on('error', drop).setTimeout(IDLE_MS, drop);
    const send = (reply: Buffer): void => void socket.write(framed(reply));
    const replies = new Set<Promise<void>>();
    onMessages(socket, (query) => {
      if (socket.writableLength > MAX_UNREAD_BYTES) return drop();
      const replied = this.#handle(query, socket.remoteAddress ?? '', this.#containerAt, 'tcp', send);
      replies.add(replied);
      void replied.then(() => replies.delete(replied));
    });
    socket.on('end', () => void Promise.all(replies).then(() => socket.end()));
  }

  /** It never rejects. */
  async #handle(
    query: Buffer,
    source: string,
    identify: Identify,
    transport: Transport,
    send: (reply: Buffer) => void,
  ): Promise<void> {
    const { random, log } = this.#scope;
    this.#unanswered++;
    try {
      const asker = await identify(query, source);
      const verdict = asker && answer(query, asker, transport, random);
      if (verdict === undefined) return;
      send('reply' in verdict ? verdict.reply : ((await this.#forward(query, transport)) ?? verdict.forwardOrElse));
    } catch (err) {
      log.debug({ err, source }, 'cannot answer a DNS query');
    } finally {
      this.#unanswered--;
    }
  }

  async #forward(query: Buffer, transport: Transport): Promise<Buffer | undefined> {
    if (this.#forwarded >= MAX_FORWARDED) return undefined;
    this.#forwarded++;
    return forward(this.#scope.clock, query, transport, this.#knowledge.upstream).finally(() => this.#forwarded--);
  }
}
