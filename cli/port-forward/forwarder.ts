import { once } from 'node:events';
import { type ClientHttp2Session, type ClientHttp2Stream, connect } from 'node:http2';
import type { Socket } from 'node:net';
import pRetry from 'p-retry';
import { z } from 'zod';
import { Ticket } from '../../core/protocol/tunnel/messages.ts';
import { PORT_FORWARD_API, SESSION_OPTIONS, SESSION_WINDOW_BYTES } from '../../core/protocol/tunnel/port-forward.ts';
import { carry, sessionWire } from '../../platform/carry.ts';
import { type Cluster, call, Refusal } from '../client/cluster.ts';
import { enterTunnel } from '../client/tunnel.ts';

/** A tunnel is billed on AWS, and holds a process on the node. */
const IDLE_MS = 60_000;
/** A connection waits this long for a task to be replaced. */
const RETRYING = { retries: Number.POSITIVE_INFINITY, maxRetryTime: 30_000, minTimeout: 200, maxTimeout: 1000 };

const TaskTicket = Ticket.extend({ Task: z.string() });

interface Link {
  task: string;
  session: ClientHttp2Session;
  connections: number;
  idleTimer?: NodeJS.Timeout;
}

class NotListening extends Error {}

/** No task is running just now (409), or the cluster is busy or away. */
const mayPass = (error: Error): boolean =>
  error instanceof Refusal ? [409, 429, 500, 502, 503].includes(error.status) : !(error instanceof NotListening);

/** Takes connections to a port of a target's task, over one tunnel, and finds a task afresh when that ends. */
export class Forwarder {
  #link: Promise<Link> | undefined;
  #lastTask: string | undefined;
  readonly #sessions = new Set<ClientHttp2Session>();

  constructor(
    private readonly cluster: Cluster,
    private readonly request: { Target: string; Port: number },
    private readonly onNewTask: (task: string) => void,
  ) {}

  /** Rejects if the cluster or the node refuses. */
  async open(): Promise<void> {
    await this.#linked();
  }

  /** The socket is not read until the port has accepted, so nothing is lost or sent twice by trying again. */
  async forward(socket: Socket): Promise<void> {
    const shouldRetry = ({ error }: { error: Error }): boolean => !socket.destroyed && mayPass(error);
    carry(socket, await pRetry(() => this.#connect(), { ...RETRYING, shouldRetry }));
  }

  close(): void {
    for (const session of this.#sessions) session.destroy();
  }

  async #connect(): Promise<ClientHttp2Stream> {
    const link = await this.#linked();
    const stream = link.session.request({ ':method': 'POST' }).on('error', () => {});
    this.#count(link, 1);
    stream.once('close', () => this.#count(link, -1));
    const [headers] = await Promise.race([once(stream, 'response'), once(stream, 'close')]);
    if (headers?.[':status'] === 200) return stream;
    stream.destroy();
    if (!headers) throw new Error(`the tunnel to ${link.task} has ended`);
    // The task may be on its way out, so the next connection asks which is running.
    link.session.close();
    throw new NotListening(`nothing listens on port ${this.request.Port} in ${link.task}`);
  }

  async #linked(): Promise<Link> {
    this.#link ??= this.#dial();
    const pending = this.#link;
    const forget = (): void => {
      if (this.#link === pending) this.#link = undefined;
    };
    const link = await pending.catch((error) => {
      forget();
      throw error;
    });
    if (!link.session.closed && !link.session.destroyed) return link;
    forget();
    return this.#linked();
  }

  async #dial(): Promise<Link> {
    const ticket = await call(this.cluster, { method: 'POST', path: PORT_FORWARD_API, body: this.request }, TaskTicket);
    const tunnel = await enterTunnel(this.cluster, ticket);
    const session = connect('http://task', { ...SESSION_OPTIONS, createConnection: () => sessionWire(tunnel, tunnel) });
    this.#sessions.add(session);
    tunnel.on('error', (error) => session.destroy(error));
    session.on('error', () => {}).once('close', () => this.#sessions.delete(session));
    await Promise.race([once(session, 'remoteSettings'), once(session, 'close')]);
    if (session.destroyed || session.closed) throw new Error(`${ticket.Task} has stopped`);
    session.setLocalWindowSize(SESSION_WINDOW_BYTES);

    if (ticket.Task !== this.#lastTask) this.onNewTask(ticket.Task);
    this.#lastTask = ticket.Task;
    const link = { task: ticket.Task, session, connections: 0 };
    this.#count(link, 0);
    return link;
  }

  #count(link: Link, change: number): void {
    link.connections += change;
    clearTimeout(link.idleTimer);
    if (link.connections === 0) link.idleTimer = setTimeout(() => link.session.close(), IDLE_MS).unref();
  }
}
