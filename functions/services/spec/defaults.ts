import { storedOptions } from '../../../core/driver/read-options.ts';
import type { ContainerSpec, FileTarget } from '../../../core/engine/container-spec.ts';
import { NANOS_PER_MS } from '../../../core/engine/scalars.ts';
import {
  DEFAULT_STOP_GRACE_NANOS,
  type PortConfig,
  type ServiceSpec,
  type TaskTemplate,
  type UpdateConfig,
} from '../../../core/engine/service-spec.ts';
import { DEFAULT_FILE_MODE } from '../../../core/engine/task-files.ts';
import { DEFAULT_RESTART_DELAY_MS } from '../../../core/protocol/restart-policy.ts';

// A spec is stored as it was sent, and filled in as it is shown. Every value filled in here is the one that is in
// effect anyway, so a client may send it back.

type Privileges = NonNullable<ContainerSpec['Privileges']>;

export function runtimeOf({ Runtime }: TaskTemplate = {}): string {
  return Runtime || 'container';
}

/** With the fields that Swarm sends whether or not they were set. */
export function filledSpec(spec: ServiceSpec): ServiceSpec {
  const { TaskTemplate: template = {}, UpdateConfig, RollbackConfig, EndpointSpec } = spec;
  return {
    ...spec,
    TaskTemplate: { ...filledTemplate(template), Runtime: runtimeOf(template) },
    UpdateConfig: UpdateConfig && filledUpdateConfig(UpdateConfig),
    RollbackConfig: RollbackConfig && filledUpdateConfig(RollbackConfig),
    EndpointSpec: EndpointSpec && { ...EndpointSpec, Ports: EndpointSpec.Ports?.map(filledPort) },
  };
}

/** What `insertDefaults` asks for: also the settings whose absence stands for a default. */
export function withDefaults(spec: ServiceSpec): ServiceSpec {
  const template = spec.TaskTemplate ?? {};
  const monitored = (config: UpdateConfig = DEFAULT_UPDATE_CONFIG): UpdateConfig => ({
    ...config,
    Monitor: config.Monitor || DEFAULT_UPDATE_CONFIG.Monitor,
  });
  return filledSpec({
    ...spec,
    TaskTemplate: {
      ...withContainer(template, (given) => ({ StopGracePeriod: DEFAULT_STOP_GRACE_NANOS, DNSConfig: {}, ...given })),
      Resources: template.Resources ?? {},
      RestartPolicy: { Delay: DEFAULT_RESTART_DELAY_MS * NANOS_PER_MS, ...template.RestartPolicy },
      Placement: template.Placement ?? {},
    },
    UpdateConfig: monitored(spec.UpdateConfig),
    RollbackConfig: monitored(spec.RollbackConfig),
  });
}

export function filledTemplate(template: TaskTemplate): TaskTemplate {
  const { RestartPolicy: restart, ForceUpdate = 0 } = template;
  return {
    ...withContainer(template, filledContainer),
    RestartPolicy: restart && { MaxAttempts: 0, ...restart, Condition: restart.Condition || 'any' },
    ForceUpdate,
  };
}

export function filledPort(port: PortConfig): PortConfig {
  return { ...port, Protocol: port.Protocol || 'tcp', PublishMode: port.PublishMode || 'ingress' };
}

/** Under another runtime a container's spec is empty, and must stay so. */
function withContainer(template: TaskTemplate, change: (container: ContainerSpec) => ContainerSpec): TaskTemplate {
  const { ContainerSpec: container } = template;
  return container && runtimeOf(template) === 'container'
    ? { ...template, ContainerSpec: change(container) }
    : template;
}

function filledUpdateConfig(config: UpdateConfig): UpdateConfig {
  return {
    Parallelism: 0,
    MaxFailureRatio: 0,
    ...config,
    FailureAction: config.FailureAction || DEFAULT_UPDATE_CONFIG.FailureAction,
    Order: config.Order || DEFAULT_UPDATE_CONFIG.Order,
  };
}

function filledContainer(container: ContainerSpec): ContainerSpec {
  const { Isolation, Privileges, Mounts, Secrets, Configs, Ulimits } = container;
  const withFile = <T extends { File?: FileTarget }>(reference: T): T => ({
    ...reference,
    File: reference.File && { UID: '', GID: '', Mode: DEFAULT_FILE_MODE, ...reference.File },
  });
  return {
    ...container,
    Isolation: Isolation || 'default',
    Privileges: Privileges && filledPrivileges(Privileges, container),
    Mounts: Mounts?.map((mount) => ({ ...mount, Type: mount.Type || 'bind' })),
    Secrets: Secrets?.map(withFile),
    Configs: Configs?.map(withFile),
    Ulimits: Ulimits?.map((ulimit) => ({ Name: '', Hard: 0, Soft: 0, ...ulimit })),
  };
}

function filledPrivileges(privileges: Privileges, container: ContainerSpec): Privileges {
  const { CredentialSpec, SELinuxContext, Seccomp, AppArmor, NoNewPrivileges = false } = privileges;
  // That option may choose the profiles instead, and a mode would clash with it.
  const defaultMode = storedOptions(container).security_opt ? undefined : 'default';
  return {
    CredentialSpec: CredentialSpec && { Config: '', File: '', Registry: '', ...CredentialSpec },
    SELinuxContext: SELinuxContext && { Disable: false, User: '', Role: '', Type: '', Level: '', ...SELinuxContext },
    Seccomp: Seccomp && { ...Seccomp, Mode: Seccomp.Mode || defaultMode },
    AppArmor: AppArmor && { Mode: AppArmor.Mode || defaultMode },
    NoNewPrivileges,
  };
}

export const DEFAULT_UPDATE_CONFIG = {
  Parallelism: 1,
  FailureAction: 'pause',
  Monitor: 5e9,
  MaxFailureRatio: 0,
  Order: 'stop-first',
} satisfies UpdateConfig;
