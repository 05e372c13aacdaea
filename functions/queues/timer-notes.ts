import type { Clock } from '../../core/util/clock.ts';
import { digest } from '../../core/util/ids.ts';
import type { Ref, Store } from '../store/store.ts';
import { timerKey } from './limits.ts';
import type { Work } from './queues.ts';

/** A timer that is due this soon may have run already, by another function's clock, so nothing may rely on it. */
const CLOCK_SKEW_MS = 1000;
/** One deadline, turned into a delay and back, does not always give the same millisecond. */
const ROUNDING_MS = 100;

const noteKey = (work: Work): Ref<{ dueAt: number }> => ({ pk: `timer#${digest(timerKey(work))}`, sk: 'timer' });

/** Merges timers for a queue that cannot, by noting in the auxiliary table when each key's next one is due. */
export class TimerNotes {
  constructor(
    private readonly auxiliary: Store,
    private readonly clock: Clock,
  ) {}

  /** Calls `set`, unless a timer for this work is on its way and comes no later. */
  async unlessPending(work: Work, delayMs: number, set: () => Promise<unknown>): Promise<void> {
    const { auxiliary, clock } = this;
    if (delayMs <= CLOCK_SKEW_MS) return void (await set());

    const dueAt = clock.now() + delayMs;
    const pending = (await auxiliary.get(noteKey(work)))?.value;
    if (pending && pending.dueAt > clock.now() + CLOCK_SKEW_MS && pending.dueAt <= dueAt + ROUNDING_MS) return;
    // In this order a race or a crash may leave a spare timer, which merges when it runs, but never a note with none.
    await set();
    await auxiliary.write((commit) => commit.overwrite(noteKey(work), { dueAt }, dueAt));
  }
}
