import { type Clock, systemClock } from '../../../core/util/clock.ts';

/** Real time, with timers that can all be ended at once. */
export class DemoClock implements Clock {
  readonly #cancels = new Set<() => void>();
  #isStopped = false;
  #skippedMs = 0;

  now = (): number => systemClock.now() + this.#skippedMs;

  /** Sets the time forward, and leaves the timers alone. */
  skip(ms: number): void {
    this.#skippedMs += ms;
  }

  after(delayMs: number, callback: () => void): () => void {
    if (this.#isStopped) return () => {};
    const end = systemClock.after(delayMs, () => {
      this.#cancels.delete(cancel);
      callback();
    });
    const cancel = (): void => {
      this.#cancels.delete(cancel);
      end();
    };
    this.#cancels.add(cancel);
    return cancel;
  }

  /** Real time passes by itself. */
  async settle(): Promise<void> {}

  stop(): void {
    this.#isStopped = true;
    for (const cancel of this.#cancels) cancel();
  }
}
