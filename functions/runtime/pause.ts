import { type Clock, sleep } from '../../core/util/clock.ts';
import type { Ref, Store, Stored } from '../store/store.ts';
import type { Table } from '../store/table.ts';

const MAX_AGE_MS = 2000;

/** A backup's pause runs out by itself. A restore's does not, since half a cluster must never be acted on. */
export type Pause =
  | { until: number }
  | {
      restoring: string;
      /** Until the cluster has been found unused with its writes stopped. */
      isUnchecked?: true;
    };

const pauseKey: Ref<Pause> = { pk: 'pause', sk: 'pause' };

export class WritesPaused extends Error {
  constructor(readonly isRestore: boolean) {
    super(
      isRestore
        ? 'a restore is under way; if it was interrupted, run `starling restore` again with the same file'
        : 'writes are paused for a few seconds while a backup is taken; try again',
    );
  }
}

/** Stops writes to the state table, in every process, within a couple of seconds. */
export class WritePause {
  #last: { pause: Pause | undefined; readAt: number } | undefined;

  constructor(
    private readonly auxiliary: Store,
    private readonly clock: Clock,
  ) {}

  /** The table, refusing commits while there is a pause. */
  guard(table: Table): Table {
    return {
      get: (key) => table.get(key),
      getMany: (keys) => table.getMany(keys),
      query: (query) => table.query(query),
      scan: (after) => table.scan(after),
      commit: async (writes) => {
        await this.check();
        return table.commit(writes);
      },
    };
  }

  async check(): Promise<void> {
    if (!this.#last || this.clock.now() - this.#last.readAt > MAX_AGE_MS) await this.read();
    const pause = this.#last?.pause;
    if (pause && ('restoring' in pause || pause.until > this.clock.now())) throw new WritesPaused('restoring' in pause);
  }

  async read(): Promise<Stored<Pause> | undefined> {
    const readAt = this.clock.now();
    const stored = await this.auxiliary.get(pauseKey);
    this.#last = { pause: stored?.value, readAt };
    return stored;
  }

  async change(previous: Stored<Pause> | undefined, pause: Pause | undefined): Promise<void> {
    await this.auxiliary.write((commit) => {
      if (pause) commit.save(pauseKey, previous, pause);
      else if (previous) commit.delete(previous);
    });
    this.#last = { pause, readAt: this.clock.now() };
  }

  untilAllKnow(): Promise<void> {
    return sleep(this.clock, MAX_AGE_MS + 500);
  }
}
