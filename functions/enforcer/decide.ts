import { compileConstraints } from '../../core/engine/constraints.ts';
import type { Placement } from '../../core/engine/service-spec.ts';
import { addAmounts, fits } from '../nodes/claims.ts';
import type { Claims, Node } from '../nodes/records.ts';
import type { Group, Service } from '../services/records.ts';
import { groupOfTask } from '../tasks/ids.ts';
import { heldBy, isLive } from '../tasks/ledger-entries.ts';
import type { Task } from '../tasks/records.ts';

export const meets = (node: Node, placement: Placement | undefined): boolean =>
  compileConstraints(placement?.Constraints)(node);

/** Whether the service's last update has reached every task. Until then, replacing the rest is the update's job. */
export function isRolledOut({ run }: Service, groups: Group[]): boolean {
  return groups.every(({ status }) => status?.run === run && status.rolledOut);
}

/** What a task is held to while an update is unfinished: that of the last update to reach it, or else its own. */
export function earlierPlacement(node: Node, task: Task, own: Placement, groups: Group[]): Placement {
  const Constraints = groups.find(({ index }) => index === groupOfTask(task.id).group)?.status?.constraints;
  return Constraints && meets(node, { Constraints }) ? { Constraints } : own;
}

/** Tasks that a node may no longer run. The newest go first, so the answer never depends on read order. */
export function tasksToReject(node: Node, tasks: Task[], placementOf: (task: Task) => Placement): Task[] {
  // A drained node is emptied by the orchestrator, and a paused one is to be left alone.
  if (node.spec.Availability !== 'active') return [];

  const oldestFirst = tasks.filter(isLive).sort((a, b) => a.createdAt - b.createdAt || (a.id < b.id ? -1 : 1));
  const kept: Task[] = [];
  let reserved: Claims = {};
  return oldestFirst.filter((task) => {
    // An heir runs only after its predecessor has stopped, so the two need not fit at once.
    const predecessor = task.handover && kept.find((o) => o.serviceId === task.serviceId && o.slot === task.slot);
    const others = addAmounts(reserved, heldBy(predecessor), -1);
    if (!meets(node, placementOf(task)) || !fits(node, others, heldBy(task))) return true;
    kept.push(task);
    reserved = addAmounts(others, heldBy(task));
    return false;
  });
}
