import { FetchFailure } from '../../engine/fetch-failure.ts';
import type { Scope } from '../../runtime/scope.ts';
import { Latch, unlessAborted } from '../../runtime/waiting.ts';

/** How long a task that could do without waits for a registry to say anything at all. */
const PATIENCE_MS = 3_000;

export type Work = (signal: AbortSignal, onProgress: () => void) => Promise<void>;

interface Fetch {
  outcome: Promise<void>;
  /** Opens if there has been no progress in time. */
  silence: Latch;
  wantedBy: Set<string>;
  cancel(): void;
}

export interface Want {
  taskId: string;
  signal: AbortSignal;
  /** The task stops waiting for a silent registry. The fetch goes on, for the tasks to come. */
  isImpatient: boolean;
}

/** Does a pull or a load once for all the tasks that want it at the same time, and stops it when none does. */
export class SharedFetches {
  readonly #scope: Scope;
  readonly #fetches = new Map<string, Fetch>();

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  async join(key: string, { taskId, signal, isImpatient }: Want, work: Work): Promise<void> {
    signal.throwIfAborted();
    const { outcome, silence, wantedBy } = this.#fetches.get(key) ?? this.#begin(key, work);
    wantedBy.add(taskId);
    const giveUp = async (): Promise<never> => {
      await silence.opened;
      throw new FetchFailure(`the registry did not answer within ${PATIENCE_MS / 1000} s`);
    };
    try {
      await unlessAborted(isImpatient ? Promise.race([outcome, giveUp()]) : outcome, signal);
    } finally {
      if (signal.aborted) this.leave(taskId);
    }
  }

  leave(taskId: string): void {
    for (const { wantedBy, cancel } of this.#fetches.values()) {
      if (wantedBy.delete(taskId) && wantedBy.size === 0) cancel();
    }
  }

  #begin(key: string, work: Work): Fetch {
    const { clock, signal } = this.#scope;
    const ending = new AbortController();
    const silence = new Latch();
    const heardFrom = clock.after(PATIENCE_MS, silence.open);
    const cancel = (): void => {
      if (this.#fetches.get(key) === fetch) this.#fetches.delete(key);
      signal.removeEventListener('abort', cancel);
      heardFrom();
      ending.abort();
    };
    const fetch: Fetch = {
      outcome: work(ending.signal, heardFrom).finally(cancel),
      silence,
      wantedBy: new Set(),
      cancel,
    };
    signal.addEventListener('abort', cancel);
    this.#fetches.set(key, fetch);
    return fetch;
  }
}
