import { isTerminal } from '../../../core/engine/task-state.ts';
import { earliest } from '../../../core/util/collections.ts';
import { isSchedulable } from '../../scheduler/filters.ts';
import { isLive } from '../../tasks/ledger-entries.ts';
import type { Slot, Task } from '../../tasks/records.ts';
import type { Relocation } from '../records.ts';
import {
  type GroupView,
  hasPermit,
  isDesired,
  isMoved,
  isOutdated,
  paceOfMoves,
  type SlotView,
  wantedTasks,
} from './slot-view.ts';

// A move replaces a task that is well with one like it on another node. It is no update: it yields to one, keeps its
// own permits from the same budget, and when its replacement fails, the old task carries on and nothing is counted.

const RETRY_MOVE_MS = 30_000;
/** A rebalance's target may be waiting for another move to make room on it. */
const WAIT_FOR_ROOM_MS = 2 * 60_000;

export interface Move {
  reason: 'drain' | 'rebalance';
  old: Task;
  heir?: Task;
  /** Absent if the scheduler chooses. */
  to?: string;
}

export const hasMovePermit = ({ rollout, slot }: SlotView): boolean => rollout.moving?.includes(slot) ?? false;

/** A move's replacement, for as long as the old task is still wanted beside it. */
export function heirOfMove(view: SlotView): Task | undefined {
  const heir = view.tasks.length > 1 ? wantedTasks(view)[1] : undefined;
  return heir && isMoved(heir) ? heir : undefined;
}

/** Why the task must stay for now, though it is asked to move. */
export function hindranceTo(view: SlotView, task: Task): 'node' | 'paused-update' | 'update' | undefined {
  const node = view.nodes.get(task.nodeId ?? '');
  // Nobody would hear that it had stopped.
  if (node?.status.state !== 'ready' || node.engineTrouble !== undefined) return 'node';
  const { spec, current } = view;
  const own = view.revisionOf(task);
  // Its replacement would be made from the spec that failed.
  if (spec.update.paused && (own.shape !== current.shape || own.placement !== current.placement)) {
    return 'paused-update';
  }
  return isOutdated(view) || hasPermit(view) ? 'update' : undefined;
}

/** The move that is asked of the slot, if it can go ahead. */
export function moveIn(view: SlotView): Move | undefined {
  if (view.spec.mode !== 'replicated') return undefined;
  const [old, heir] = wantedTasks(view);
  if (old?.desired !== 'running' || !isLive(old) || (heir && !isMoved(heir))) return undefined;
  const isDrained = view.nodes.get(old.nodeId ?? '')?.drain !== undefined;
  const to = view.relocations?.find(({ taskId, givenUpAt }) => taskId === old.id && givenUpAt === undefined)?.to;
  if ((!isDrained && to === undefined) || !isDesired(view) || hindranceTo(view, old)) return undefined;
  return isDrained ? { reason: 'drain', old, heir } : { reason: 'rebalance', old, heir, to };
}

/** The last try at moving the task, if that ended by itself. */
export function failedTry({ tasks }: SlotView, old: Task): Task | undefined {
  const last = tasks.at(-1);
  const hasFailed = last && isTerminal(last.status.state) && last.status.state !== 'shutdown';
  return hasFailed && last !== old && isMoved(last) ? last : undefined;
}

/** When a move whose last try failed may be tried again, if that is still to come. */
export function retryAt(view: SlotView, { old }: Move): number | undefined {
  const failed = failedTry(view, old);
  const at = failed && (failed.endedAt ?? failed.updatedAt) + RETRY_MOVE_MS;
  return at !== undefined && at > view.now ? at : undefined;
}

const lacksRoom = (heir: Task): boolean => heir.nodeId === undefined && heir.handover === undefined;

/** A move that waits for room, or to be tried again, has no use for a permit, and leaves it to others. */
function needsPermit(view: SlotView): boolean {
  const move = moveIn(view);
  if (!move) return false;
  return move.heir ? !lacksRoom(move.heir) : retryAt(view, move) === undefined;
}

/** A slot that gave up its task keeps the permit until it serves again, so a bad move is not repeated on the rest. */
function keepsPermitUntil(view: SlotView): number {
  if (!isDesired(view) || (isOutdated(view) && !view.spec.update.paused)) return 0;
  const [task] = wantedTasks(view);
  // A task that has yet to start, and was never stopped for a move, is no loss of the move's.
  const isSpared = task && isLive(task) && (heirOfMove(view) || task !== view.tasks.at(-1));
  if (isSpared) return needsPermit(view) ? Infinity : 0;
  if (task?.status.state !== 'running') return Infinity;
  const restedAt = isMoved(task) ? (task.runningAt ?? 0) + paceOfMoves(view).delayMs : 0;
  return restedAt <= view.now && needsPermit(view) ? Infinity : restedAt;
}

interface MovePermits {
  moving?: Slot[];
  movable?: Slot[];
  wakeAt?: number;
}

const unlessEmpty = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);

/** Which slots keep their permits to move, and which ask for one. */
export function movePermits({ now }: GroupView, slots: SlotView[]): MovePermits {
  const kept = slots
    .filter(hasMovePermit)
    .map((view) => ({ slot: view.slot, until: keepsPermitUntil(view) }))
    .filter(({ until }) => until > now);
  return {
    moving: unlessEmpty(kept.map(({ slot }) => slot)),
    movable: unlessEmpty(slots.filter((view) => !hasMovePermit(view) && needsPermit(view)).map(({ slot }) => slot)),
    wakeAt: earliest(kept.map(({ until }) => until).filter(Number.isFinite)),
  };
}

/** When a rebalance stops waiting for room for this replacement. */
export function givesUpAt({ reason, heir }: Move): number | undefined {
  return reason === 'rebalance' && heir && lacksRoom(heir) ? heir.createdAt + WAIT_FOR_ROOM_MS : undefined;
}

/** A rebalance is only a wish, so it tries each move once, and drops one that anything else has overtaken. */
export function withSetbacks({ relocations, nodes, now }: GroupView, slots: SlotView[]): Relocation[] | undefined {
  return relocations?.map((relocation) => {
    const view = slots.find(({ slot }) => slot === relocation.slot);
    const old = view?.tasks.find(({ id }) => id === relocation.taskId);
    if (!view || !old || !isLive(old) || relocation.givenUpAt !== undefined) return relocation;
    const [move, target] = [moveIn(view), nodes.get(relocation.to)];
    const hasFailed = (failedTry(view, old)?.createdAt ?? -1) >= relocation.at;
    const isOn = move?.reason === 'rebalance' && target && isSchedulable(target) && !hasFailed;
    return isOn && (givesUpAt(move) ?? Infinity) > now ? relocation : { ...relocation, givenUpAt: now };
  });
}

/** Those whose task is still there, or whose slot has yet to serve again. */
export function openRelocations({ relocations }: GroupView, tasks: Task[], moving?: Slot[]): Relocation[] | undefined {
  const isOpen = ({ slot, taskId, givenUpAt }: Relocation): boolean =>
    tasks.some((task) => task.id === taskId && isLive(task)) || (givenUpAt === undefined && !!moving?.includes(slot));
  return relocations && unlessEmpty(relocations.filter(isOpen));
}
