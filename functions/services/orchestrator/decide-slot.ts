import { isTerminal, isWanted } from '../../../core/engine/task-state.ts';
import { DEFAULT_RESTART_DELAY_MS, type Restart, restartOf } from '../../../core/protocol/restart-policy.ts';
import { earliest, extended } from '../../../core/util/collections.ts';
import { isSchedulable } from '../../scheduler/filters.ts';
import { firstVersion } from '../../store/versioned.ts';
import { isLive } from '../../tasks/ledger-entries.ts';
import type { ReplacementReason, Task } from '../../tasks/records.ts';
import { observed } from '../../tasks/task-changes.ts';
import { isJob } from '../mode.ts';
import { givesUpAt, hasMovePermit, heirOfMove, moveIn, retryAt } from './moves.ts';
import {
  failureIn,
  hasEnded,
  hasPermit,
  isClean,
  isCompletedJob,
  isDesired,
  isDueToTakeOver,
  isLost,
  isOutdated,
  mayBeRunning,
  mustBeVacated,
  presentTasks,
  type SlotView,
  startsFirst,
  takesNewTasks,
  wantedTasks,
} from './slot-view.ts';

/** One change that must be committed whole, or a time to look again. */
export type Step = { put: Task[] } | { delete: Task } | { wakeAt: number };

type Rule = (view: SlotView) => Step | undefined;

/** Tasks kept in a slot when the history is said to be unlimited. */
const MOST_HISTORY = 1000;

/**
 * The next step for a slot, for scaling, restarts, updates and moves alike: that of the first rule with something to do.
 * The caller applies it and asks again, until all that is left is to wait.
 */
export function decideSlot(view: SlotView): Step | undefined {
  const deadlines: number[] = [];
  for (const rule of RULES) {
    const step = rule(view);
    if (step && 'wakeAt' in step) deadlines.push(step.wakeAt);
    else if (step) return step;
  }
  const wakeAt = earliest(deadlines);
  return wakeAt === undefined ? undefined : { wakeAt };
}

const stopped = (task: Task): Task => ({ ...task, desired: 'shutdown' });

/** The update waits for this slot, so whichever rule makes its next task, that task's failure is the update's. */
const isRolling = (view: SlotView): boolean => hasPermit(view) && !failureIn(view);

interface Replacement extends Pick<Task, 'startAt' | 'restarts'> {
  reason: ReplacementReason;
  /** The old task, if it is past saving. One that still serves is left to `handOver`, which needs a permit. */
  dead?: Task;
}

/** The one way in which a task gets a successor. */
function replace(view: SlotView, { dead, ...fields }: Replacement): Step {
  const successor = { ...newTask(view), ...fields };
  return { put: dead ? [stopped(dead), successor] : [successor] };
}

function newTask(view: SlotView): Task {
  const { current, spec, slot, tasks, now } = view;
  return {
    serviceId: current.serviceId,
    ...firstVersion(view.newTaskId(), now),
    slot,
    serial: (tasks.at(-1)?.serial ?? 0) + 1,
    revision: current.revision,
    desired: 'ready',
    status: { state: 'pending', message: 'pending task scheduling', timestamp: now },
    iteration: isJob(spec.mode) ? spec.run : undefined,
    rolled: isRolling(view) || undefined,
  };
}

/** Why a task that has ended, or is stranded on its node, must be replaced. */
function causeOfDeath({ nodes }: SlotView, task: Task): ReplacementReason {
  if (isTerminal(task.status.state)) return task.evicted || task.status.state === 'orphaned' ? 'eviction' : 'restart';
  return nodes.get(task.nodeId ?? '')?.spec.Availability === 'drain' ? 'drain' : 'eviction';
}

/** The policy is the old task's, but the successor is made from the current spec, and a new spec starts afresh. */
function restartFor(view: SlotView, task: Task): Restart | undefined {
  const own = view.revisionOf(task);
  const restarts = own.shape === view.current.shape ? task.restarts : undefined;
  const run = { ...task, isComplete: task.status.state === 'complete', restarts };
  return restartOf(run, own.template.RestartPolicy ?? {}, view.now);
}

/** A replacement counts as a replica of its own once the task beside it no longer does. */
const recount: Rule = ({ tasks }) => {
  const alone = tasks.find(
    (task) =>
      task.uncounted &&
      isLive(task) &&
      !tasks.some((other) => other.serial < task.serial && other.nodeId === task.nodeId && isLive(other)),
  );
  return alone && { put: [{ ...alone, uncounted: undefined }] };
};

/** Empties a slot that is no longer desired, and clears away a job's earlier runs. */
const vacate: Rule = (view) => {
  const { spec, slot, tasks, nodes } = view;
  const desired = isDesired(view);
  const gone = spec.retired || (typeof slot === 'string' ? !nodes.has(slot) : spec.mode === 'replicated' && !desired);
  const ofEarlierRun = (task: Task): boolean =>
    isJob(spec.mode) && task.iteration !== spec.run && (spec.mode === 'global-job' || !isTerminal(task.status.state));

  const unwanted = tasks.find((task) => task.desired !== 'remove' && (gone || ofEarlierRun(task)));
  if (unwanted) return { put: [{ ...unwanted, desired: 'remove' }] };
  const evicted = desired ? undefined : wantedTasks(view).find((task) => !isCompletedJob(task));
  return evicted && { put: [stopped(evicted)] };
};

/** No agent will ever report on a task that was given up before it had a node. */
const dropUnassigned: Rule = ({ tasks, now }) => {
  const task = tasks.find(({ desired, status }) => desired === 'shutdown' && status.state === 'pending');
  return task && { put: [observed(task, { state: 'shutdown', message: 'shutdown', timestamp: now }, now)] };
};

/** Remembers that a task was given up, so that no later label, or end of a drain, makes its slot wait for it. */
const abandon: Rule = (view) => {
  const task = view.tasks.find((each) => {
    const node = view.nodes.get(each.nodeId ?? '');
    return node && isLost(view, node) && !isWanted(each.desired) && !hasEnded(each) && !each.abandoned;
  });
  return task && { put: [{ ...task, abandoned: true }] };
};

/** Replaces a task that ended, or whose node is lost or drained. */
const restart: Rule = (view) => {
  const { nodes, now } = view;
  const wanted = wantedTasks(view);
  const isStranded = (task: Task): boolean => task.nodeId !== undefined && mustBeVacated(view, nodes.get(task.nodeId));
  const dead = wanted.find((task) => !isCompletedJob(task) && (isTerminal(task.status.state) || isStranded(task)));
  if (!dead) return undefined;
  // In the middle of an update, the slot's other task carries on.
  if (wanted.length > 1) return { put: [stopped(dead)] };

  // One that fails while it waits to start sits out its delay, or a bad image would be retried in a tight loop.
  const ended = isTerminal(dead.status.state);
  if (ended && dead.startAt !== undefined && dead.startAt > now) return { wakeAt: dead.startAt };
  // What an enforcer has rejected runs on until its node is told to stop it, so that cannot wait for a replacement.
  if (!takesNewTasks(view) && !dead.evicted) return undefined;

  const next = restartFor(view, dead);
  if (!next) return { put: [{ ...stopped(dead), exhausted: true }] };
  if (!takesNewTasks(view)) return { put: [stopped(dead)] };
  const reason = causeOfDeath(view, dead);
  const startAt = reason === 'drain' || next.delayMs === 0 ? undefined : now + next.delayMs;
  return replace(view, { reason, dead, startAt, restarts: next.restarts });
};

/** An imported slot whose task had ended for good starts with that history, so only an update fills it. */
function endedInSwarm(view: SlotView): Task | undefined {
  const { spec, slot, tasks, nodes, now } = view;
  const nameInSwarm = typeof slot === 'string' ? nodes.get(slot)?.swarmId : slot;
  const state = tasks.length === 0 ? spec.finished?.find(({ Slot }) => Slot === nameInSwarm)?.State : undefined;
  if (!state) return undefined;
  const error = state === 'failed' ? 'it failed in Swarm, before the import' : undefined;
  const status = { state, message: 'ended in Swarm', error, timestamp: now };
  return { ...newTask(view), desired: 'shutdown', status, endedAt: now, exhausted: true };
}

/** Gives an empty slot its task. After an eviction from a node that took no new one, the restarts still count. */
const fill: Rule = (view) => {
  const last = presentTasks(view).at(-1);
  if (wantedTasks(view).length > 0 || last?.exhausted || !isDesired(view) || !takesNewTasks(view)) return undefined;
  if (!last?.evicted) return { put: [endedInSwarm(view) ?? newTask(view)] };
  return replace(view, { reason: 'eviction', restarts: restartFor(view, last)?.restarts });
};

/** Withdraws the replacement of a move that is off, or whose new node has closed. The old task never knew. */
const callOffMove: Rule = (view) => {
  const heir = heirOfMove(view);
  if (!heir) return undefined;
  const node = view.nodes.get(heir.nodeId ?? '');
  return moveIn(view) && (!node || isSchedulable(node)) ? undefined : { put: [stopped(heir)] };
};

/** With a permit, makes a task's replacement on another node, and stops the task once that is due to take over. */
const move: Rule = (view) => {
  const asked = moveIn(view);
  if (!asked) return undefined;
  const { reason, old, heir } = asked;
  const wakeAt = heir ? givesUpAt(asked) : retryAt(view, asked);
  if (wakeAt !== undefined) return { wakeAt };
  if (!hasMovePermit(view)) return undefined;
  if (!heir) return replace(view, { reason, restarts: old.restarts });
  return isDueToTakeOver(view, heir) ? { put: [stopped(old)] } : undefined;
};

const lacksReplacement = (view: SlotView): boolean =>
  isOutdated(view) && !wantedTasks(view).some((task) => isClean(view, task));

/** Starts to replace an outdated task, once the service's budget has given the slot a permit. */
const roll: Rule = (view) =>
  isRolling(view) && lacksReplacement(view) ? replace(view, { reason: 'update' }) : undefined;

/** Where a replacement failed and the old task still runs, tries again for as long as the update is not paused. */
const retryRoll: Rule = (view) => {
  const failed = view.tasks.at(-1);
  if (!failed || view.spec.update.paused || !failureIn(view) || !lacksReplacement(view)) return undefined;
  const next = restartFor(view, failed);
  if (!next) return undefined;
  // Never at once: the service needs a moment to see the failure and pause.
  const wakeAt = (failed.endedAt ?? failed.updatedAt) + Math.max(next.delayMs, DEFAULT_RESTART_DELAY_MS);
  return wakeAt > view.now ? { wakeAt } : replace(view, { reason: 'update', restarts: next.restarts });
};

/** Narrows a slot down to one task. One that serves is kept until its heir is prepared, or with start-first, running. */
const handOver: Rule = (view) => {
  const wanted = wantedTasks(view);
  if (wanted.length < 2 || heirOfMove(view)) return undefined;
  const serving = wanted.findLast((task) => task.status.state === 'running');
  const heir =
    serving && isClean(view, serving) ? serving : (wanted.findLast((task) => isClean(view, task)) ?? serving);
  const keeper = heir ?? wanted.at(-1);

  const spare = wanted.find((task) => task !== keeper && task !== serving);
  if (spare) return { put: [stopped(spare)] };
  if (!serving || !keeper || !isDueToTakeOver(view, keeper)) return undefined;
  if (hasPermit(view)) {
    return { put: [stopped(serving), keeper.rolled ? keeper : extended(keeper, { rolled: true })] };
  }
  // Retries prepare without a permit. Were they to go on so, a registry's return would take every slot down at once.
  return view.spec.update.paused ? { put: [stopped(keeper)] } : undefined;
};

/** Lets a prepared task start, once its delay is over and its predecessors have stopped, however long they take. */
const promote: Rule = (view) => {
  const task = wantedTasks(view).find((candidate) => candidate.desired === 'ready' && isLive(candidate));
  if (!task || (task === heirOfMove(view) && !hasMovePermit(view))) return undefined;
  if (task.startAt !== undefined && task.startAt > view.now) return { wakeAt: task.startAt };

  const others = view.tasks.filter((other) => other !== task && mayBeRunning(view, other));
  // Only placement can tell whether it may start beside the task that it replaces.
  const overlaps = startsFirst(view, task) && task.nodeId !== undefined && others.some((o) => isWanted(o.desired));
  if (others.length > 0 && !overlaps) return undefined;
  return { put: [{ ...task, desired: isJob(view.spec.mode) ? 'complete' : 'running' }] };
};

/** Deletes removed tasks once they have stopped, and history past the limit, oldest first. */
const reap: Rule = (view) => {
  const { tasks } = view;
  // A lost node may come back with its container still on a volume, and only the task keeps others off that.
  const isOver = (task: Task): boolean =>
    task.nodeId === undefined || hasEnded(task) || (isTerminal(task.status.state) && !view.nodes.has(task.nodeId));
  const removed = tasks.find((task) => task.desired === 'remove' && isOver(task));
  if (removed) return { delete: removed };

  // A job's completions are its record, so only its failed attempts count against the limit.
  const limit = view.taskHistory < 0 ? MOST_HISTORY : Math.min(view.taskHistory, MOST_HISTORY);
  if (tasks.length <= limit) return undefined;
  // A schedule would pile them up without end.
  const countsAll = tasks.length > MOST_HISTORY || view.spec.onDemand !== undefined;
  const history = countsAll ? tasks : tasks.filter((task) => !isCompletedJob(task));
  if (history.length <= limit) return undefined;
  // The newest task is the slot's memory of what happened in it, and of how many attempts it has used.
  const kept = [...wantedTasks(view), tasks.at(-1)];
  const oldest = history.find((task) => isOver(task) && !kept.includes(task));
  return oldest && { delete: oldest };
};

const RULES = [
  recount,
  vacate,
  dropUnassigned,
  abandon,
  restart,
  fill,
  callOffMove,
  move,
  roll,
  retryRoll,
  handOver,
  promote,
  reap,
];
