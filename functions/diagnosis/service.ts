import { isTerminal, isWanted } from '../../core/engine/task-state.ts';
import { type Diagnosis, hasError, type Problem } from '../../core/protocol/diagnosis.ts';
import { groupBy, isDefined } from '../../core/util/collections.ts';
import { counted } from '../../core/util/units.ts';
import { takenPorts } from '../networks/taken-ports.ts';
import type { Node } from '../nodes/records.ts';
import { demandOf } from '../scheduler/demand.ts';
import { isSchedulable } from '../scheduler/filters.ts';
import { isGlobal, isJob, modeOf } from '../services/mode.ts';
import { isResting, sizeOfRun } from '../services/on-demand.ts';
import { isMoved } from '../services/orchestrator/slot-view.ts';
import { allowsNode } from '../services/pins.ts';
import type { Service } from '../services/records.ts';
import { isUpdating } from '../services/runs.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import type { Task } from '../tasks/records.ts';
import { autoscalingInWords, ofAutoscaler } from './autoscaling.ts';
import { ofPaths } from './paths.ts';
import { ofPins } from './pins.ts';
import { explainRefusals } from './refusals.ts';
import { ofSchedule, scheduleOf } from './schedule.ts';
import type { ServiceState, TaskFacts } from './state.ts';
import { ago, hasFailed, isRecent, problemOfTask } from './task.ts';

/** A slot that fails this often in five minutes is crashing, even if it runs just now. */
export const CRASHES = 3;
const MOST_PROBLEMS = 8;
/** A moved task that takes longer over one step of starting leaves its service short. */
const MOVE_STEP_MS = 5 * 60_000;

/** What is wrong with a service. Everything that judges a service shows this answer. */
export function diagnoseService(state: ServiceState): Diagnosis {
  const { service, counts } = state;
  const slots = [...groupBy(state.tasks, ({ task }) => task.slot).values()];
  const ofTasks = distinct([...ofCulprit(state), ...slots.flatMap((slot) => ofSlot(slot, state))]);
  const ofHomes = ofPins(state);
  const problems = [
    ...ofUpdate(state),
    ...ofTasks,
    ...ofCounters(state, [...ofTasks, ...ofHomes]),
    ...ofPorts(state),
    ...ofPaths(state),
    ...ofHomes,
    ...ofSchedule(state, ofTasks),
    ...ofAutoscaler(state),
  ];
  const wanted = wantedOf(state);
  return {
    Type: 'service',
    ID: service.id,
    Name: service.spec.Name ?? '',
    State: isJob(modeOf(service.spec))
      ? `${counts.completed}/${wanted} completed`
      : `${counts.running}/${wanted} running`,
    Autoscaling: autoscalingInWords(state),
    Schedule: scheduleOf(service),
    Problems: problems.sort(errorsFirst).slice(0, MOST_PROBLEMS),
  };
}

/** Whether the counters leave a question that only tasks can answer. */
export function needsTasks(state: ServiceState): boolean {
  return (
    isShort(state) || state.recentFailures > 0 || (state.service.updateStatus?.state ?? 'completed') !== 'completed'
  );
}

/** The task that paused an update, or had it rolled back. */
export function culpritOf({ updateStatus }: Service): string | undefined {
  return /termination of task ([0-9a-z]{25})/.exec(updateStatus?.message ?? '')?.[1];
}

const errorsFirst = (a: Problem, b: Problem): number => Number(hasError([b])) - Number(hasError([a]));

/** The nodes on which a global service should have a task. */
export function eligibleNodes({ nodes, revision, service }: ServiceState): Node[] {
  return [...nodes.values()].filter(
    (node) => isSchedulable(node) && demandOf(revision).meetsConstraints(node) && allowsNode(service.pins, node),
  );
}

/** A global service's own count leaves out the slots that its restart policy has given up. */
export function wantedOf(state: ServiceState): number {
  const { Mode } = state.service.spec;
  if (isGlobal(modeOf(state.service.spec))) {
    return Math.max(state.counts.active + state.counts.completed, eligibleNodes(state).length);
  }
  const size = sizeOfRun(state.service);
  return Mode?.Replicated?.Replicas ?? size?.TotalCompletions ?? size?.MaxConcurrent ?? 1;
}

export function isShort(state: ServiceState): boolean {
  const { service, counts } = state;
  if (isResting(service) && service.schedule?.last?.result !== 'failed') return false;
  return (isJob(modeOf(service.spec)) ? counts.completed : counts.running) < wantedOf(state);
}

function ofUpdate({ service: { updateStatus: update, spec }, now }: ServiceState): Problem[] {
  if (!update || update.state === 'completed') return [];
  const began = ago(now - update.startedAt);
  switch (update.state) {
    case 'updating':
    case 'rollback_started': {
      const Cause = `${update.state === 'updating' ? 'An update' : 'A rollback'} began ${began}, and is under way.`;
      return [{ Kind: 'updating', Severity: 'notice', Cause, Fix: 'Wait.' }];
    }
    case 'rollback_completed': {
      const Cause = `The last update was rolled back ${ago(now - (update.completedAt ?? update.startedAt))}.`;
      return [
        { Kind: 'rolled-back', Severity: 'notice', Cause, Fix: 'Fix what failed, and update the service again.' },
      ];
    }
    default: {
      const back = update.state === 'paused' ? `, or run \`docker service rollback ${spec.Name}\`` : '';
      const Cause = `The ${update.message.replace(/^(\w+) paused/, '$1 is paused')}.`;
      return [
        {
          Kind: 'update-paused',
          Severity: 'error',
          Cause,
          Fix: `Fix what failed and update the service again${back}.`,
        },
      ];
    }
  }
}

/** A finished rollback no longer names its culprit, which is then the last task of the spec that was undone. */
function ofCulprit(state: ServiceState): Problem[] {
  const { service, tasks } = state;
  const update = service.updateStatus;
  if (!update || update.state === 'completed') return [];
  const wasUndone = ({ task }: TaskFacts): boolean =>
    update.state === 'rollback_completed' && task.revision !== service.revision && task.createdAt >= update.startedAt;
  const culprit =
    tasks.find(({ task }) => task.id === culpritOf(service)) ?? tasks.filter(wasUndone).findLast(hasFailed);
  const problem = culprit && problemOfTask(culprit, state);
  return problem ? [{ ...problem, Severity: update.state.endsWith('paused') ? 'error' : 'notice' }] : [];
}

function ofSlot(slot: TaskFacts[], state: ServiceState): Problem[] {
  const { service, now } = state;
  const history = slot
    .filter(({ task }) => task.desired !== 'remove' && (task.iteration ?? service.run) === service.run)
    .sort((a, b) => a.task.serial - b.task.serial);
  const last = history.at(-1);
  if (!last || (last.task.iteration !== undefined && last.task.status.state === 'complete')) return [];
  const live = history.filter(({ task }) => isWanted(task.desired) && !isTerminal(task.status.state));
  const isGivenUp = last.task.exhausted === true && !hasLeft(last, state);
  if (live.length === 0 && !isGivenUp && !isWanted(last.task.desired)) return [];

  // The failures of an earlier spec are history, unless the slot ended on one.
  const failures = history.filter(
    (each) => hasFailed(each) && (each.task.revision === service.revision || live.length === 0),
  );
  const recent = failures.filter((each) => isRecent(each, now));
  const lastRun = history.findLastIndex((each) => hasFailed(each) || each.task.runningAt !== undefined);
  const isUnrecovered = failures.some((each) => each === history[lastRun]);
  const latest = (isUnrecovered ? failures : recent).at(-1);
  const failure = latest && problemOfTask(latest, state);
  const delays = live.map((each) => problemOfTask(each, state)).filter(isDefined);
  if (!latest || !failure) return [...delays, ...(isGivenUp ? [givenUp(service)] : [])];

  const isError = isUnrecovered || recent.length >= CRASHES;
  const when = ago(now - (latest.task.endedAt ?? latest.task.updatedAt));
  const remark =
    recent.length > 1 ? `Its slot has failed ${recent.length} times or more, last ${when}.` : `That was ${when}.`;
  return [
    {
      ...failure,
      Severity: isError ? 'error' : 'notice',
      Cause: `${failure.Cause.replace(/\.?$/, '.')} ${remark}`,
    },
    ...delays.filter(({ Kind }) => !(isError && Kind === 'starting')),
    ...(isGivenUp ? [givenUp(service)] : []),
  ];
}

/** A global task's node no longer wants one. */
function hasLeft({ task: { slot } }: TaskFacts, { nodes, revision }: ServiceState): boolean {
  if (typeof slot === 'number') return false;
  const node = nodes.get(slot);
  return !node || !isSchedulable(node) || !demandOf(revision).meetsConstraints(node);
}

const givenUp = ({ spec, schedule }: Service): Problem => ({
  Kind: 'given-up',
  Severity: 'error',
  Cause: 'The restart policy allows no further attempt.',
  Fix: `To try again, run \`${schedule ? 'starling run' : 'docker service update --force'} ${spec.Name}\`.`,
});

/** A thousand tasks that fail alike are one problem. */
function distinct(problems: Problem[]): Problem[] {
  const keyOf = ({ Kind, Cause }: Problem): string => (Kind === 'exited' ? Cause.replace(/\..*/s, '') : Kind);
  return [...groupBy(problems.toSorted(errorsFirst), keyOf).values()].flatMap((alike) => alike.slice(0, 1));
}

/** How many slots a drain or a rebalance has stopped on purpose, and is now starting elsewhere. */
function awayOnMoves({ tasks, now }: ServiceState): number {
  const live = tasks.map(({ task }) => task).filter(isLive);
  const isArriving = (task: Task): boolean =>
    isMoved(task) && task.status.state !== 'running' && now - task.updatedAt < MOVE_STEP_MS;
  return [...groupBy(live, ({ slot }) => slot).values()].filter((slot) => slot.every(isArriving)).length;
}

/** What the counters show and no task has explained. */
function ofCounters(state: ServiceState, explained: Problem[]): Problem[] {
  const { service, revision, recentFailures, hosts, counts } = state;
  const mode = modeOf(service.spec);
  if (hasError(explained)) return [];
  const wanted = wantedOf(state);
  if (isGlobal(mode) && wanted === 0) {
    const Cause = 'No node suits the service, so it has no task.';
    return [{ Kind: 'unplaced', Severity: 'error', Cause, ...explainRefusals(hosts, demandOf(revision)) }];
  }
  if (isJob(mode) || wanted === 0) return [];
  const Fix = `See \`docker service ps --no-trunc ${service.spec.Name}\`.`;
  const problems: Problem[] = [];
  if (counts.running + awayOnMoves(state) < wanted && !isUpdating(service)) {
    const Cause = `The service is ${counted(wanted - counts.running, 'task')} short.`;
    const isStarting = explained.some(({ Kind }) => Kind === 'starting');
    problems.push({ Kind: 'short', Severity: 'error', Cause, Fix: isStarting ? 'Wait for its tasks to start.' : Fix });
  }
  // The tasks themselves may have gone from a short history. The ledgers count evictions too.
  if (recentFailures >= CRASHES && !state.tasks.some((each) => hasFailed(each) || each.task.evicted)) {
    const Cause = `${recentFailures} tasks or more have failed in the last five minutes.`;
    problems.push({ Kind: 'crashing', Severity: 'error', Cause, Fix });
  }
  return problems;
}

function ofPorts({ service, nodes }: ServiceState): Problem[] {
  const present = service.endpoint?.ports.length
    ? [...nodes.values()].filter(({ status }) => status.state !== 'down')
    : [];
  return takenPorts(service, present).map(({ port, where }) => ({
    Kind: 'port-taken',
    Severity: 'error',
    Cause: `The published port ${port} is ${where}, and does not reach the service there.`,
    Fix: 'Stop that program, or publish another port. On the node, `ss -lntup` names it.',
  }));
}
