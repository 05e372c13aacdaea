import { isTerminal, isWanted } from '../../core/engine/task-state.ts';
import { extended } from '../../core/util/collections.ts';
import { addAmounts } from '../nodes/claims.ts';
import type { Claims, Ledger } from '../nodes/records.ts';
import { withMember, withoutMember } from '../store/checksum.ts';
import { handleOf } from './ids.ts';
import type { Task } from './records.ts';

export const FAILURE_MEMORY_MS = 5 * 60_000;
const FAILURES_KEPT = 10;

export function isLive(task: Task): boolean {
  return isWanted(task.desired) && !isTerminal(task.status.state);
}

/** Whether a task of the heir's slot still has room on the node, which the heir may count as its own. */
export function isUnfinishedPredecessor(task: Task, heir: Task, nodeId: string): boolean {
  return task.slot === heir.slot && task.nodeId === nodeId && !isTerminal(task.status.state);
}

/** A task holds its claims until it is seen to have ended, whatever is desired of it. */
export function heldBy(task: Task | undefined): Claims {
  return task?.claims && !isTerminal(task.status.state) ? task.claims : {};
}

/** Where a ledger counts the replacements that share their node with the tasks that they replace. */
export const heirsKey = (handle: string): string => `${handle}/heirs`;

export function replicasOf(task: Task | undefined): Record<string, number> {
  if (!task?.nodeId || !isLive(task)) return {};
  const handle = handleOf(task.serviceId);
  return { [task.uncounted ? heirsKey(handle) : handle]: 1 };
}

/** What the node has been told about a task. */
export function assignmentOf(task: Task): string {
  return `${task.id} ${task.desired}`;
}

const failureKey = (serviceId: string, revision: string): string => `${handleOf(serviceId)}/${revision}`;

export function recentFailures(ledger: Ledger, serviceId: string, revision: string, now: number): number {
  return ledger.failures[failureKey(serviceId, revision)]?.filter((at) => now - at < FAILURE_MEMORY_MS).length ?? 0;
}

/** `recentFailures` of all the nodes together, for asking about many revisions. */
export function recentFailuresByRevision(
  ledgers: Ledger[],
  now: number,
): (serviceId: string, revision: string) => number {
  const totals = new Map<string, number>();
  for (const [key, times] of ledgers.flatMap(({ failures }) => Object.entries(failures))) {
    totals.set(key, (totals.get(key) ?? 0) + times.filter((at) => now - at < FAILURE_MEMORY_MS).length);
  }
  return (serviceId, revision) => totals.get(failureKey(serviceId, revision)) ?? 0;
}

/** Carries one task's transition into its node's reopened ledger. Each side is absent unless assigned to the node. */
export function recordTransition(ledger: Ledger, before: Task | undefined, after: Task | undefined): Ledger {
  return {
    ...ledger,
    reserved: addAmounts(addAmounts(ledger.reserved, heldBy(before), -1), heldBy(after)),
    active: addAmounts(addAmounts(ledger.active, replicasOf(before), -1), replicasOf(after)),
    failures: after ? failuresAfter(ledger.failures, before, after) : ledger.failures,
    assignments: assignmentsAfter(ledger.assignments, before, after),
  };
}

function failuresAfter(failures: Ledger['failures'], before: Task | undefined, after: Task): Ledger['failures'] {
  const all = Object.entries(failures);
  const recent = all.filter(([, times]) => times.some((at) => after.updatedAt - at < FAILURE_MEMORY_MS));
  const remembered = recent.length === all.length ? failures : Object.fromEntries(recent);
  const { state } = after.status;
  const justFailed = state !== before?.status.state && (state === 'failed' || state === 'rejected');
  if (!justFailed) return remembered;
  const key = failureKey(after.serviceId, after.revision);
  return { ...remembered, [key]: [...(remembered[key] ?? []), after.updatedAt].slice(-FAILURES_KEPT) };
}

function assignmentsAfter(
  assignments: Ledger['assignments'],
  before: Task | undefined,
  after: Task | undefined,
): Ledger['assignments'] {
  const task = after ?? before;
  if (!task || before?.desired === after?.desired) return assignments;
  let { checksum } = assignments;
  if (before) checksum = withoutMember(checksum, assignmentOf(before));
  if (after) checksum = withMember(checksum, assignmentOf(after));
  const firstOfCommit = Object.keys(assignments.changed).length === 0;
  return {
    version: assignments.version + (firstOfCommit ? 1 : 0),
    checksum,
    changed: extended(assignments.changed, { [task.id]: after?.desired ?? null }),
  };
}
