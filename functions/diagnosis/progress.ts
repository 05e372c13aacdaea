import { toMilliseconds } from '../../core/engine/scalars.ts';
import { isTerminal, isWanted } from '../../core/engine/task-state.ts';
import type { ServiceProgress } from '../../core/protocol/progress.ts';
import { groupBy } from '../../core/util/collections.ts';
import { demandOf } from '../scheduler/demand.ts';
import { autoscalingOf } from '../services/autoscaled.ts';
import { isGlobal, isJob, modeOf } from '../services/mode.ts';
import { isMoved, isUpToDate } from '../services/orchestrator/slot-view.ts';
import { isPaused, isUpdating } from '../services/runs.ts';
import { DEFAULT_UPDATE_CONFIG } from '../services/spec/defaults.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import type { Task } from '../tasks/records.ts';
import { CRASHES, eligibleNodes, wantedOf } from './service.ts';
import type { ServiceState, TaskFacts } from './state.ts';
import { hasFailed, isRecent, problemOfTask } from './task.ts';

/** A program may crash until its database is up, so crashes are borne for this long. */
const PATIENCE_MS = 30_000;
/** A task that lasted longer did not fail to start. */
const EARLY_MS = 60_000;
/** A task that is `starting` for this long has its container, and waits for its health check. */
const START_MS = 1000;

interface SlotProgress {
  /** `running` has yet to last, and `steady` has, or has completed. */
  stage: 'failed' | 'waiting' | 'started' | 'running' | 'steady';
  obstacle?: string;
}

export function progressOf(state: ServiceState): ServiceProgress {
  const progress = progressOfTasks(state);
  return state.service.onDemand ? { ...progress, OnDemand: true, State: 'converged', Obstacle: undefined } : progress;
}

/** Judges by all of the service's tasks, since counters lag and do not tell old tasks from new. */
export function progressOfTasks(state: ServiceState): ServiceProgress {
  const { service } = state;
  const { spec, updateStatus: update } = service;
  const { wanted, slots } = slotsOf(state);
  const having = (...stages: SlotProgress['stage'][]): SlotProgress[] =>
    slots.filter(({ stage }) => stages.includes(stage));
  const ready = having('running', 'steady').length;
  const isNowhere = wanted === 0 && isGlobal(modeOf(spec));
  const isStuck = isPaused(service) && ready < wanted;
  const [failed] = having('failed');

  const stateOf = (): ServiceProgress['State'] => {
    if (isStuck || (failed && !isUpdating(service))) return 'failed';
    if (isNowhere || ready !== wanted || slots.length > wanted || hasLeftovers(state)) return 'converging';
    return isUpdating(service) || having('running').length > 0 ? 'monitoring' : 'converged';
  };
  const obstacle = (failed ?? slots.find((slot) => slot.obstacle))?.obstacle;
  return {
    ID: service.id,
    Name: spec.Name ?? '',
    Version: service.version,
    Run: service.run,
    Fingerprint: autoscalingOf(spec) ? service.revision : `${service.revision}/${wanted}`,
    HasLogin: service.login !== undefined,
    IsJob: isJob(modeOf(spec)),
    Update: update && { State: update.state, Message: update.message },
    State: stateOf(),
    Wanted: wanted,
    Started: ready + having('started').length,
    Ready: ready,
    Obstacle: isNowhere ? 'No node suits the service.' : obstacle,
  };
}

function slotsOf(state: ServiceState): { wanted: number; slots: SlotProgress[] } {
  const { service, tasks } = state;
  const present = tasks
    .filter(({ task }) => task.desired !== 'remove' && (task.iteration ?? service.run) === service.run)
    .sort((a, b) => a.task.serial - b.task.serial);
  const bySlot = groupBy(present, ({ task }) => task.slot);
  if (!isGlobal(modeOf(service.spec))) {
    return { wanted: wantedOf(state), slots: [...bySlot.values()].map((slot) => ofSlot(withoutMove(slot), state)) };
  }
  const slots = eligibleNodes(state).map(({ id }) => ofSlot(bySlot.get(id) ?? [], state));
  return { wanted: slots.length, slots };
}

/** While a task serves, the tries at moving it say nothing of a deploy. A drain may be blocked for days. */
function withoutMove(slot: TaskFacts[]): TaskFacts[] {
  const serving = slot.findIndex(({ task }) => isLive(task) && task.status.state === 'running');
  return serving === -1 ? slot : slot.filter(({ task }, at) => at <= serving || !isMoved(task));
}

const lifetimeOf = ({ runningAt, endedAt = 0 }: Task): number => endedAt - (runningAt ?? endedAt);

function ofSlot(slot: TaskFacts[], state: ServiceState): SlotProgress {
  const { service, revision, nodes, now } = state;
  const own = slot.filter((each) => isUpToDate(each.task, each.revision, revision, nodes));
  const last = own.findLast(({ task }) => isWanted(task.desired)) ?? own.at(-1);
  if (!last) return { stage: 'waiting' };
  const { task } = last;
  // A spec can come back. How its task ended before another spec replaced it says nothing of this time.
  if (!isWanted(task.desired) && last !== slot.at(-1)) return { stage: 'waiting' };
  if (isFinished(last)) return { stage: 'steady' };

  const crashes = own.filter((each) => hasFailed(each) && isRecent(each, now));
  const isAlone = slot.every((other) => other === last || !isWanted(other.task.desired));
  const isHeard = isWanted(task.desired) && nodes.get(task.nodeId ?? '')?.status.state === 'ready';
  if (isHeard && isAlone && task.status.state === 'running') {
    // After a crash, it must clearly outlast the task that crashed.
    const lifetimes = crashes.map((each) => lifetimeOf(each.task)).filter((ms) => ms < EARLY_MS);
    const monitorMs = toMilliseconds(service.spec.UpdateConfig?.Monitor || DEFAULT_UPDATE_CONFIG.Monitor);
    const hasLasted = now - (task.runningAt ?? now) >= Math.max(monitorMs, ...lifetimes.map((ms) => 2 * ms));
    if (task.iteration !== undefined) return { stage: 'started' };
    return { stage: hasLasted ? 'steady' : 'running' };
  }

  const obstacle = [last, ...crashes.slice(-1)]
    .map((each) => problemOfTask(each, state))
    .find((problem) => problem?.Severity === 'error')?.Cause;
  if (isHeard && task.status.state === 'starting' && now - task.updatedAt >= START_MS) {
    return { stage: 'started', obstacle };
  }
  const isCrashing = crashes.length >= CRASHES && now - service.runStartedAt >= PATIENCE_MS;
  // The last task's own failure counts, so that an attempt which is under way gets its chance.
  const isBetweenAttempts = hasFailed(last) || task.desired === 'ready';
  return { stage: task.exhausted || (isCrashing && isBetweenAttempts) ? 'failed' : 'waiting', obstacle };
}

/** A job's task is meant to exit with 0, and so is one that its policy does not restart after that. */
function isFinished({ task, revision }: TaskFacts): boolean {
  const condition = revision.template.RestartPolicy?.Condition || 'any';
  return task.status.state === 'complete' && (task.iteration !== undefined || condition !== 'any');
}

/** Whether a task that should stop may still run, on a node that would tell. */
function hasLeftovers({ tasks, nodes, revision }: ServiceState): boolean {
  return tasks.some(({ task }) => {
    const node = nodes.get(task.nodeId ?? '');
    if (node?.status.state !== 'ready' || isTerminal(task.status.state)) return false;
    return !isWanted(task.desired) || !demandOf(revision).meetsConstraints(node);
  });
}
