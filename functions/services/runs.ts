import { withCountKept } from './autoscaled.ts';
import { isJob, modeOf } from './mode.ts';
import { rescheduled } from './on-demand.ts';
import type { ResolvedSpec, Service, UpdateStatus } from './records.ts';

/** Who changes a service. Only a user's change sets the previous spec or resumes a paused update. */
export type Caller = 'user' | 'controller';

export const isPaused = ({ updateStatus }: Service): boolean => updateStatus?.state.endsWith('paused') ?? false;

export const isUpdating = ({ updateStatus }: Service): boolean =>
  updateStatus?.state === 'updating' || updateStatus?.state === 'rollback_started';

/** These fields and no others, with the absent ones written out so that they replace what was there. */
const resolvedSpecOf = ({ spec, revision, login, networks }: ResolvedSpec): ResolvedSpec => ({
  spec,
  revision,
  login,
  networks,
});

/** A controller's change leaves a user's update in sequence. */
export function changedBy(caller: Caller, service: Service): Service {
  return { ...service, sameSince: caller === 'user' ? undefined : (service.sameSince ?? service.version) };
}

/** The service on its way to a spec. Whatever update was under way is forgotten. */
export function startRun(service: Service, resolved: ResolvedSpec, caller: Caller, now: number): Service {
  return {
    ...changedBy(caller, service),
    ...resolvedSpecOf(resolved),
    previous: caller === 'user' ? resolvedSpecOf(service) : service.previous,
    run: service.run + 1,
    runStartedAt: now,
    onDemand: service.schedule && { size: resolved.spec.Mode?.ReplicatedJob },
    updateStatus: caller !== 'user' && isPaused(service) ? service.updateStatus : undefined,
  };
}

/** A user's change to a scheduled job. The run under way goes on, and none is started. */
export function editWithoutRun(job: Service, resolved: ResolvedSpec, now: number): Service {
  return rescheduled(
    job,
    { ...changedBy('user', job), ...resolvedSpecOf(resolved), previous: resolvedSpecOf(job) },
    now,
  );
}

/** A user's rollback swaps the two specs, so two cancel out. A controller's leaves no way back to the one that failed. */
export function startRollback(
  service: Service,
  previous: ResolvedSpec,
  caller: Caller,
  status: Pick<UpdateStatus, 'message' | 'startedAt'>,
  now: number,
): Service {
  const resolved = { ...previous, spec: withCountKept(previous.spec, service.spec) };
  return {
    ...startRun({ ...service, previous: undefined }, resolved, caller, now),
    // Whoever read the spec that failed must not write it back unawares.
    sameSince: undefined,
    // A job is run again rather than rolled, so it has no status to follow.
    updateStatus: isJob(modeOf(service.spec)) ? undefined : { state: 'rollback_started', ...status },
  };
}
