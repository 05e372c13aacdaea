import type { IncomingMessage } from 'node:http';
import { NODE_REMOVED, NOT_A_MANAGER } from '../../core/protocol/agent.ts';
import { idOfSecret } from '../../core/protocol/credentials.ts';
import { messageOf } from '../../core/util/log.ts';
import type { HttpCall } from '../../platform/http-client.ts';
import { isTransientStatus, retry } from '../../platform/retry.ts';
import { Refusal } from '../control-plane/client.ts';
import type { Scope } from '../runtime/scope.ts';
import { Timeout, withTimeout } from '../runtime/waiting.ts';
import { ChangeWatch, isWatched } from './change-watch.ts';
import { LastGoodReplies } from './last-good.ts';
import { ReadCache } from './read-cache.ts';
import { collect, type Reply } from './replies.ts';

const CALL_TIMEOUT_MS = 60_000;
/** Reads wait for a look at the events, and can do without it. */
const LOOK_TIMEOUT_MS = 2_000;
/** They take about a second in all. A proxy makes its reads one after another, and waits for each. */
const READ_RETRIES = 3;

export interface ClusterLink {
  open(path: string, call: HttpCall): Promise<IncomingMessage>;
  secret(): Promise<string>;
}

export interface ClusterCall {
  method: string;
  /** With its version and query. */
  path: string;
  headers?: Record<string, string>;
  body?: Buffer;
}

/** In Swarm's words, which clients match on. */
export class NotAManager extends Error {
  constructor() {
    super(
      "This node is not a swarm manager. Worker nodes can't be used to view or modify cluster state. " +
        'Please run this command on a manager node or promote the current node to a manager.',
    );
  }
}

/** For `catch`: on a node that was demoted, the cluster has nothing to add. */
export function unlessDemoted(error: unknown): undefined {
  if (!(error instanceof NotAManager)) throw error;
}

/** A reply that a later call may better. */
export class Busy extends Refusal {
  constructor(readonly reply: Reply) {
    super(reply.status, reply.body.toString());
  }
}

/** As opposed to a verdict on the node or on its request. */
function isOutage(error: unknown): boolean {
  return error instanceof Busy || !(error instanceof Refusal || error instanceof NotAManager);
}

/** The control plane's Engine API, called as this node. Any call throws `NotAManager` unless the node is one now. */
export class ClusterApi {
  /** As of the last answer. */
  isManager = true;
  readonly #scope: Scope;
  readonly #link: ClusterLink;
  readonly #cache: ReadCache;
  readonly #changes: ChangeWatch;
  readonly #lastGood: LastGoodReplies;
  #knownSecret: string | undefined;

  constructor(scope: Scope, link: ClusterLink) {
    this.#scope = scope;
    this.#link = link;
    this.#cache = new ReadCache(scope.clock);
    this.#changes = new ChangeWatch(scope.clock, (path) => this.fetch({ method: 'GET', path }, LOOK_TIMEOUT_MS));
    this.#lastGood = new LastGoodReplies(scope.clock);
  }

  async nodeId(): Promise<string> {
    return idOfSecret(await this.#secret());
  }

  /** Never from the cache: a task may have been placed here because of a promotion a moment ago. */
  async askIfManager(): Promise<boolean> {
    const reply = await this.fetch({ method: 'GET', path: '/version' }).catch(unlessDemoted);
    if (reply !== undefined && reply.status !== 200) throw new Refusal(reply.status, reply.body.toString());
    return reply !== undefined;
  }

  read(path: string): Promise<Reply> {
    const vouch = isWatched(path) ? (askedAt: number) => this.#changes.isQuietSince(askedAt) : undefined;
    return this.#cache.read(path, () => this.#readAfresh(path), vouch);
  }

  /** A read that is neither kept nor shared. It is retried until it has begun. */
  stream(call: ClusterCall, signal: AbortSignal): Promise<IncomingMessage> {
    return this.#retry(signal, async () => {
      const message = await this.open(call, signal);
      if (isTransientStatus(message.statusCode ?? 502)) throw new Busy(await collect(message));
      return message;
    });
  }

  /** Even a write that fails clears the cache: it may have been made from a stale read, or have taken effect. */
  write(call: ClusterCall): Promise<Reply> {
    return this.fetch(call).finally(() => this.#cache.clear());
  }

  /** One attempt, past the cache. */
  fetch(call: ClusterCall, timeoutMs: number = CALL_TIMEOUT_MS): Promise<Reply> {
    const { clock, signal } = this.#scope;
    return withTimeout(clock, timeoutMs, signal, async (limit) => collect(await this.open(call, limit)));
  }

  async open({ method, path, headers, body }: ClusterCall, signal: AbortSignal): Promise<IncomingMessage> {
    const authorization = `Bearer ${await this.#secret()}`;
    const message = await this.#link.open(path, { method, headers: { ...headers, authorization }, body, signal });
    const { statusCode: status = 502 } = message;
    if (status < 400) this.isManager = true;
    if (status !== 401 && status !== 403) return message;

    const refusal = new Refusal(status, (await collect(message)).body.toString());
    if (refusal.code !== NOT_A_MANAGER && refusal.code !== NODE_REMOVED) throw refusal;
    this.isManager = false;
    this.#cache.clear();
    this.#lastGood.clear();
    throw new NotAManager();
  }

  /** In an outage it gives the last good reply, since a proxy drops the routes of a service that it cannot read. */
  async #readAfresh(path: string): Promise<Reply> {
    const askedAt = this.#scope.clock.now();
    try {
      const reply = await this.#retry(this.#scope.signal, async () => {
        const answer = await this.fetch({ method: 'GET', path });
        if (isTransientStatus(answer.status)) throw new Busy(answer);
        return answer;
      });
      this.#lastGood.note(path, askedAt, reply);
      return reply;
    } catch (error) {
      const stale = isOutage(error) ? this.#lastGood.recall(path, messageOf(error)) : undefined;
      if (stale) return stale;
      throw error;
    }
  }

  async #secret(): Promise<string> {
    this.#knownSecret ??= await this.#link.secret();
    return this.#knownSecret;
  }

  /** A call that timed out has had its time. */
  #retry<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    return retry({ ...this.#scope, signal }, work, {
      shouldRetry: (error, failures) => failures < READ_RETRIES && isOutage(error) && !(error instanceof Timeout),
    });
  }
}
