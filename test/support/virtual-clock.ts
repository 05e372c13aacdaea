import { setImmediate } from 'node:timers/promises';
import type { Clock } from '../../core/util/clock.ts';

interface Timer {
  at: number;
  callback: () => void;
}

/** A clock that moves only when told to. Code under it must wait on nothing but promises and this clock. */
export class VirtualClock implements Clock {
  /** Waits for all the work that needs no time to pass. Whoever holds some of it back replaces this. */
  untilQuiet: () => Promise<void> = () => setImmediate();
  #now: number;
  /** Soonest first; timers due together keep the order in which they were set. */
  readonly #timers: Timer[] = [];

  constructor(start: number = Date.UTC(2025, 0, 1)) {
    this.#now = start;
  }

  get pendingTimers(): number {
    return this.#timers.length;
  }

  now(): number {
    return this.#now;
  }

  after(delayMs: number, callback: () => void): () => void {
    const timer = { at: this.#now + Math.max(0, delayMs), callback };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
    return () => {
      const index = this.#timers.indexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  }

  /** Fires the timers that fall due in order, letting the promise work of each finish before the next. */
  async advance(ms: number): Promise<void> {
    const end = this.#now + ms;
    await this.untilQuiet();
    for (let next = this.#timers[0]; next !== undefined && next.at <= end; next = this.#timers[0]) {
      this.#timers.shift();
      this.#now = next.at;
      next.callback();
      await this.untilQuiet();
    }
    this.#now = end;
  }

  /** Runs all that can run without time passing. */
  async settle(): Promise<void> {
    await this.advance(0);
  }
}
