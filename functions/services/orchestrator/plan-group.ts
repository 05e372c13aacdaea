import { earliest, groupBy, unique } from '../../../core/util/collections.ts';
import { demandOf } from '../../scheduler/demand.ts';
import { place, stillPending } from '../../scheduler/place.ts';
import { type Scope, Shortlist } from '../../scheduler/shortlist.ts';
import { checksumOf } from '../../store/checksum.ts';
import { MAX_WRITES_PER_COMMIT } from '../../store/table.ts';
import { groupOfSlot } from '../../tasks/ids.ts';
import type { Slot, Task } from '../../tasks/records.ts';
import type { TaskChanges } from '../../tasks/task-changes.ts';
import { MAX_CLUSTER_MOUNTS } from '../../volumes/choose.ts';
import type { VolumeClaims } from '../../volumes/claims.ts';
import { isGlobal } from '../mode.ts';
import { homeOf } from '../pins.ts';
import type { Group } from '../records.ts';
import { decideSlot, type Step } from './decide-slot.ts';
import {
  awaitsNode,
  countsOf,
  inheritedPermits,
  isPending,
  isPlaced,
  needsOf,
  returnPermits,
  statusOf,
  withFailures,
} from './group-status.ts';
import { heirOfMove, moveIn, movePermits, openRelocations, withSetbacks } from './moves.ts';
import { type GroupView, paceOf, type SlotView } from './slot-view.ts';

/** Leaves room for the group, its endpoints, the service's counts, the note of unplaced tasks, and one more step. */
const WRITE_BUDGET = MAX_WRITES_PER_COMMIT - 4 - 6 - MAX_CLUSTER_MOUNTS;

export interface GroupPlan {
  group: Group;
  /** The commit is full, and there may be more to do. */
  unfinished: boolean;
}

const nodesByGroup = new WeakMap<GroupView['nodes'], Map<number, string[]>>();

function nodesOfGroup(nodes: GroupView['nodes'], index: number): string[] {
  const byGroup = nodesByGroup.get(nodes) ?? groupBy(nodes.keys(), groupOfSlot);
  nodesByGroup.set(nodes, byGroup);
  return byGroup.get(index) ?? [];
}

function slotViews(view: GroupView, group: Group, tasks: Task[]): SlotView[] {
  const desired: Slot[] = isGlobal(view.spec.mode) ? nodesOfGroup(view.nodes, group.index) : view.spec.slots;
  const bySlot = groupBy(tasks, (task) => task.slot);
  return unique([...desired, ...bySlot.keys()])
    .sort((a, b) => (a < b ? -1 : 1))
    .map((slot) => slotView(view, slot, bySlot.get(slot) ?? []));
}

/** Spelled out, because a spread that adds fields is slow, and there is one of these for every step of every slot. */
export function slotView(view: GroupView, slot: Slot, tasks: Task[]): SlotView {
  const { spec, rollout, relocations, current, revisionOf, nodes, taskHistory, now, newTaskId } = view;
  const inOrder = tasks.length > 1 ? tasks.toSorted((a, b) => a.serial - b.serial) : tasks;
  return { spec, rollout, relocations, current, revisionOf, nodes, taskHistory, now, newTaskId, slot, tasks: inOrder };
}

/** Drafts every change that the group's slots call for, placement included, and the group's record to go with them. */
export function planGroup(
  before: GroupView,
  group: Group,
  changes: TaskChanges,
  volumes: VolumeClaims,
  scope?: Scope,
): GroupPlan {
  const found = slotViews(before, group, changes.tasks);
  const permits = group.status?.run === group.spec.run ? group.rollout.permits : inheritedPermits(found);
  // Failures are noted first, because replacing a failed task erases the evidence.
  const relocations = withSetbacks(before, found);
  const view = { ...before, rollout: { ...withFailures(before, found), permits }, relocations };
  const shortlist = new Shortlist(view.nodes, changes, volumes, view.now, scope);
  const deadlines = found.map(({ slot, tasks }) => settle(slotView(view, slot, tasks), changes, shortlist));

  const { tasks } = changes;
  const slots = slotViews(view, group, tasks);
  const { wakeAt, ...rollout } = returnPermits(view, slots);
  const { moving, movable, wakeAt: restedAt } = movePermits(view, slots);
  const unfinished = changes.writeCount > WRITE_BUDGET;
  return {
    group: {
      ...group,
      rollout: { ...rollout, moving },
      status: { ...statusOf(view, rollout.permits, slots, group.status), movable },
      relocations: openRelocations(view, tasks, moving),
      counts: countsOf(view, tasks),
      needs: needsOf(slots),
      checksum: checksumOf(tasks.map((task) => task.id)),
      placed: tasks.filter(isPlaced).length,
      unsettled: unfinished || tasks.some(awaitsNode) || undefined,
      wakeAt: earliest([wakeAt, restedAt, ...deadlines]),
    },
    unfinished,
  };
}

/** Takes a slot's steps until it can only wait, and returns until when. */
function settle(start: SlotView, changes: TaskChanges, shortlist: Shortlist): number | undefined {
  let view = start;
  while (changes.writeCount <= WRITE_BUDGET) {
    // A move that waited for its permit must not stop a task for room that has gone since.
    const decided = (heirOfMove(view)?.handover && placement(view, shortlist)) || decideSlot(view);
    const step = decided && !('wakeAt' in decided) ? decided : (placement(view, shortlist) ?? decided);
    if (!step || 'wakeAt' in step) return step?.wakeAt;
    if ('delete' in step) changes.delete(step.delete);
    else for (const task of step.put) changes.put(task);
    view = slotView(
      view,
      start.slot,
      changes.tasks.filter((task) => task.slot === start.slot),
    );
  }
  return undefined;
}

function placement(view: SlotView, shortlist: Shortlist): Step | undefined {
  const { tasks, revisionOf, now } = view;
  const task = tasks.find(isPending);
  if (!task) return undefined;
  const stepTo = (placed: Task): Step | undefined => (placed === task ? undefined : { put: [placed] });
  const predecessors = tasks.filter((other) => other !== task);
  const demand = demandOf(revisionOf(task));
  const home = homeOf(view.spec.pins, task.slot, view.nodes);
  if (home.wait) return stepTo(stillPending(task, home.wait, now));
  const isOrdinary = typeof task.slot === 'number' && predecessors.length === 0 && !home.node;
  const refusal = isOrdinary ? shortlist.refusals.get(demand) : undefined;
  if (refusal) return stepTo(stillPending(task, refusal, now));

  const move = moveIn(view);
  const { hosts, rankWith } = shortlist.hostsFor(task, predecessors, demand, home.node?.id ?? move?.to);
  const volumes = shortlist.volumes.all;
  const { startFirst } = paceOf(view, task);
  const placed = place({
    task,
    predecessors,
    demand,
    hosts,
    rankWith,
    volumes,
    startFirst,
    isOptional: move !== undefined,
    home: home.node,
    now,
  });
  if (isOrdinary && placed.status.error) shortlist.refusals.set(demand, placed.status.error);
  return stepTo(placed);
}
