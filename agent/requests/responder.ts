import { RequestMessage } from '../../core/protocol/agent.ts';
import { randomId } from '../../core/util/ids.ts';
import { messageOf } from '../../core/util/log.ts';
import { VERSION } from '../../core/util/version.ts';
import type { Handler } from '../contracts/module.ts';
import { type ControlPlane, parseJson } from '../control-plane/client.ts';
import { insist, type Scope } from '../runtime/scope.ts';
import { sharedAbort } from '../runtime/waiting.ts';
import { Reply } from './reply.ts';

const MAX_OPEN_REQUESTS = 100;
/** Longer than the control plane waits for a node's first word. */
const ACCEPT_WITHIN_MS = 30_000;

/** Answers the control plane's requests, each at most once. */
export class Responder {
  readonly #scope: Scope;
  readonly #controlPlane: ControlPlane;
  readonly #handlers: () => ReadonlyMap<string, Handler>;
  readonly #open = new Map<string, Deadline>();

  constructor(scope: Scope, controlPlane: ControlPlane, handlers: () => ReadonlyMap<string, Handler>) {
    this.#scope = scope;
    this.#controlPlane = controlPlane;
    this.#handlers = handlers;
    scope.signal.addEventListener('abort', () => {
      for (const deadline of this.#open.values()) deadline.end();
    });
  }

  /** Takes any message from the node's queue, and leaves alone those that are no request. */
  receive(body: string): void {
    const id = RequestMessage.safeParse(parseJson(body)).data?.id;
    if (id === undefined || this.#open.has(id) || this.#scope.signal.aborted) return;
    const deadline = new Deadline(this.#scope);
    this.#open.set(id, deadline);
    void this.#answer(id, deadline)
      .catch((error) => this.#scope.log.debug({ request: id, reason: messageOf(error) }, 'a request ended early'))
      .finally(() => {
        deadline.end();
        this.#open.delete(id);
      });
  }

  async #answer(id: string, deadline: Deadline): Promise<void> {
    const { scope } = deadline;
    const isOneTooMany = this.#open.size > MAX_OPEN_REQUESTS;
    const attempt = randomId(scope.random);
    const { request } = await deadline.extendBy(() => this.#controlPlane.acceptRequest(id, attempt));
    if (request === undefined) return;

    const reply = new Reply(scope, async (chunk) => {
      const { hasRoom } = await deadline.extendBy(() => this.#controlPlane.sendChunk(id, chunk));
      return hasRoom;
    });
    const handle = async (): Promise<void> => {
      const handler = this.#handlers().get(request.type);
      if (!handler) throw new Error(`its agent, version ${VERSION}, takes no "${request.type}" requests; upgrade it`);
      if (isOneTooMany) throw new Error(`it has ${MAX_OPEN_REQUESTS} requests open, which is the limit; try later`);
      await handler(request.params, (item) => reply.send(item), scope);
    };
    handle().then(
      () => reply.end(),
      (error) => reply.end(messageOf(error)),
    );
    await reply.deliver();
  }
}

/** A scope that lasts as long as the control plane last said, so it also ends when the node is cut off. */
class Deadline {
  readonly scope: Scope;
  readonly #ending = sharedAbort();
  #cancelTimer = (): void => {};

  constructor(parent: Scope) {
    this.scope = { ...parent, signal: this.#ending.signal };
    this.#endAfter(ACCEPT_WITHIN_MS);
  }

  /** Repeats the call until it is answered, and rejects once the deadline has passed. */
  extendBy<T extends { validForMs: number }>(call: () => Promise<T>): Promise<T> {
    const { clock, signal } = this.scope;
    return insist(this.scope, 'answer a request', async () => {
      signal.throwIfAborted();
      const began = clock.now();
      const reply = await call();
      // The span began at some time during the call.
      this.#endAfter(reply.validForMs - Math.max(0, clock.now() - began));
      signal.throwIfAborted();
      return reply;
    });
  }

  end(): void {
    this.#cancelTimer();
    this.#ending.abort(new Error('no one waits for the reply'));
  }

  #endAfter(delayMs: number): void {
    this.#cancelTimer();
    if (delayMs <= 0 || this.scope.signal.aborted) this.end();
    else this.#cancelTimer = this.scope.clock.after(delayMs, () => this.end());
  }
}
