import { LRUCache } from 'lru-cache';
import type { Clock } from '../../core/util/clock.ts';
import type { Reply } from './replies.ts';

export const FRESH_FOR_MS = 2_000;
/** Bounds the harm of a change whose event is late or lost. */
export const KEPT_FOR_MS = 180_000;
export const CACHE_BYTES = 16 * 1024 * 1024;
/** What an entry is taken to cost besides its key and body, which also bounds their number. */
export const OVERHEAD_BYTES = 1024;

interface Entry {
  askedAt: number;
  reply: Promise<Reply>;
  /** It has arrived, and is no older than `askedAt`. */
  isGood?: boolean;
}

/** Answers, kept for a moment, or for longer while something vouches for them. One that is on its way is shared too. */
export class ReadCache {
  readonly #clock: Clock;
  readonly #entries = new LRUCache<string, Entry>({ maxSize: CACHE_BYTES });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async read(key: string, ask: () => Promise<Reply>, vouch?: (askedAt: number) => Promise<boolean>): Promise<Reply> {
    const kept = this.#entries.get(key);
    if (vouch && kept?.isGood && !this.#isWithin(kept, FRESH_FOR_MS) && this.#isWithin(kept, KEPT_FOR_MS)) {
      // A write or a demotion may clear the cache meanwhile.
      if ((await vouch(kept.askedAt)) && this.#entries.peek(key) === kept) return kept.reply;
    }
    const known = this.#entries.peek(key);
    if (known !== undefined && this.#isWithin(known, FRESH_FOR_MS)) return known.reply;

    const entry: Entry = { askedAt: this.#clock.now(), reply: ask() };
    const size = OVERHEAD_BYTES + key.length;
    this.#entries.set(key, entry, { size });
    const settle = (reply?: Reply): void => {
      // An answer that was asked for before a clear may be from before the write.
      if (this.#entries.peek(key) !== entry) return;
      this.#entries.delete(key);
      entry.isGood = reply?.staleBecause === undefined;
      if (reply?.status === 200) this.#entries.set(key, entry, { size: size + reply.body.length });
    };
    entry.reply.then(settle, () => settle());
    return entry.reply;
  }

  clear(): void {
    this.#entries.clear();
  }

  #isWithin({ askedAt }: Entry, maxAgeMs: number): boolean {
    const ageMs = this.#clock.now() - askedAt;
    return ageMs >= 0 && ageMs < maxAgeMs;
  }
}
