import { ConstraintError, canEverMatch, labelReader, parseConstraint } from '../../../core/engine/constraints.ts';
import type { GenericResource } from '../../../core/engine/scalars.ts';
import type { Placement, ServiceSpec, TaskTemplate, UpdateConfig } from '../../../core/engine/service-spec.ts';
import { MAX_WINDOW_ATTEMPTS } from '../../../core/protocol/restart-policy.ts';
import { sameJson } from '../../../core/util/collections.ts';
import { isZero } from '../../http/body.ts';
import { checkName, firstRepeat, notNegative, oneOf } from '../../http/checks.ts';
import { badRequest, invalid, unimplemented, untyped } from '../../http/errors.ts';
import { checkLabels } from '../../http/labels.ts';
import { checkClusterMounts } from '../../volumes/check.ts';
import { isGlobal, isJob, modeOf } from '../mode.ts';
import { checkPolicy } from '../policy/policy.ts';
import { checkContainer } from './check-container.ts';
import { checkPlugin } from './check-plugin.ts';
import { checkTemplates } from './check-templates.ts';
import { DEFAULT_UPDATE_CONFIG, withDefaults } from './defaults.ts';
import { checkDriverOptions } from './driver-options.ts';

const MAX_REPLICAS = 200_000;
/** A service's record holds two specs, and an item holds 400 KB. */
const MAX_SPEC_BYTES = 128 * 1024;
/** Each task holds its ports in its claims and its status, and a commit of 4 MB may hold 25 live tasks. */
const MAX_PORTS = 1000;

/** Fills in what clients count on finding in a spec that they read back. The rest stays as it was sent. */
export function completeSpec(spec: ServiceSpec, name: string): ServiceSpec {
  const isPluginWithNoMode = spec.TaskTemplate?.Runtime === 'plugin' && Object.keys(spec.Mode ?? {}).length === 0;
  const Mode = isPluginWithNoMode ? { Global: {} } : (spec.Mode ?? {});
  const job = Mode.ReplicatedJob;
  const concurrent = job?.MaxConcurrent ?? 1;
  const filled = job
    ? { ReplicatedJob: { MaxConcurrent: concurrent, TotalCompletions: job.TotalCompletions ?? concurrent } }
    : modeOf({ Mode }) === 'replicated' && { Replicated: { Replicas: Mode.Replicated?.Replicas ?? 1 } };
  const EndpointSpec = spec.EndpointSpec && { ...spec.EndpointSpec, Mode: spec.EndpointSpec.Mode || 'vip' };
  // A job has none, but `insertDefaults` shows it with this one.
  const UpdateConfig =
    isJob(modeOf({ Mode })) && sameJson(spec.UpdateConfig, DEFAULT_UPDATE_CONFIG) ? undefined : spec.UpdateConfig;
  return {
    ...spec,
    EndpointSpec,
    UpdateConfig,
    Name: spec.Name || name,
    Labels: spec.Labels ?? {},
    Mode: { ...Mode, ...filled },
  };
}

/** Throws on what Swarm would refuse or Starling cannot do. Returns warnings of what will have no effect. */
export function checkSpec(spec: ServiceSpec, current?: ServiceSpec): string[] {
  checkSize(spec, current);
  checkName(spec.Name ?? '');
  checkLabels(spec.Labels);
  checkPolicy(spec);
  checkMode(spec);
  checkUpdateConfig('UpdateConfig', spec.UpdateConfig);
  checkUpdateConfig('RollbackConfig', spec.RollbackConfig);
  checkEndpoint(spec);
  checkDriverOptions(spec);

  const template = spec.TaskTemplate ?? {};
  checkClusterMounts(template.ContainerSpec?.Mounts ?? []);
  checkResources(template);
  checkRestartPolicy(template);
  checkTemplates(template.ContainerSpec ?? {}, spec.Name ?? '');
  return [...checkRuntime(spec), ...checkPlacement(template.Placement ?? {}, isGlobal(modeOf(spec)))];
}

/** What a reply has filled in may take a spec past the limit, and is let back in. */
function checkSize(spec: ServiceSpec, current: ServiceSpec | undefined): void {
  const sizeOf = (each: ServiceSpec): number => Buffer.byteLength(JSON.stringify(each));
  if (sizeOf(spec) <= MAX_SPEC_BYTES || (current && sizeOf(spec) <= sizeOf(withDefaults(current)))) return;
  throw invalid(`a service's spec may take up ${MAX_SPEC_BYTES} bytes; keep large values in a config`);
}

function checkMode(spec: ServiceSpec): void {
  const { Mode = {} } = spec;
  if (Object.keys(Mode).length > 1) throw badRequest('must specify only one service mode');
  if ((Mode.Replicated?.Replicas ?? Mode.ReplicatedJob?.TotalCompletions ?? 0) > MAX_REPLICAS) {
    throw invalid(`a service may have up to ${MAX_REPLICAS} replicas or completions`);
  }
  if (isJob(modeOf(spec)) && spec.UpdateConfig) throw invalid('Jobs may not have an update config');
}

function checkUpdateConfig(field: string, config: UpdateConfig = {}): void {
  notNegative(`${field}: Delay`, config.Delay);
  notNegative(`${field}: Monitor`, config.Monitor);
  const ratio = config.MaxFailureRatio ?? 0;
  if (ratio < 0 || ratio > 1) throw invalid(`${field}: MaxFailureRatio must be between 0 and 1`);
  oneOf(`${field} failure action`, config.FailureAction, ['pause', 'continue', 'rollback']);
  oneOf(`${field} order`, config.Order, ['stop-first', 'start-first']);
}

function checkEndpoint({ EndpointSpec: { Mode, Ports = [] } = {} }: ServiceSpec): void {
  if (Ports.length > MAX_PORTS) throw invalid(`a service may publish up to ${MAX_PORTS} ports`);
  oneOf('endpoint mode', Mode, ['vip', 'dnsrr']);
  for (const { Protocol, PublishMode, TargetPort } of Ports) {
    oneOf('protocol', Protocol, ['tcp', 'udp', 'sctp']);
    oneOf('publish mode', PublishMode, ['ingress', 'host']);
    if (PublishMode === 'host') continue;
    if (!TargetPort) throw invalid('EndpointSpec: an ingress port needs a target port');
    if (Mode === 'dnsrr') throw invalid("EndpointSpec: port published with ingress mode can't be used with dnsrr mode");
    if (Protocol === 'sctp') throw unimplemented('ingress ports are tcp or udp; publish an sctp port with mode=host');
  }
  const published = Ports.filter((port) => port.PublishedPort);
  const repeated = firstRepeat(published.map((port) => `${port.PublishedPort}/${port.Protocol || 'tcp'}`));
  if (repeated) throw invalid(`EndpointSpec: duplicate published ports provided: ${repeated}`);
}

function checkResources({ Resources: { Limits, Reservations, SwapBytes, MemorySwappiness } = {} }: TaskTemplate): void {
  for (const { NanoCPUs, MemoryBytes } of [Limits ?? {}, Reservations ?? {}]) {
    if (NanoCPUs && NanoCPUs < 1e6) throw invalid(`invalid cpu value ${NanoCPUs / 1e9}: Must be at least 0.001`);
    if (MemoryBytes && MemoryBytes < 4 * 2 ** 20)
      throw invalid(`invalid memory value ${MemoryBytes}: Must be at least 4MiB`);
  }
  for (const resource of Reservations?.GenericResources ?? []) checkGenericResource(resource);
  if (SwapBytes !== undefined && !Limits?.MemoryBytes)
    throw invalid('memory swap provided, but no memory-limit was set');
  if ((SwapBytes ?? 0) < -1) throw invalid('SwapBytes must be -1, for no limit, or more');
  if (MemorySwappiness !== undefined && (MemorySwappiness < -1 || MemorySwappiness > 100)) {
    throw invalid('MemorySwappiness must be between 0 and 100');
  }
}

function checkGenericResource({ NamedResourceSpec: named, DiscreteResourceSpec: counted }: GenericResource): void {
  const isWellFormed = isZero(named) ? counted?.Kind : named?.Kind && named.Value && isZero(counted);
  if (!isWellFormed) {
    throw invalid('a generic resource needs a Kind and a Value, in either DiscreteResourceSpec or NamedResourceSpec');
  }
  notNegative(`generic resource ${counted?.Kind}`, counted?.Value);
}

function checkRestartPolicy({ RestartPolicy: { Condition, Delay, Window, MaxAttempts = 0 } = {} }: TaskTemplate): void {
  oneOf('restart condition', Condition, ['none', 'on-failure', 'any']);
  notNegative('TaskSpec: restart-delay', Delay);
  notNegative('TaskSpec: restart-window', Window);
  if (Window && MaxAttempts > MAX_WINDOW_ATTEMPTS) {
    throw invalid(`a restart policy with a window may allow up to ${MAX_WINDOW_ATTEMPTS} attempts`);
  }
}

function checkRuntime(spec: ServiceSpec): string[] {
  const { Runtime, ContainerSpec, PluginSpec, NetworkAttachmentSpec } = spec.TaskTemplate ?? {};
  if (Runtime === 'plugin') return checkPlugin(spec);
  if (Runtime && Runtime !== 'container')
    return [`no node has the runtime "${Runtime}", so its tasks will be rejected`];
  if (!isZero([PluginSpec, NetworkAttachmentSpec])) throw badRequest('mismatched Runtime and *Spec fields');
  return checkContainer(ContainerSpec);
}

function checkPlacement({ Constraints = [], Preferences = [], MaxReplicas }: Placement, global: boolean): string[] {
  const hopeless = Constraints.filter((expression) => {
    try {
      return !canEverMatch(parseConstraint(expression));
    } catch (error) {
      throw error instanceof ConstraintError ? untyped(error.message) : error;
    }
  });
  const ignored = Preferences.map(({ Spread }) => Spread?.SpreadDescriptor ?? '').filter((key) => !labelReader(key));
  return [
    ...hopeless.map(
      (expression) => `constraint '${expression}' has an unknown key or a bad address, and matches no node`,
    ),
    ...ignored.map((key) => `cannot spread over '${key}': only node.labels.* and engine.labels.* have an effect`),
    ...(global && (Preferences.length > 0 || MaxReplicas)
      ? ['a global service runs on every node, so spread preferences and MaxReplicas have no effect']
      : []),
  ];
}
