import { z } from 'zod';
import type { Work } from '../queues/queues.ts';
import type { Context } from './context.ts';
import type { Controller, Sweep, Watch } from './controller.ts';
import { defineController } from './controller.ts';

export const SWEEP = 'sweep';
export const SWEEP_PERIOD_MS = 60_000;

/** So that a quiet cluster is read once an hour, and not once a minute. */
const PARTS = 60;

/** `everything` is for a start or a restore, after which the whole change feed may have been lost. */
const SweepKey = z.object({ everything: z.boolean().optional() });
type SweepKey = z.infer<typeof SweepKey>;

/** The safety net under the stream and the timers: it asks each controller what a lost wake-up has left undone. */
export function sweepOver<C extends Context>(
  controllers: Controller<C>[],
  watches: Watch<SweepKey>[],
): Controller<C, SweepKey> {
  return defineController({
    name: SWEEP,
    key: SweepKey,
    watches,
    async reconcile(context: C, { everything = false }) {
      const sweep = begin(context, everything);
      const next: Work[][] = [];
      for (const { resync, work } of controllers) if (resync) next.push((await resync(context, sweep)).map(work));
      return { next: next.flat() };
    },
  });
}

function begin<C extends Context>(context: C, everything: boolean): Sweep<C> {
  const now = context.clock.now();
  const part = Math.floor(now / SWEEP_PERIOD_MS) % PARTS;
  const reads = new Map<object, Promise<unknown>>();
  return {
    now,
    isDue: (id, offset = 0) => everything || (Number.parseInt(id.slice(0, 4), 36) + offset) % PARTS === part,
    once<T>(read: (context: C) => Promise<T>): Promise<T> {
      if (!reads.has(read)) reads.set(read, read(context));
      return reads.get(read) as Promise<T>;
    },
  };
}
