import { mappedPorts } from '../../core/driver/read-options.ts';
import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import { hasReadOnlySocket } from '../../core/protocol/socket.ts';
import { isContainer } from '../../core/util/collections.ts';
import { digest } from '../../core/util/ids.ts';
import type { Revision } from '../tasks/records.ts';
import type { ResolvedSpec } from './records.ts';

/** Go's pointer fields, for which zero and absent mean different things. */
const MEANINGFUL_ZEROS = new Set(['Delay', 'StopGracePeriod', 'Init', 'SwapBytes', 'MemorySwappiness']);
/** Maps of users' text, in which an empty value is still a value. */
export const TEXT_MAPS = new Set(['Labels', 'Sysctls', 'Options', 'DriverOpts']);
/** Lists whose order means nothing. The CLI sorts some of them in every update, even of a label. */
export const SETS = new Set(['Mounts', 'Secrets', 'Configs', 'Ulimits', 'Groups', 'CapabilityAdd', 'CapabilityDrop']);
/** Values that clients add when they read a spec and send it back. */
const IMPLIED = new Map<string, unknown>([
  ['Runtime', 'container'],
  ['Isolation', 'default'],
  ['Mode', 'vip'],
  ['Protocol', 'tcp'],
  ['PublishMode', 'ingress'],
  ['Condition', 'any'],
]);

/** Whether the field would mean the same without this value. */
export const isImplied = (field: string, value: unknown): boolean =>
  !MEANINGFUL_ZEROS.has(field) && (!value || value === IMPLIED.get(field));

/** One spelling for each meaning, so that a spec that went through a client's types hashes as it did before. */
export function canonical(value: unknown, field = ''): unknown {
  if (Array.isArray(value)) {
    if (value.length === 0) return undefined;
    const entries = value.map((entry) => (isContainer(entry) ? canonical(entry) : entry));
    return SETS.has(field) ? entries.map((entry) => JSON.stringify(entry)).sort() : entries;
  }
  if (!isContainer(value)) return isImplied(field, value) ? undefined : value;
  const entries = Object.keys(value)
    .sort()
    .map((key) => [key, TEXT_MAPS.has(field) ? value[key] : canonical(value[key], key)])
    .filter(([, entry]) => entry !== undefined);
  return entries.length === 0 ? undefined : entries;
}

function hash(value: object): string {
  return digest(JSON.stringify(canonical(value) ?? null)).slice(-12);
}

/** Revisions are named by their content, so a rollback or a repeated deploy arrives at the one it had before. */
export function revisionOf(
  serviceId: string,
  resolved: Omit<ResolvedSpec, 'revision'>,
  inherited: Inheritance,
): Revision {
  const { spec, login, networks } = resolved;
  const ownShape = shapeOf(resolved);
  const { shape = ownShape, logDriver } = inherited;
  const template = { ...spec.TaskTemplate, ...(logDriver && { LogDriver: logDriver }) };
  const placement = hash({ Placement: template.Placement });
  const keptShape = shape === ownShape ? undefined : shape;
  return {
    revision: hash({ serviceId, shape: ownShape, keptShape, logDriver, placement, Labels: spec.Labels, login }),
    serviceId,
    serviceName: spec.Name ?? '',
    serviceLabels: spec.Labels ?? {},
    template,
    ports: mappedPorts(spec.EndpointSpec?.Ports ?? [], template.ContainerSpec),
    networks,
    login,
    shape,
    placement,
  };
}

/** A hash of all that a task must be replaced to change. Stored revisions hold these, so it must stay as it is. */
export function shapeOf({ spec, networks }: Pick<ResolvedSpec, 'spec' | 'networks'>): string {
  const { Placement: _, ...template } = spec.TaskTemplate ?? {};
  return hash({ template, endpoint: spec.EndpointSpec, networks, readOnlySocket: hasReadOnlySocket(spec.Labels) });
}

/** What a revision takes from elsewhere than its spec. */
interface Inheritance {
  /** The shape of an earlier revision that means the same, so that its tasks stay. */
  shape?: string;
  /** The cluster's default. It is no part of the shape, so only new tasks get it. */
  logDriver?: TaskTemplate['LogDriver'];
}
