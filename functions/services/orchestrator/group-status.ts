import { isTerminal, isWanted } from '../../../core/engine/task-state.ts';
import { earliest, unique } from '../../../core/util/collections.ts';
import { demandOf } from '../../scheduler/demand.ts';
import { isLive } from '../../tasks/ledger-entries.ts';
import type { Slot, Task } from '../../tasks/records.ts';
import { isJob } from '../mode.ts';
import type { Counts, GroupStatus, Need, Rollout } from '../records.ts';
import {
  failureIn,
  type GroupView,
  hasEnded,
  hasRecovered,
  isClean,
  isCompletedJob,
  isDesired,
  isOutdated,
  presentTasks,
  type SlotView,
  wantedTasks,
} from './slot-view.ts';

// What a group reads off its slots, for its service and for `docker service ls`.

/** Notes the replacements that ended before running, or within the monitor period, while they were still wanted. */
export function withFailures({ rollout, spec }: GroupView, slots: SlotView[]): Rollout {
  const failedEarly = ({ rolled, endedAt, runningAt }: Task): boolean =>
    rolled === true && endedAt !== undefined && endedAt - (runningAt ?? endedAt) <= spec.update.monitorMs;

  const failures = slots.flatMap((view) => {
    const task = wantedTasks(view).find((candidate) => failedEarly(candidate) && isClean(view, candidate));
    return task && !failureIn(view) ? [{ slot: view.slot, taskId: task.id, at: task.endedAt ?? view.now }] : [];
  });
  // A slot that gets a permit again is judged afresh.
  const resumed = slots.filter((view) => rollout.permits.includes(view.slot) && hasRecovered(view));
  const standing = rollout.failures.filter(({ slot }) => !resumed.some((view) => view.slot === slot));
  return { ...rollout, failures: [...standing, ...failures] };
}

/** A new run starts with no permits, but a replacement that is under way, and that it still wants, occupies one. */
export function inheritedPermits(slots: SlotView[]): Slot[] {
  const isUnderWay = (view: SlotView): boolean =>
    wantedTasks(view).some((task) => task.rolled && task.runningAt === undefined && isClean(view, task));
  return slots.filter(isUnderWay).map(({ slot }) => slot);
}

/** When the slot's replacement started running or failed, if it has. */
function settledAt(view: SlotView): number | undefined {
  const failure = failureIn(view);
  if (failure) return failure.at;
  if (isOutdated(view)) return undefined;
  const task = wantedTasks(view).at(-1);
  return task ? task.runningAt : view.tasks.at(-1)?.updatedAt;
}

/** Gives back each permit whose slot has settled and whose delay has passed. */
export function returnPermits({ rollout, spec, now }: GroupView, slots: SlotView[]): Rollout & { wakeAt?: number } {
  const permits: Slot[] = [];
  const deadlines: number[] = [];
  let last = rollout.settledAt;
  for (const view of slots.filter((slot) => rollout.permits.includes(slot.slot) && isDesired(slot))) {
    const settled = settledAt(view);
    if (settled !== undefined && settled + spec.update.delayMs <= now) {
      last = Math.max(last ?? settled, settled);
    } else {
      permits.push(view.slot);
      if (settled !== undefined) deadlines.push(settled + spec.update.delayMs);
    }
  }
  return { ...rollout, permits, settledAt: last, wakeAt: earliest(deadlines) };
}

export function statusOf(
  { spec, current }: GroupView,
  permits: Slot[],
  slots: SlotView[],
  last?: GroupStatus,
): GroupStatus {
  const waiting = slots.filter(
    (view) => !permits.includes(view.slot) && (failureIn(view) ? hasRecovered(view) : isOutdated(view)),
  );
  const isServing = (view: SlotView): boolean => {
    const wanted = wantedTasks(view);
    return wanted.length === 1 && wanted[0]?.status.state === 'running';
  };
  const isFinished = (view: SlotView): boolean =>
    presentTasks(view).some((task) => task.exhausted || isCompletedJob(task));
  const isUpdated = (view: SlotView): boolean => wantedTasks(view).every((task) => isClean(view, task));
  const rolledOut = (last?.run === spec.run && last.rolledOut) || slots.every(isUpdated) || undefined;
  return {
    run: spec.run,
    disrupted: waiting.filter((view) => !isServing(view)).map(({ slot }) => slot),
    outdated: waiting.filter(isServing).map(({ slot }) => slot),
    finished: isJob(spec.mode) ? slots.filter(isFinished).length : 0,
    revisions: unique(slots.flatMap(({ tasks }) => tasks.map((task) => task.revision))).sort(),
    rolledOut,
    constraints: rolledOut ? (current.template.Placement?.Constraints ?? []) : last?.constraints,
  };
}

export function countsOf({ spec, nodes }: GroupView, tasks: Task[]): Counts {
  const counted = isJob(spec.mode) ? tasks.filter((task) => task.iteration === spec.run) : tasks;
  // The last word from a node that is down is no evidence that anything runs there.
  const isRunning = ({ status, nodeId = '' }: Task): boolean =>
    status.state === 'running' && (nodes.get(nodeId)?.status.state ?? 'down') !== 'down';
  return {
    running: counted.filter(isRunning).length,
    // Only the global modes show this, and leaving it out saves the others a write.
    active: counted.filter((task) => typeof task.slot === 'string' && isLive(task)).length,
    // A task that was given up may have completed too.
    completed: unique(counted.filter(isCompletedJob).map(({ slot }) => slot)).length,
  };
}

/** How many new tasks follow one that ended by itself. An update, a drain or a lost node makes no restart. */
export function restartsBetween(before: Task[], after: Task[]): number {
  const known = new Set(before.map(({ id }) => id));
  const ended = before.filter((task) => isWanted(task.desired) && isTerminal(task.status.state) && !task.evicted);
  const follows = (task: Task, last: Task): boolean =>
    task.slot === last.slot && task.serial === last.serial + 1 && task.iteration === last.iteration;
  return after.filter((task) => !known.has(task.id) && ended.some((last) => follows(task, last))).length;
}

export function isPending(task: Task): boolean {
  return task.nodeId === undefined && isLive(task);
}

export function isPlaced(task: Task): boolean {
  return task.nodeId !== undefined && isLive(task);
}

/** Whether the task's node has yet to say that it has started or stopped. No ledger would show that news. */
export function awaitsNode(task: Task): boolean {
  return task.nodeId !== undefined && !hasEnded(task) && !(isLive(task) && task.status.state === 'running');
}

export function needsOf(slots: SlotView[]): Need[] {
  const needs = slots.flatMap(({ slot, tasks, revisionOf }) =>
    tasks.filter(isPending).map(({ serviceId, revision, status }) => {
      const ordinary =
        typeof slot === 'number' &&
        tasks.every((o) => !o.nodeId || isTerminal(o.status.state)) &&
        demandOf(revisionOf({ serviceId, revision })).mounts.length === 0;
      return { serviceId, revision, reason: ordinary ? status.error : undefined };
    }),
  );
  return [...new Map(needs.map((need) => [`${need.revision} ${need.reason}`, need])).values()];
}
