import type { Clock } from '../../core/util/clock.ts';
import type { Store } from '../store/store.ts';
import { livenessKey } from './records.ts';

/** A node that skips a heartbeat has one period left for its retries, and a shorter one would hold too few. */
export const SHORTEST_PERIOD_TO_SKIP_MS = 15_000;
/** A smaller fleet would save little, and its verdicts would wait longer for most nodes to be heard. */
export const FEWEST_TO_SKIP = 50;
const MAX_AGE_MS = 60_000;

/** Whether nodes may skip every other heartbeat, as a liveness check lately decided. */
export class Skipping {
  #last = { maySkip: false, readAt: Number.NEGATIVE_INFINITY };

  constructor(
    private readonly auxiliary: Store,
    private readonly clock: Clock,
  ) {}

  /** A process that has heard from only a few nodes saves itself the read. */
  async isAllowed(periodMs: number, nodesHeard: number): Promise<boolean> {
    if (periodMs < SHORTEST_PERIOD_TO_SKIP_MS || nodesHeard < FEWEST_TO_SKIP) return false;
    const now = this.clock.now();
    if (now - this.#last.readAt > MAX_AGE_MS) {
      this.#last = { maySkip: (await this.auxiliary.get(livenessKey))?.value.maySkip ?? false, readAt: now };
    }
    return this.#last.maySkip;
  }
}
