import type { Node } from '../nodes/records.ts';
import { SLOTS_PER_GROUP } from '../tasks/ids.ts';

// When a service is about to put several more tasks on every node, the order in which it does so changes nothing. So
// its tasks go to a node a few at a time, and share a write to its ledger and a message.

/** With more, the ledgers that name them would cost more to read, and an update would restart many on one node. */
export const TASKS_TOGETHER = 8;

/**
 * How many replicas every node is sure to reach, if each of those to come is given to the node that has fewest.
 * `nodesWith` counts the nodes that have each number now.
 */
export function levelOf(nodesWith: number[], toCome: number): number {
  if (!nodesWith.some((nodes) => nodes > 0)) return 0;
  let level = 0;
  let toRaise = nodesWith[0] ?? 0;
  for (let left = toCome; left >= toRaise; toRaise += nodesWith[level] ?? 0) {
    left -= toRaise;
    level++;
  }
  return level;
}

const rings = new WeakMap<ReadonlyMap<string, Node>, string[]>();

/**
 * The nodes that a group tries first. Each group starts where the one before it would have stopped, so that groups
 * placed side by side seldom want the same ledger.
 */
export function stretchFor(group: number, nodes: ReadonlyMap<string, Node>, level: number): string[] {
  const ring = rings.get(nodes) ?? [...nodes.keys()].sort();
  rings.set(nodes, ring);
  const start = (group * Math.ceil(SLOTS_PER_GROUP / Math.min(level, TASKS_TOGETHER))) % ring.length;
  const stretch = ring.slice(start, start + SLOTS_PER_GROUP);
  return [...stretch, ...ring.slice(0, Math.min(start, SLOTS_PER_GROUP - stretch.length))];
}
