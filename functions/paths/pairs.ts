import { MOST_NODES_IN_FULL } from '../../core/protocol/network-check.ts';
import { unique } from '../../core/util/collections.ts';
import { digest } from '../../core/util/ids.ts';

/** A check asks no more nodes than this, and probes no more pairs. */
export const MOST_NODES = 100;
export const MOST_PAIRS = 200;

/** Two node IDs. */
export type Pair = [string, string];

export interface Preferences {
  /** Chosen before other nodes. */
  nodes?: string[];
  /** These failed last time. A sample that dropped them would pass for a repair. */
  pairs?: Pair[];
  /** Another seed draws another sample. */
  seed: string;
}

/** Every pair of a few nodes. Of more, a sample in which every node that is chosen has at least two partners. */
export function choosePairs(nodeIds: string[], { nodes = [], pairs = [], seed }: Preferences): Pair[] {
  const present = new Set(nodeIds);
  const again = pairs.filter((pair) => pair.every((id) => present.has(id))).slice(0, MOST_NODES / 2);
  const preferred = [...again.flat(), ...shuffled(nodes, seed).filter((id) => present.has(id))];
  const ring = unique([...preferred, ...shuffled(nodeIds, seed)]).slice(0, MOST_NODES);

  const chosen = new Map<string, Pair>();
  const partners = new Map<string, number>();
  const add = (pair: Pair, most: number): void => {
    const key = pair.toSorted().join();
    if (chosen.has(key) || chosen.size === MOST_PAIRS || pair.some((id) => (partners.get(id) ?? 0) >= most)) return;
    chosen.set(key, pair);
    for (const id of pair) partners.set(id, (partners.get(id) ?? 0) + 1);
  };
  // They leave room for a node's two neighbours in the ring.
  for (const pair of again) add(pair, MOST_NODES_IN_FULL - 2);
  for (let stride = 1; stride <= ring.length / 2; stride++) {
    for (const [at, id] of ring.entries()) add([id, ring[(at + stride) % ring.length] ?? id], MOST_NODES_IN_FULL);
  }
  return [...chosen.values()];
}

function shuffled(ids: string[], seed: string): string[] {
  const ranked = ids.map((id) => ({ id, rank: digest(seed + id) }));
  return ranked.sort((a, b) => (a.rank < b.rank ? -1 : 1)).map(({ id }) => id);
}
