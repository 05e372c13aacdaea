import type { AutoscalerState, Lull } from '../services/autoscaled.ts';

// A count falls only to the most that usage has asked for in the last five minutes. Only what lies below the present
// count is kept, so a service whose load is steady writes nothing.

const WINDOW_MS = 5 * 60_000;
/** How often an open window notes that it is still being watched. */
const NOTE_MS = 60_000;
/** After a longer gap nobody knows what the load was, so the five minutes start again. */
const LONGEST_GAP_MS = 150_000;

type Window = AutoscalerState['window'];

/** Adds what usage asks for now. Gives the count that may be fallen to, and what is left to remember. */
export function slide(window: Window, wanted: number, current: number, now: number): { floor: number; window: Window } {
  const watched = window && now - window.seenAt <= LONGEST_GAP_MS ? window : { lulls: [], seenAt: now };
  const since = watched.lulls.find(({ replicas }) => replicas <= wanted)?.since ?? now;
  const all: Lull[] = [...watched.lulls.filter(({ replicas }) => replicas > wanted), { replicas: wanted, since }];
  const lasting = all.filter((lull) => now - lull.since >= WINDOW_MS);
  const floor = Math.min(current, ...lasting.map(({ replicas }) => replicas));
  const lulls = all.filter(({ replicas }) => replicas < floor);
  const seenAt = now - watched.seenAt < NOTE_MS ? watched.seenAt : now;
  return { floor, window: lulls.length > 0 ? { lulls, seenAt } : undefined };
}
