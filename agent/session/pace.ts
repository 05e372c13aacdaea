import type { HeartbeatReply } from '../../core/protocol/agent.ts';
import { sleep } from '../../core/util/clock.ts';
import { retryDelay } from '../../platform/retry.ts';
import type { Scope } from '../runtime/scope.ts';

/** Until the control plane has named its own. */
const ASSUMED_PERIOD_MS = 10_000;
/** Leaves room for a cold function when the period is short. */
const SHORTEST_TIMEOUT_MS = 3_000;
const LONGEST_PATIENCE_MS = 15_000;
/** A link that has failed within this long is not trusted with a skipped heartbeat. */
const STEADY_AFTER_MS = 600_000;
const HURRIED_RETRY_MS = 1_000;

/** When a node sends its next heartbeat, and how long it waits for the reply. */
export class Pace {
  #periodMs = ASSUMED_PERIOD_MS;
  #failures = 0;
  #timeouts = 0;
  #steadyAt = Number.NEGATIVE_INFINITY;
  #couldSkip = false;
  /** After a skipped heartbeat, only one period is left in which to be heard. This is its end. */
  #hurryUntil = Number.NEGATIVE_INFINITY;

  constructor(private readonly scope: Scope) {}

  /** Since the last reply. */
  get failures(): number {
    return this.#failures;
  }

  /**
   * A heartbeat that is given up takes its connection with it, and the next handshake slows a busy server further. So
   * patience grows with each timeout, but stays within the grace that follows an outage.
   */
  get timeoutMs(): number {
    if (this.#isHurried) return Math.max(this.#periodMs / 5, SHORTEST_TIMEOUT_MS);
    const patience = Math.min(this.#periodMs * Math.min(this.#timeouts + 1, 3), LONGEST_PATIENCE_MS);
    return Math.max(this.#periodMs, patience, SHORTEST_TIMEOUT_MS);
  }

  /** Waits for a period, or for two if the control plane allows it and the node then has no news. */
  async afterReply({ periodMs, maySkip = false }: HeartbeatReply, hasNews: () => boolean): Promise<void> {
    const { clock, random, signal } = this.scope;
    this.#periodMs = periodMs;
    this.#failures = 0;
    this.#timeouts = 0;
    this.#hurryUntil = Number.NEGATIVE_INFINITY;
    const waitMs = Math.round((periodMs * (900 + random(201))) / 1000);
    await sleep(clock, waitMs, signal);

    const canSkip = maySkip && clock.now() >= this.#steadyAt && !hasNews();
    // Half start a period late. Nodes that all skipped the same heartbeat would look like an outage.
    const skips = canSkip && (this.#couldSkip || random(2) === 0);
    this.#couldSkip = canSkip;
    if (!skips) return;
    await sleep(clock, 2 * periodMs - waitMs, signal);
    this.#hurryUntil = clock.now() + periodMs;
  }

  afterFailure({ isTimeout }: { isTimeout: boolean }): Promise<void> {
    const { clock, random, signal } = this.scope;
    if (isTimeout) this.#timeouts++;
    this.#steadyAt = clock.now() + STEADY_AFTER_MS;
    // Never slower than the period, or a control plane that has come back would take the node for dead.
    const longestMs = this.#isHurried ? HURRIED_RETRY_MS : this.#periodMs;
    return sleep(clock, Math.min(longestMs, retryDelay(this.#failures++, random)), signal);
  }

  get #isHurried(): boolean {
    return this.scope.clock.now() < this.#hurryUntil;
  }
}
