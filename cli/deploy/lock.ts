import { LEASE_MS, LOCK_LOST, Lock, STACK_LOCKED } from '../../core/protocol/releases.ts';
import { sleep } from '../../core/util/clock.ts';
import { randomId } from '../../core/util/ids.ts';
import { Refusal } from '../client/cluster.ts';
import { ask, Ignored, type Session, stackPath } from './session.ts';

const ASK_AGAIN_MS = 1000;
const RENEW_MS = LEASE_MS / 5;

/** A stack's lock, renewed until it is freed. */
export class HeldLock {
  readonly #lost = new AbortController();
  readonly #freed = new AbortController();
  readonly #session: Session;
  #renewedAt = Number.NEGATIVE_INFINITY;

  private constructor(
    session: Session,
    readonly path: string,
    readonly found: Lock,
  ) {
    this.#session = session;
    void this.#keep();
  }

  /** Waits for whoever has it. */
  static async take(session: Session, timeoutMs: number): Promise<HeldLock> {
    const { name, clock, random, reporter, signal } = session;
    const path = `${stackPath(name)}/locks/${randomId(random)}`;
    const deadline = clock.now() + timeoutMs;
    for (let isFirst = true; ; isFirst = false) {
      signal.throwIfAborted();
      try {
        return new HeldLock(session, path, await ask(session, { method: 'PUT', path }, Lock));
      } catch (error) {
        if (!(error instanceof Refusal) || error.code !== STACK_LOCKED) throw error;
        if (clock.now() >= deadline) throw new Error(`Timed out, and changed nothing: ${error.message}`);
        if (isFirst) reporter.say(`Waiting for another deploy: ${error.message}`);
      }
      await sleep(clock, ASK_AGAIN_MS, signal);
    }
  }

  /** Aborts once another deploy may have the stack. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /** The Engine's routes know nothing of the lock, so each write to them first makes sure that the lease has time left. */
  async confirm(): Promise<void> {
    if (this.#session.clock.now() - this.#renewedAt > 2 * RENEW_MS) await this.#renew();
    this.lost.throwIfAborted();
    this.#session.signal.throwIfAborted();
  }

  /** If the call fails, the lease runs out by itself. */
  async free(): Promise<void> {
    this.#freed.abort();
    await this.#session.api.call({ method: 'DELETE', path: this.path }, Ignored).catch(() => undefined);
  }

  async #keep(): Promise<void> {
    const over = AbortSignal.any([this.#freed.signal, this.lost]);
    for (;;) {
      await sleep(this.#session.clock, RENEW_MS, over);
      if (over.aborted) return;
      // `confirm` keeps a renewal that failed from doing harm.
      await this.#renew().catch(() => undefined);
    }
  }

  async #renew(): Promise<void> {
    const { api, clock, name } = this.#session;
    const askedAt = clock.now();
    try {
      await api.call({ method: 'POST', path: `${this.path}/renew` }, Ignored);
      this.#renewedAt = askedAt;
    } catch (error) {
      if (!(error instanceof Refusal) || error.code !== LOCK_LOST) throw error;
      this.#lost.abort(new Error(`This deploy lost its lock on ${name}, and stopped writing. Run it again.`));
    }
  }
}
