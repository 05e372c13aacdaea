import { retryDelay } from '../../platform/retry.ts';
import { logFailure, type Scope } from './scope.ts';

/** Brings one thing up to date when asked: one attempt at a time, and again until it succeeds. */
export class Reconciler {
  /** Of the last attempt that failed. */
  lastError: unknown;
  readonly #scope: Scope;
  readonly #purpose: string;
  readonly #work: () => Promise<void>;
  #latest: Promise<boolean> = Promise.resolve(true);
  #isQueued = false;
  #failures = 0;
  #cancelTimer = (): void => {};

  /** `purpose` completes the sentence "cannot …". */
  constructor(scope: Scope, purpose: string, work: () => Promise<void>) {
    this.#scope = scope;
    this.#purpose = purpose;
    this.#work = work;
    scope.signal.addEventListener('abort', () => this.#cancelTimer(), { once: true });
  }

  /** Says whether the next attempt to begin succeeded. Requests made before it begins share it. */
  run(): Promise<boolean> {
    if (!this.#isQueued) {
      this.#isQueued = true;
      this.#latest = this.#latest.then(() => this.#attempt());
    }
    return this.#latest;
  }

  /** Replaces any earlier timer. An attempt that begins sooner cancels it. */
  runAfter(delayMs: number): void {
    this.#cancelTimer();
    if (!this.#scope.signal.aborted) this.#cancelTimer = this.#scope.clock.after(delayMs, () => void this.run());
  }

  async idle(): Promise<void> {
    await this.#latest;
  }

  async #attempt(): Promise<boolean> {
    const { log, random, signal } = this.#scope;
    this.#isQueued = false;
    this.#cancelTimer();
    if (signal.aborted) return false;
    try {
      await this.#work();
      this.#failures = 0;
      return true;
    } catch (error) {
      this.lastError = error;
      if (!signal.aborted) logFailure(log, this.#failures, error, this.#purpose);
      this.runAfter(retryDelay(this.#failures++, random));
      return false;
    }
  }
}
