import { sum } from '../../core/util/collections.ts';
import type { ServicesContext } from '../services/context.ts';
import { isGlobal, modeOf } from '../services/mode.ts';
import { isResting, sizeOfRun } from '../services/on-demand.ts';
import { type Group, groups, type RunResult, type Service } from '../services/records.ts';
import { values } from '../store/store.ts';
import { groupOfSlot, handleOf } from '../tasks/ids.ts';

/** How a job's present run stands. `resting` has none, or has had its result recorded. */
export type RunState = 'resting' | 'running' | 'succeeded' | 'failed';

export async function readRunState({ store, fleet }: ServicesContext, job: Service): Promise<RunState> {
  if (isResting(job)) return 'resting';
  const nodeIds = isGlobal(modeOf(job.spec)) ? [...(await fleet.nodes()).keys()] : [];
  return stateOfRun(job, values(await store.list(groups(handleOf(job.id)))), nodeIds);
}

/** A group that has yet to hear of the run still shows the one before. */
function stateOfRun(job: Service, all: Group[], nodeIds: string[]): RunState {
  const heard = all.filter(({ status }) => status?.run === job.run);
  const finished = sum(heard, ({ status }) => status?.finished ?? 0);
  const completed = sum(heard, ({ counts }) => counts.completed);
  const size = sizeOfRun(job);
  if (size) {
    if (finished < (size.TotalCompletions ?? 0)) return 'running';
    return completed < finished ? 'failed' : 'succeeded';
  }
  const idle = heard.filter(({ counts, wakeAt }) => counts.active === 0 && wakeAt === undefined);
  if (!nodeIds.every((id) => idle.some(({ index }) => index === groupOfSlot(id)))) return 'running';
  return completed < finished || completed === 0 ? 'failed' : 'succeeded';
}

/** Records how a scheduled job's run has ended, or that another is about to replace it. Nothing can revive it then. */
export function withRunEnded(job: Service, state: RunState, now: number): Service {
  if (!job.schedule || state === 'resting') return job;
  const result: RunResult = state === 'running' ? 'replaced' : state;
  const last = { run: job.run, startedAt: job.runStartedAt, endedAt: now, result };
  return { ...job, onDemand: { ...job.onDemand, resting: true }, schedule: { ...job.schedule, last } };
}
