import type { Clock } from '../../core/util/clock.ts';
import { VISIBILITY_MS } from './limits.ts';

export interface Delivery {
  id: string;
  /** Names this delivery of the message, for acknowledging it. */
  receipt: string;
  /** A `NodeMessage`, as JSON. */
  body: string;
}

export interface Poll {
  max: number;
  waitMs: number;
  visibilityMs?: number;
  signal?: AbortSignal;
}

/** Past either bound the oldest messages go. A node that comes back sees the gap and fetches the complete set. */
export const MAX_BACKLOG = { messages: 1000, characters: 4 * 1024 * 1024 } as const;

interface Entry {
  id: string;
  body: string;
  receipt?: string;
  hiddenUntil: number;
}

/** A FIFO queue with one message group: nothing is delivered while an earlier delivery awaits its acknowledgement. */
export class NodeQueue {
  readonly #clock: Clock;
  readonly #newId: () => string;
  readonly #waiting = new Set<() => void>();
  #entries: Entry[] = [];
  #characters = 0;
  #closed = false;

  constructor(clock: Clock, newId: () => string) {
    this.#clock = clock;
    this.#newId = newId;
  }

  add(body: string): void {
    this.#entries.push({ id: this.#newId(), body, hiddenUntil: 0 });
    this.#characters += body.length;
    while (this.#entries.length > MAX_BACKLOG.messages || this.#characters > MAX_BACKLOG.characters) {
      this.#characters -= this.#entries.shift()?.body.length ?? 0;
    }
    this.#stir();
  }

  async receive({ max, waitMs, visibilityMs = VISIBILITY_MS, signal }: Poll): Promise<Delivery[]> {
    const deadline = this.#clock.now() + waitMs;
    while (!this.#closed && !signal?.aborted) {
      const now = this.#clock.now();
      const readyAt = this.#entries.length > 0 ? Math.max(...this.#entries.map((each) => each.hiddenUntil)) : Infinity;
      if (readyAt <= now) return this.#deliver(max, now + visibilityMs);
      if (deadline <= now) break;
      await this.#stirred(Math.min(readyAt, deadline) - now, signal);
    }
    return [];
  }

  /** As on SQS, a receipt that is stale or unknown is no error. */
  acknowledge(receipts: string[]): void {
    this.#entries = this.#entries.filter(({ receipt }) => receipt === undefined || !receipts.includes(receipt));
    this.#characters = this.#entries.reduce((sum, { body }) => sum + body.length, 0);
    this.#stir();
  }

  close(): void {
    this.#closed = true;
    this.#stir();
  }

  #deliver(max: number, hiddenUntil: number): Delivery[] {
    return this.#entries.slice(0, max).map((entry) => {
      entry.receipt = this.#newId();
      entry.hiddenUntil = hiddenUntil;
      return { id: entry.id, receipt: entry.receipt, body: entry.body };
    });
  }

  #stir(): void {
    for (const resume of this.#waiting) resume();
  }

  #stirred(atMostMs: number, signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve) => {
      const resume = (): void => {
        cancel();
        this.#waiting.delete(resume);
        signal?.removeEventListener('abort', resume);
        resolve();
      };
      const cancel = this.#clock.after(atMostMs, resume);
      this.#waiting.add(resume);
      signal?.addEventListener('abort', resume);
    });
  }
}
