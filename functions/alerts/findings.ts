import type { AlertKind } from '../../core/protocol/alerts.ts';
import type { Diagnosis, Problem } from '../../core/protocol/diagnosis.ts';
import type { HostUsage } from '../../core/protocol/usage.ts';
import { diagnoseNode } from '../diagnosis/node.ts';
import { CRASHES, diagnoseService, isShort } from '../diagnosis/service.ts';
import type { ServiceState } from '../diagnosis/state.ts';
import { hasFailed, problemOfTask } from '../diagnosis/task.ts';
import type { Host } from '../scheduler/demand.ts';
import { isJob, modeOf } from '../services/mode.ts';
import type { Explanation, Subject } from './records.ts';

// Which of the diagnosis's problems are worth an alert.

/** A failed run counts for this long after the next has begun, so that two sweeps can see it. */
const FAILED_RUN_MS = 2 * 60_000;
const LONGEST_NAME = 100;
const LONGEST_SENTENCE = 300;

export interface Finding extends Subject {
  /** Without one, it is too early to say that all is well: an alert goes on, but none starts. */
  explanation?: Explanation;
  /** It has happened, and is announced even if it is over by then. */
  isFinal?: boolean;
}

function clipped(text: string, length: number): string {
  const characters = [...text.replace(/\p{Cc}+/gu, ' ')];
  return characters.slice(0, length).join('') + (characters.length > length ? '…' : '');
}

function finding(kind: AlertKind, { ID, Name }: Diagnosis, problem?: Problem): Finding {
  const explanation = problem && {
    cause: clipped(problem.Cause, LONGEST_SENTENCE),
    fix: clipped(problem.Fix, LONGEST_SENTENCE),
  };
  return { kind, id: ID, name: clipped(Name, LONGEST_NAME), explanation };
}

const isError = ({ Severity }: Problem): boolean => Severity === 'error';

export function findingsOfNode(host: Host, usage: HostUsage | undefined, now: number): Finding[] {
  const diagnosis = diagnoseNode(host, now, usage);
  const found = diagnosis.Problems.flatMap((problem) =>
    problem.Kind === 'node-down' || problem.Kind === 'disk-low'
      ? [finding(problem.Kind, diagnosis, isError(problem) ? problem : undefined)]
      : [],
  );
  return usage?.diskFreeBytes === undefined ? [...found, finding('disk-low', diagnosis)] : found;
}

export function findingsOfService(state: ServiceState): Finding[] {
  const diagnosis = diagnoseService(state);
  return isJob(modeOf(state.service.spec))
    ? ofJob(state, diagnosis)
    : [...ofUpdate(state, diagnosis), ...ofReplicas(state, diagnosis)];
}

function ofUpdate({ service }: ServiceState, diagnosis: Diagnosis): Finding[] {
  const { Problems } = diagnosis;
  const update = Problems.find(({ Kind }) => ['update-paused', 'rolled-back', 'updating'].includes(Kind));
  if (!update) return [];
  const culprit = Problems.find(({ Kind, Task }) => Task && Kind !== 'starting');
  const explained = { ...update, Cause: culprit ? `${update.Cause} ${culprit.Cause}` : update.Cause };
  if (update.Kind === 'update-paused') return [finding('update-paused', diagnosis, explained)];
  // A rollback that a user asked for keeps a previous spec, and is no news.
  if (update.Kind === 'rolled-back' && !service.previous) {
    return [{ ...finding('update-rolled-back', diagnosis, explained), isFinal: true }];
  }
  return update.Kind === 'updating' ? [finding('update-rolled-back', diagnosis)] : [];
}

function ofReplicas(state: ServiceState, diagnosis: Diagnosis): Finding[] {
  const problem = diagnosis.Problems.find((each) => isError(each) && each.Kind !== 'update-paused');
  const isFailing = isShort(state) || (problem !== undefined && state.recentFailures >= CRASHES);
  return isFailing ? [finding('service-failing', diagnosis, problem)] : [];
}

function ofJob(state: ServiceState, diagnosis: Diagnosis): Finding[] {
  const { service, tasks, now } = state;
  const errors = diagnosis.Problems.filter(isError);
  const lost = tasks.find((facts) => {
    const { exhausted, iteration, endedAt = 0 } = facts.task;
    return exhausted && hasFailed(facts) && (iteration === service.run || now - endedAt < FAILED_RUN_MS);
  });
  if (lost) return [{ ...finding('job-failed', diagnosis, problemOfTask(lost, state)), isFinal: true }];
  // Only a run that completes shows that the job is well again.
  return isShort(state) ? [finding('job-failed', diagnosis, errors[0])] : [];
}
