import { LRUCache } from 'lru-cache';
import type { Clock } from '../../core/util/clock.ts';
import { CACHE_BYTES, OVERHEAD_BYTES } from './read-cache.ts';
import type { Reply } from './replies.ts';

/** The latest good answer to each read, for when the control plane gives none. The least used go first. */
export class LastGoodReplies {
  readonly #clock: Clock;
  readonly #entries = new LRUCache<string, { askedAt: number; reply: Reply }>({ maxSize: CACHE_BYTES });
  #clearedAt = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Any other answer, such as a 404, outdates the good one. A slow one outdates nothing that overtook it. */
  note(key: string, askedAt: number, reply: Reply): void {
    if (askedAt <= this.#clearedAt || askedAt < (this.#entries.peek(key)?.askedAt ?? 0)) return;
    this.#entries.delete(key);
    const size = OVERHEAD_BYTES + key.length + reply.body.length;
    if (reply.status === 200) this.#entries.set(key, { askedAt, reply }, { size });
  }

  recall(key: string, staleBecause: string): Reply | undefined {
    const { askedAt = 0, reply } = this.#entries.get(key) ?? {};
    const age = String(Math.max(0, Math.floor((this.#clock.now() - askedAt) / 1000)));
    return reply && { ...reply, headers: { ...reply.headers, age }, staleBecause };
  }

  clear(): void {
    this.#entries.clear();
    this.#clearedAt = this.#clock.now();
  }
}
