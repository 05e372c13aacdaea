import type { ServiceSpec, TaskTemplate, UpdateConfig } from '../../core/engine/service-spec.ts';
import { isTerminal } from '../../core/engine/task-state.ts';
import { unlessEmpty } from '../deploy/compose/values.ts';
import type { SwarmService } from '../swarm/snapshot.ts';
import { type Draft, ownLabels } from './draft.ts';
import { carryLabel, labelPart, placementOf } from './placement.ts';
import { bytes, cpus, duration } from './values.ts';

interface Scale {
  mode?: string;
  replicas?: number;
  constraint?: string;
}

export function deploySection(service: SwarmService, draft: Draft): object {
  const { Labels, TaskTemplate: template = {}, EndpointSpec, UpdateConfig, RollbackConfig } = service.Spec;
  const { RestartPolicy: restart, Placement } = template;
  const { constraint, ...scale } = mustWait(service, draft) ? held(service.Spec, draft) : scaleOf(service.Spec);
  const { constraints, maxPerNode } = placementOf(service, draft);
  const spreads = (Placement?.Preferences ?? []).flatMap(({ Spread }) => Spread?.SpreadDescriptor ?? []);
  for (const key of spreads) carryLabel(key, draft);
  return {
    ...scale,
    endpoint_mode: EndpointSpec?.Mode === 'dnsrr' ? 'dnsrr' : undefined,
    labels: ownLabels(Labels),
    placement: unlessEmpty({
      constraints: unlessEmpty(constraint ? [...constraints, constraint] : constraints),
      preferences: unlessEmpty(spreads.map((spread) => ({ spread }))),
      max_replicas_per_node: maxPerNode,
    }),
    resources: resources(template),
    restart_policy: restart && {
      condition: restart.Condition || undefined,
      delay: duration(restart.Delay),
      max_attempts: restart.MaxAttempts,
      window: duration(restart.Window),
    },
    update_config: rollout(UpdateConfig),
    rollback_config: rollout(RollbackConfig),
  };
}

function scaleOf({ Mode = {} }: ServiceSpec): Scale {
  if (Mode.Global) return { mode: 'global' };
  if (Mode.GlobalJob) return { mode: 'global-job' };
  const job = Mode.ReplicatedJob;
  if (job) return { mode: 'replicated-job', replicas: job.TotalCompletions ?? job.MaxConcurrent };
  return { replicas: Mode.Replicated?.Replicas };
}

/** To Swarm every service is new, so it would run a job again, and a service that has run to its end. */
function mustWait(service: SwarmService, draft: Draft): boolean {
  const { Mode, TaskTemplate } = service.Spec;
  if (draft.runsJobs) return false;
  if (Mode?.ReplicatedJob || Mode?.GlobalJob) return true;
  const tasks = draft.stack.tasks.filter(({ ServiceID }) => ServiceID === service.ID);
  const states = tasks.map(({ Status }) => Status.State);
  const staysEnded = ['none', 'on-failure'].includes(TaskTemplate?.RestartPolicy?.Condition ?? '');
  return staysEnded && states.includes('complete') && states.every(isTerminal);
}

function held(spec: ServiceSpec, draft: Draft): Scale {
  const [name, { mode, replicas = 1 }] = [spec.Name ?? '', scaleOf(spec)];
  if (!mode?.startsWith('global')) {
    draft.note(name, `it has 0 replicas, so that Swarm does not run it again; to run it, give it ${replicas}`);
    return { mode, replicas: 0 };
  }
  const constraint = `node.labels.run.${labelPart(name)}==true`;
  draft.note(name, `no node meets ${constraint}, so that Swarm does not run it again; to run it, remove that`);
  return { mode, constraint };
}

function resources({ Resources = {} }: TaskTemplate): object | undefined {
  const { Limits: limits, Reservations: reserved } = Resources;
  const generic = (reserved?.GenericResources ?? []).flatMap(({ DiscreteResourceSpec: each }) =>
    each ? { discrete_resource_spec: { kind: each.Kind, value: each.Value } } : [],
  );
  return unlessEmpty({
    limits: limits && {
      cpus: cpus(limits.NanoCPUs),
      memory: bytes(limits.MemoryBytes),
      pids: limits.Pids || undefined,
    },
    reservations: reserved && {
      cpus: cpus(reserved.NanoCPUs),
      memory: bytes(reserved.MemoryBytes),
      generic_resources: unlessEmpty(generic),
    },
  });
}

function rollout(config: UpdateConfig | undefined): object | undefined {
  return (
    config && {
      parallelism: config.Parallelism ?? 0,
      delay: duration(config.Delay || undefined),
      failure_action: config.FailureAction || undefined,
      monitor: duration(config.Monitor || undefined),
      max_failure_ratio: config.MaxFailureRatio || undefined,
      order: config.Order || undefined,
    }
  );
}
