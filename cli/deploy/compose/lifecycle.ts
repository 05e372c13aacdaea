import type { RestartPolicy, ServiceSpec, UpdateConfig } from '../../../core/engine/service-spec.ts';
import type { Dependency } from '../../../core/protocol/stacks.ts';
import type { Findings } from './findings.ts';
import type { Rollout, Service } from './project.ts';
import type { ServiceScope } from './scope.ts';

const CONDITIONS = new Map([
  ['no', 'none'],
  ['always', 'any'],
  ['unless-stopped', 'any'],
  ['on-failure', 'on-failure'],
]);

interface Lifecycle extends Pick<ServiceSpec, 'Mode' | 'UpdateConfig' | 'RollbackConfig'> {
  RestartPolicy?: RestartPolicy;
}

/** How many tasks run, for how long, and how they are replaced. */
export function lifecycle(service: Service, scope: ServiceScope): Lifecycle {
  const { findings } = scope;
  const { mode = 'replicated', replicas = service.scale, update_config, rollback_config } = service.deploy ?? {};
  const isGlobal = mode.startsWith('global');
  if (isGlobal && replicas !== undefined) {
    findings.at('deploy', 'mode').refuse(`${mode} runs a task on every node; remove replicas and scale`);
  }
  const policy = restartPolicy(service, findings);
  const becomesJob = !mode.endsWith('-job') && mustComplete(policy, scope);
  if (!becomesJob && !mode.endsWith('-job')) {
    // An update takes any exit for a failure, even a clean one. With one task, a pause would protect nothing.
    // `docker stack deploy` understands the other policies, so their specs must stay as it writes them.
    const mayEnd = service.restart === 'no' && !service.deploy?.restart_policy;
    const isOneOff = mayEnd && !isGlobal && (replicas ?? 1) === 1;
    return {
      Mode: isGlobal ? { Global: {} } : { Replicated: { Replicas: replicas } },
      RestartPolicy: policy,
      UpdateConfig: rollout(update_config ?? (isOneOff ? { failure_action: 'continue' } : undefined)),
      RollbackConfig: rollout(rollback_config),
    };
  }
  for (const key of ['update_config', 'rollback_config'] as const) {
    if (service.deploy?.[key]) findings.at('deploy', key).warn('ignored: a job is run again, not updated');
  }
  return {
    Mode: isGlobal ? { GlobalJob: {} } : { ReplicatedJob: { MaxConcurrent: replicas, TotalCompletions: replicas } },
    RestartPolicy: becomesJob ? { ...policy, Condition: policy?.Condition ?? 'none' } : policy,
  };
}

/** Whether another service waits for this one to complete. */
function mustComplete(policy: RestartPolicy | undefined, { project, key, findings }: ServiceScope): boolean {
  const [waiter] =
    Object.entries(project.services ?? {}).find(
      ([, { depends_on }]) => depends_on?.[key]?.condition === 'service_completed_successfully',
    ) ?? [];
  if (waiter !== undefined && policy && (policy.Condition ?? 'any') === 'any') {
    findings.refuse(
      `${waiter} waits for it to complete, but it is restarted whenever it ends; give it restart: "no", or wait for service_healthy`,
    );
  }
  return waiter !== undefined;
}

function restartPolicy({ restart, deploy }: Service, findings: Findings): RestartPolicy | undefined {
  if (deploy?.restart_policy) {
    const { condition, delay, max_attempts, window } = deploy.restart_policy;
    if (restart) findings.at('restart').warn('ignored: deploy.restart_policy takes its place');
    return { Condition: condition, Delay: delay, MaxAttempts: max_attempts, Window: window };
  }
  if (!restart) return undefined;
  const [, word = '', attempts] = /^([a-z-]+)(?::(\d+))?$/.exec(restart) ?? [];
  const Condition = CONDITIONS.get(word);
  if (Condition) return { Condition, MaxAttempts: Number(attempts) || undefined };
  return findings.at('restart').refuse('use "no", always, unless-stopped, on-failure or on-failure:ATTEMPTS');
}

function rollout(config: Rollout | undefined): UpdateConfig | undefined {
  return (
    config && {
      Parallelism: config.parallelism ?? 1,
      Delay: config.delay,
      FailureAction: config.failure_action,
      Monitor: config.monitor,
      MaxFailureRatio: config.max_failure_ratio ?? 0,
      Order: config.order,
    }
  );
}

export function dependencies({ depends_on = {}, links = [] }: Service, scope: ServiceScope): Dependency[] {
  return Object.entries(depends_on).flatMap(([key, { condition = 'service_started', required = true, restart }]) => {
    const findings = scope.findings.at('depends_on', key);
    const other = scope.project.services?.[key];
    if (!other) {
      if (required) findings.refuse('no such service is deployed; turn its profile on, or set required: false');
      return [];
    }
    if (condition === 'service_healthy' && (other.healthcheck?.disable || other.healthcheck?.test?.[0] === 'NONE')) {
      findings.refuse(`the healthcheck of ${key} is off; turn it on, or wait for service_started`);
    }
    // Compose turns each link into a dependency with `restart`.
    if (restart && !links.some((link) => link.split(':')[0] === key)) {
      findings.at('restart').warn('ignored: a service restarts only when its own spec changes');
    }
    return { Service: `${scope.stack}_${key}`, Condition: condition };
  });
}
