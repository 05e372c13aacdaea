import { z } from 'zod';
import { groupBy } from '../../core/util/collections.ts';
import type { Work } from '../queues/queues.ts';
import { withoutEscort } from '../store/escort.ts';
import { kindOf } from '../store/partition.ts';
import { retrying } from '../store/store.ts';
import type { Change } from '../store/table.ts';
import type { Context } from './context.ts';
import type { Controller, Outcome, Watch } from './controller.ts';
import { WritesPaused } from './pause.ts';
import { SWEEP } from './sweep.ts';
import { WorkPool } from './work-pool.ts';

const AFTER_PAUSE_MS = 3000;

export interface Timing {
  /** No work is begun after this. */
  deadline?: number;
  /** Awaited before each piece of work. */
  giveWay?(): Promise<void>;
}

/** Runs a list of controllers, for either backend. */
export class Runner<C extends Context> {
  readonly #controllers: Map<string, Controller<C>>;
  /** By kind of record. */
  readonly #watches: Map<string, (Watch<object> & { controller: Controller<C> })[]>;

  constructor(controllers: Controller<C>[]) {
    this.#controllers = new Map(controllers.map((controller) => [controller.name, controller]));
    const watches = controllers.flatMap((controller) => controller.watches.map((watch) => ({ ...watch, controller })));
    this.#watches = groupBy(watches, ({ kind }) => kind);
  }

  /** The work that a batch from the change feed calls for, each piece once. */
  workFor(changes: Change[]): Work[] {
    const found = new Map<Controller<C>, object[]>();
    for (const change of changes) {
      for (const { controller, keysFor } of this.#watches.get(kindOf(change.key.pk)) ?? []) {
        for (const key of keysFor(change)) if (!found.get(controller)?.push(key)) found.set(controller, [key]);
      }
    }
    const works = new Map<string, Work>();
    for (const controller of this.#controllers.values()) {
      const keys = found.get(controller);
      if (!keys) continue;
      for (const work of (controller.merge?.(keys) ?? keys).map(controller.work)) works.set(JSON.stringify(work), work);
    }
    return [...works.values()];
  }

  /** For a message from the queue, which another release may have sent. */
  parse(message: unknown): Work {
    const { key, work } = this.#controllerOf(z.object({ controller: z.string() }).parse(message));
    return work(key.parse(message));
  }

  /** Runs work, and what it asks to run next. It hands back what failed, or was not begun in time. */
  pool(context: C, handBack: (work: Work) => void, { deadline = Infinity, giveWay }: Timing = {}): WorkPool {
    const { clock, queues, log } = context;
    const contendsFor = (work: Work): string => this.#controllerOf(work).contendsFor?.(work) ?? work.controller;
    const pool = new WorkPool(contendsFor, async (work) => {
      if (giveWay) await giveWay();
      if (clock.now() > deadline) return handBack(work);
      try {
        const { wakeAt, next = [] } = await this.#unlessPaused(context, work);
        for (const followUp of next) pool.add(followUp);
        if (wakeAt !== undefined) await queues.wake(work, Math.max(0, wakeAt - clock.now()));
      } catch (err) {
        log.error({ err, work }, 'a controller failed and will be run again');
        handBack(work);
      }
    });
    return pool;
  }

  /** Runs the work and all that follows from it. Returns what is left undone, which may be follow-up work. */
  async performAll(context: C, works: Work[], withinMs = Infinity): Promise<Work[]> {
    const failed: Work[] = [];
    const pool = this.pool(context, (work) => failed.push(work), { deadline: context.clock.now() + withinMs });
    for (const work of works) pool.add(work);
    await pool.idle();
    return failed;
  }

  async #unlessPaused(context: C, work: Work): Promise<Outcome> {
    try {
      // Half a cluster is not to be read, either.
      await context.pause.check();
      return await withoutEscort(() => retrying(context, () => this.#controllerOf(work).reconcile(context, work)));
    } catch (error) {
      if (!(error instanceof WritesPaused)) throw error;
      // A restore ends with a sweep of everything, which waits for any process that is slow to notice the end.
      const isCoveredBySweep = error.isRestore && !(work.controller === SWEEP && work.everything);
      return isCoveredBySweep ? {} : { wakeAt: context.clock.now() + AFTER_PAUSE_MS };
    }
  }

  #controllerOf({ controller: name }: Work): Controller<C> {
    const controller = this.#controllers.get(name);
    if (!controller) throw new Error(`there is no controller named ${name}`);
    return controller;
  }
}
