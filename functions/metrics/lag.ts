import { z } from 'zod';
import { livenessKey } from '../nodes/records.ts';
import type { Context } from '../runtime/context.ts';
import { type Controller, defineController, onChange } from '../runtime/controller.ts';
import { WritesPaused } from '../runtime/pause.ts';
import { partition } from '../store/partition.ts';
import { Conflict, type Ref } from '../store/store.ts';

// A scrape changes a marker in the state table, and a controller notes how long the news took. So the lag is the same
// from every process, it grows while controllers are stuck, and a cluster that nobody scrapes pays nothing for it.

const MARK_EVERY_MS = 10_000;

export const lagMarkers = partition<number>('lag-marker');

interface Lag {
  markedAt: number;
  /** When the oldest marker that no controller has seen was written. */
  unseenSince?: number;
  /** Of the last marker that was seen. */
  lastMs?: number;
}

const lagKey: Ref<Lag> = { pk: 'lag', sk: 'lag' };

export const lagController: Controller<Context> = defineController({
  name: 'lag',
  key: z.object({}),
  watches: [onChange(lagMarkers, () => [{}])],
  async reconcile({ auxiliary, clock }) {
    const stored = await auxiliary.get(lagKey);
    if (stored?.value.unseenSince === undefined) return {};
    const { markedAt, unseenSince } = stored.value;
    await auxiliary.write((commit) =>
      commit.update(stored, { markedAt, lastMs: Math.max(0, clock.now() - unseenSince) }),
    );
    return {};
  },
});

export interface ControllerLag {
  /** From a write to its controller. The first scrape cannot know it. */
  changesMs?: number;
  /** How overdue the timer of the liveness check is, which is always set. */
  timersMs?: number;
}

export async function measureLag(context: Context): Promise<ControllerLag> {
  const { auxiliary, store, clock, pause } = context;
  const [stored, liveness] = await Promise.all([auxiliary.get(lagKey), auxiliary.get(livenessKey)]);
  const now = clock.now();
  const { markedAt = 0, unseenSince, lastMs } = stored?.value ?? {};
  if (now - markedAt >= MARK_EVERY_MS) {
    try {
      await pause.check();
      await auxiliary.write((commit) =>
        commit.save(lagKey, stored, { markedAt: now, unseenSince: unseenSince ?? now, lastMs }),
      );
      await store.write((commit) => commit.overwrite(lagMarkers.at('marker'), now));
    } catch (error) {
      // Another scrape has marked, or a backup is being taken.
      if (!(error instanceof Conflict || error instanceof WritesPaused)) throw error;
    }
  }
  return {
    changesMs: unseenSince === undefined ? lastMs : Math.max(lastMs ?? 0, now - unseenSince),
    timersMs: liveness && Math.max(0, now - liveness.value.nextAt),
  };
}
