import type { ContainerSpec } from '../../core/engine/container-spec.ts';
import type { GenericResource } from '../../core/engine/scalars.ts';
import { DEFAULT_STOP_GRACE_NANOS, type TaskTemplate } from '../../core/engine/service-spec.ts';
import { DEFAULT_CONFIG, type NodeConfig } from '../config/schema.ts';
import type { Contribution } from '../contracts/dependency.ts';
import { containerSpecOf, optionsOf, type Task, TaskFailure } from '../contracts/task.ts';
import { swarmLabels } from '../engine/labels.ts';
import { addressOptions, hostOptions } from './driver-options.ts';
import { requireSupport } from './engine-support.ts';
import { allMounts } from './mounts.ts';
import { containerSysctls, networkHostConfig, networkingConfig, requireEndpointSupport } from './networks.ts';
import { portBindings } from './ports.ts';
import { securityOptions } from './security-options.ts';

type Fields = Record<string, unknown>;

/** The body of `POST /containers/create`, for an engine at this API version. Throws when the task cannot run there. */
export function createOptions(
  task: Task,
  api: number,
  contributions: Contribution[],
  { volumes }: NodeConfig = DEFAULT_CONFIG,
): Fields & { HostConfig: Fields } {
  const spec = containerSpecOf(task);
  const options = optionsOf(task);
  requireSupport(spec, api);
  requireEndpointSupport(task, api);
  const { Resources, LogDriver } = task.spec.template;
  const PortBindings = portBindings(task.spec.ports);
  const driverFields = hostOptions(options, task.spec.template, securityOptions(spec.Privileges));
  const hostConfig = {
    ...limits(Resources),
    ...allMounts(spec, options, contributions, volumes.selinuxlabel),
    PortBindings,
    LogConfig: LogDriver && { Type: LogDriver.Name ?? '', Config: LogDriver.Options },
    ExtraHosts: spec.Hosts?.flatMap(extraHosts),
    DnsSearch: spec.DNSConfig?.Search,
    DnsOptions: spec.DNSConfig?.Options,
    GroupAdd: spec.Groups,
    Init: spec.Init,
    ReadonlyRootfs: spec.ReadOnly,
    Isolation: spec.Isolation,
    Sysctls: containerSysctls(task, api),
    CapAdd: spec.CapabilityAdd,
    CapDrop: spec.CapabilityDrop,
    Ulimits: spec.Ulimits,
    OomScoreAdj: spec.OomScoreAdj,
    ...driverFields,
    Devices: [driverFields.Devices ?? [], ...contributions.map(({ devices = [] }) => devices)].flat(),
    ...networkHostConfig(task),
  };
  return {
    Image: spec.Image,
    // To the engine an empty list means "none", where to Swarm it means "the image's".
    Entrypoint: spec.Command?.length ? spec.Command : undefined,
    Cmd: spec.Args?.length ? spec.Args : undefined,
    Env: [...(spec.Env ?? []), ...resourceEnv(task.genericResources), ...contributions.flatMap(({ env = [] }) => env)],
    Labels: Object.assign({}, spec.Labels, ...contributions.map(({ labels }) => labels), swarmLabels(task)),
    Hostname: spec.Hostname,
    WorkingDir: spec.Dir,
    User: spec.User,
    Tty: spec.TTY,
    OpenStdin: spec.OpenStdin,
    Healthcheck: spec.Healthcheck,
    StopSignal: spec.StopSignal,
    // Kept with the container, so that it is also stopped properly as a stray, or when the engine shuts down.
    StopTimeout: stopGraceSeconds(spec),
    ExposedPorts: Object.fromEntries(Object.keys(PortBindings).map((port) => [port, {}])),
    ...(networkingConfig(task, api) ?? addressOptions(options, api)),
    HostConfig: Object.assign(hostConfig, ...contributions.map((contribution) => contribution.hostConfig)),
  };
}

function stopGraceSeconds({ StopGracePeriod = DEFAULT_STOP_GRACE_NANOS }: ContainerSpec): number {
  return Math.max(0, Math.ceil(StopGracePeriod / 1e9));
}

function limits({ Limits = {}, SwapBytes, MemorySwappiness }: TaskTemplate['Resources'] = {}): Fields {
  const { MemoryBytes, NanoCPUs, Pids = 0 } = Limits;
  // The engine's figure is memory and swap together. For both, -1 means no limit.
  const memoryAndSwap = (memory: number, swap: number): number => (swap < 0 ? -1 : memory + swap);
  return {
    Memory: MemoryBytes,
    NanoCpus: NanoCPUs,
    PidsLimit: Pids > 0 ? Pids : undefined,
    MemorySwap: MemoryBytes && SwapBytes !== undefined ? memoryAndSwap(MemoryBytes, SwapBytes) : undefined,
    MemorySwappiness: MemorySwappiness === -1 ? undefined : MemorySwappiness,
  };
}

/** Swarm has a line of /etc/hosts, "IP name alias…", and the engine a "name:IP" for each name. */
function extraHosts(line: string): string[] {
  const [address, ...names] = line.trim().split(/\s+/);
  if (names.length === 0) throw new TaskFailure(`invalid host entry, must be "IP name": ${line}`);
  return names.map((name) => `${name}:${address}`);
}

function resourceEnv(granted: GenericResource[]): string[] {
  const valuesByKind = new Map<string, (string | number)[]>();
  for (const { NamedResourceSpec, DiscreteResourceSpec } of granted) {
    const { Kind, Value } = NamedResourceSpec ?? DiscreteResourceSpec ?? {};
    if (Kind === undefined || Value === undefined) continue;
    valuesByKind.set(Kind.toUpperCase(), [...(valuesByKind.get(Kind.toUpperCase()) ?? []), Value]);
  }
  return [...valuesByKind].map(([kind, values]) => `DOCKER_RESOURCE_${kind}=${values.join(',')}`);
}
