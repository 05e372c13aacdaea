import type { QueueAccess } from '../../core/protocol/agent.ts';
import { sleep } from '../../core/util/clock.ts';
import { retryDelay } from '../../platform/retry.ts';
import type { ControlPlane } from '../control-plane/client.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import { logFailure, type Scope } from '../runtime/scope.ts';
import { withTimeout } from '../runtime/waiting.ts';

export interface QueueMessage {
  body: string;
  receipt: string;
}

export interface QueueReceiver {
  /** Waits up to `LONG_POLL_MS` for messages, and then gives none. */
  receive(signal: AbortSignal): Promise<QueueMessage[]>;
  acknowledge(receipts: string[], signal: AbortSignal): Promise<void>;
}

export type OpenReceiver = (access: QueueAccess) => QueueReceiver;

export const LONG_POLL_MS = 20_000;
const SLACK_MS = 10_000;
/** Keeps a queue that answers "nothing" at once, or access that is about to expire, from making a busy loop. */
const SHORTEST_PAUSE_MS = 1_000;

/** Reads the node's queue, and keeps its access to it fresh. */
export class Mailbox {
  readonly #scope: Scope;
  readonly #deliver: (body: string) => void;
  readonly #opening: Reconciler;
  #receiver: QueueReceiver | undefined;
  #polling: AbortController | undefined;
  #failures = 0;

  constructor(scope: Scope, controlPlane: ControlPlane, openReceiver: OpenReceiver, deliver: (body: string) => void) {
    this.#scope = scope;
    this.#deliver = deliver;
    this.#opening = new Reconciler(scope, "open the node's queue", async () => {
      const access = await controlPlane.openQueue();
      scope.signal.throwIfAborted();
      // A poll under way is left to finish: one that is cut short can take a message and hide it.
      this.#receiver = openReceiver(access);
      this.#opening.runAfter(Math.max(SHORTEST_PAUSE_MS, access.validForMs / 2));
      if (this.#polling === undefined) void this.#poll();
    });
    scope.signal.addEventListener('abort', () => this.#polling?.abort());
  }

  /** Starts afresh. After a break in the network, the poll under way may be waiting on a dead connection. */
  async open(): Promise<void> {
    this.#polling?.abort();
    this.#polling = undefined;
    await this.#opening.run();
  }

  async #poll(): Promise<void> {
    const { log, random } = this.#scope;
    this.#polling = new AbortController();
    const { signal } = this.#polling;
    try {
      while (this.#receiver !== undefined && !signal.aborted) {
        await this.#collect(this.#receiver, signal);
        this.#failures = 0;
      }
    } catch (error) {
      if (signal.aborted) return;
      logFailure(log, this.#failures, error, "read the node's queue");
      // Opening it again cures a missing queue and expired credentials alike.
      this.#polling = undefined;
      this.#opening.runAfter(retryDelay(this.#failures++, random));
    }
  }

  async #collect(receiver: QueueReceiver, signal: AbortSignal): Promise<void> {
    const { clock } = this.#scope;
    const began = clock.now();
    const messages = await withTimeout(clock, LONG_POLL_MS + SLACK_MS, signal, (call) => receiver.receive(call));
    if (messages.length === 0) {
      if (clock.now() - began < SHORTEST_PAUSE_MS) await sleep(clock, SHORTEST_PAUSE_MS, signal);
      return;
    }
    for (const { body } of messages) this.#deliver(body);
    const receipts = messages.map(({ receipt }) => receipt);
    await withTimeout(clock, SLACK_MS, signal, (call) => receiver.acknowledge(receipts, call));
  }
}
