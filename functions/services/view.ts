import type { ServiceReply, ShownSpec, ShownTemplate } from '../../core/engine/replies.ts';
import type { ServiceSpec, TaskTemplate } from '../../core/engine/service-spec.ts';
import type { Filters } from '../http/query.ts';
import { metaOf, timeOf } from '../http/views.ts';
import { isGlobal, isJob, modeOf } from './mode.ts';
import { isResting } from './on-demand.ts';
import type { Counts, Service, UpdateStatus } from './records.ts';
import { filledPort, filledSpec, filledTemplate, runtimeOf } from './spec/defaults.ts';

export function serviceView(service: Service, counts?: Counts): ServiceReply {
  const { spec, previous, endpoint } = service;
  const update = service.onDemand ? nothingToAwait(service) : service.updateStatus;
  const virtualIps = Object.entries(endpoint?.virtualIps ?? {}).map(([NetworkID, Addr]) => ({ NetworkID, Addr }));
  return {
    ...metaOf(service),
    Spec: specView(spec),
    PreviousSpec: previous && specView(previous.spec),
    Endpoint: {
      Spec: filledSpec(spec).EndpointSpec ?? {},
      Ports: endpoint?.ports.length ? endpoint.ports.map(filledPort) : undefined,
      VirtualIPs: virtualIps.length > 0 ? virtualIps : undefined,
    },
    UpdateStatus: update && {
      State: update.state,
      Message: update.message,
      StartedAt: timeOf(update.startedAt),
      CompletedAt: update.completedAt === undefined ? undefined : timeOf(update.completedAt),
    },
    JobStatus: isJob(modeOf(spec))
      ? { JobIteration: { Index: service.run }, LastExecution: timeOf(service.runStartedAt) }
      : undefined,
    ServiceStatus: counts && {
      RunningTasks: counts.running,
      DesiredTasks: isResting(service) ? 0 : desiredTasks(spec, counts),
      CompletedTasks: counts.completed,
    },
  };
}

/** After a write, the docker CLI waits for a job to run, unless it is told that the update has completed. */
function nothingToAwait({ updatedAt }: Service): UpdateStatus {
  return { state: 'completed', message: 'saved without running the job', startedAt: updatedAt, completedAt: updatedAt };
}

export function desiredTasks(spec: ServiceSpec, counts: Counts): number | undefined {
  if (isGlobal(modeOf(spec))) return counts.active;
  return spec.Mode?.Replicated?.Replicas ?? spec.Mode?.ReplicatedJob?.MaxConcurrent;
}

function specView(spec: ServiceSpec): ShownSpec {
  const filled = filledSpec(spec);
  return { ...filled, TaskTemplate: withNulls(filled.TaskTemplate ?? {}) };
}

/** A template as a task shows it. */
export function templateView(template: TaskTemplate): ShownTemplate {
  return withNulls(filledTemplate(template));
}

/** Swarm spells out that these two are not set. */
function withNulls(template: TaskTemplate): ShownTemplate {
  const { ContainerSpec: container } = template;
  if (!container?.Privileges) return template;
  const { CredentialSpec = null, SELinuxContext = null } = container.Privileges;
  const Privileges = { ...container.Privileges, CredentialSpec, SELinuxContext };
  return { ...template, ContainerSpec: { ...container, Privileges } };
}

/** Plugins and attachments are listed only for a caller that asks for them. */
export function matchesRuntime(
  filters: Pick<Filters<'runtime'>, 'has' | 'equals'>,
  template: TaskTemplate = {},
): boolean {
  const runtime = runtimeOf(template);
  return filters.has('runtime') ? filters.equals('runtime', runtime) : runtime !== 'plugin' && runtime !== 'attachment';
}
