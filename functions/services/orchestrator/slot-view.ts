import { isBefore, isTerminal, isWanted } from '../../../core/engine/task-state.ts';
import type { Node } from '../../nodes/records.ts';
import { demandOf } from '../../scheduler/demand.ts';
import { isSchedulable } from '../../scheduler/filters.ts';
import { isLive } from '../../tasks/ledger-entries.ts';
import type { Revision, Slot, Task } from '../../tasks/records.ts';
import type { RevisionOf } from '../../tasks/revisions.ts';
import { isJob } from '../mode.ts';
import { allowsNode } from '../pins.ts';
import { policyOf } from '../policy/policy.ts';
import type { GroupSpec, Pace, Relocation, Rollout } from '../records.ts';

/** All that a group's slots are decided from, apart from their tasks. */
export interface GroupView {
  spec: GroupSpec;
  rollout: Rollout;
  relocations?: Relocation[];
  /** The revision that the spec names. */
  current: Revision;
  revisionOf: RevisionOf;
  nodes: ReadonlyMap<string, Node>;
  taskHistory: number;
  now: number;
  newTaskId(): string;
}

export interface SlotView extends GroupView {
  slot: Slot;
  /** Oldest first. */
  tasks: Task[];
}

/** Whether a task has nothing that an update would change. New placement rules alone spare a task that meets them. */
export function isUpToDate(task: Task, own: Revision, current: Revision, nodes: ReadonlyMap<string, Node>): boolean {
  if (own.shape !== current.shape) return false;
  if (own.placement === current.placement) return true;
  const node = task.nodeId === undefined ? undefined : nodes.get(task.nodeId);
  return node !== undefined && demandOf(current).meetsConstraints(node);
}

export function isClean({ revisionOf, current, nodes }: GroupView, task: Task): boolean {
  return isUpToDate(task, revisionOf(task), current, nodes);
}

/** The tasks of a job's earlier runs are history, whatever is still desired of them. */
export function presentTasks({ spec, tasks }: SlotView): Task[] {
  return tasks.filter((task) => task.desired !== 'remove' && (!isJob(spec.mode) || task.iteration === spec.run));
}

export function wantedTasks(view: SlotView): Task[] {
  return presentTasks(view).filter((task) => isWanted(task.desired));
}

export function isCompletedJob(task: Task): boolean {
  return task.iteration !== undefined && task.status.state === 'complete';
}

/** Whether the service waits for this node, however long it is silent. Draining it is the operator's word not to. */
function waitsFor({ current, spec }: GroupView, node: Node): boolean {
  return policyOf(current.serviceLabels).onDisconnect === 'keep' && !spec.retired && node.spec.Availability !== 'drain';
}

/** Whether the service's tasks there are given up on: the node was removed, or has been silent for too long. */
export function isLost(view: GroupView, node: Node | undefined): boolean {
  return node === undefined || (node.status.lost === true && !waitsFor(view, node));
}

export function mustBeVacated(view: GroupView, node: Node | undefined): boolean {
  return isLost(view, node) || node?.spec.Availability === 'drain';
}

/** With a volume at stake, a task that an enforcer has ended counts until its node says so too. */
export function hasEnded(task: Task): boolean {
  return isTerminal(task.status.state) && (!task.volumes || task.letGo === true);
}

/** Whether the task may have a container that runs, on a node that would tell us when it stops. */
export function mayBeRunning(view: GroupView, task: Task): boolean {
  if (task.nodeId === undefined || hasEnded(task)) return false;
  const node = view.nodes.get(task.nodeId);
  return !isLost(view, node) && !(task.abandoned && node?.status.lost);
}

/** Whether the slot should have a task at all. */
export function isDesired(view: SlotView): boolean {
  const { spec, nodes, current, slot } = view;
  if (spec.retired || spec.onDemand === 'resting') return false;
  if (typeof slot === 'number') return spec.slots.includes(slot);
  const node = nodes.get(slot);
  if (node === undefined || mustBeVacated(view, node) || !allowsNode(spec.pins, node)) return false;
  // An edit of a scheduled job's constraints stops no task of the run under way.
  const isSpared = (task: Task): boolean => task.nodeId !== undefined && isLive(task);
  return demandOf(current).meetsConstraints(node) || (spec.onDemand !== undefined && wantedTasks(view).some(isSpared));
}

/** A paused or silent node keeps its global tasks, but gets no new ones. */
export function takesNewTasks({ nodes, slot }: SlotView): boolean {
  const node = typeof slot === 'string' ? nodes.get(slot) : undefined;
  return node === undefined || isSchedulable(node);
}

/** An update passes such a slot by, and comes back to it when the node does. */
function isKeptOnSilentNode(view: SlotView): boolean {
  return view.tasks.filter(isLive).some(({ nodeId = '' }) => {
    const node = view.nodes.get(nodeId);
    return node !== undefined && node.status.state !== 'ready' && waitsFor(view, node);
  });
}

/** Whether a rolling update has work to do in the slot. */
export function isOutdated(view: SlotView): boolean {
  if (isJob(view.spec.mode) || !isDesired(view) || !takesNewTasks(view) || isKeptOnSilentNode(view)) return false;
  const wanted = wantedTasks(view);
  const occupants = wanted.length > 0 ? wanted : presentTasks(view).slice(-1);
  return occupants.some((task) => !isClean(view, task));
}

/** Whether the service's disruption budget lets the slot give up a task that serves. */
export const hasPermit = ({ rollout, slot }: SlotView): boolean => rollout.permits.includes(slot);

export const isMoved = ({ reason }: Task): boolean => reason === 'drain' || reason === 'rebalance';

export const paceOfMoves = ({ spec }: GroupView): Pace => spec.moves ?? spec.update;

export const paceOf = (view: GroupView, task: Task): Pace => (isMoved(task) ? paceOfMoves(view) : view.spec.update);

export const startsFirst = (view: GroupView, task: Task): boolean => paceOf(view, task).startFirst && !task.handover;

/** Whether a replacement has got as far as it can while the task that it replaces still runs. */
export function isDueToTakeOver(view: GroupView, heir: Task): boolean {
  const cannotPrepare = heir.handover !== undefined && heir.nodeId === undefined;
  return cannotPrepare || !isBefore(heir.status.state, startsFirst(view, heir) ? 'running' : 'ready');
}

/** Whether a further try at a failed replacement has come good, and now needs the old task to stop. */
export function hasRecovered(view: SlotView): boolean {
  const isHeir = (task: Task): boolean => isLive(task) && task.status.state !== 'running' && isClean(view, task);
  return isOutdated(view) && wantedTasks(view).some((task) => isHeir(task) && isDueToTakeOver(view, task));
}

export function failureIn({ rollout, slot }: SlotView): Rollout['failures'][number] | undefined {
  return rollout.failures.find((failure) => failure.slot === slot);
}
