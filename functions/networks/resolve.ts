import { faultOfOptions, IFNAME_OPTION } from '../../core/engine/endpoint-options.ts';
import type { ServiceSpec, TaskTemplate } from '../../core/engine/service-spec.ts';
import { HOST_NETWORK_ID, type TaskNetwork } from '../../core/protocol/networks.ts';
import { firstRepeat } from '../http/checks.ts';
import { ApiError, failedPrecondition, invalid, untyped } from '../http/errors.ts';
import { Conflict } from '../store/store.ts';
import type { NetworksContext } from './context.ts';
import { findNetwork, type ShownNetwork } from './find.ts';
import { isIngress, portsOf } from './ports.ts';
import { type NetworkedService, networks } from './records.ts';
import { addNetwork, PREDEFINED_INGRESS, readRegistry } from './registry.ts';

/** Each network that a service joins or leaves takes three of the hundred writes of its commit. */
const MAX_NETWORKS = 10;
const MAX_ALIASES = 64;
const MAX_ALIAS_BYTES = 253;

export type Attachable = Pick<ShownNetwork, 'id' | 'name' | 'encrypted' | 'ingress'>;
type Resolved = Pick<NetworkedService, 'spec' | 'networks'>;
type Attachments = NonNullable<TaskTemplate['Networks']>;

function checkAttachments(wanted: Attachments): void {
  if (wanted.length > MAX_NETWORKS) throw invalid(`a service may be on up to ${MAX_NETWORKS} networks`);
  const repeated = firstRepeat(wanted.flatMap(({ DriverOpts }) => DriverOpts?.[IFNAME_OPTION] || []));
  if (repeated) throw invalid(`two networks ask for the interface name ${repeated}; give each its own`);
  for (const { Target, Aliases = [], DriverOpts = {} } of wanted) {
    if (!Target) throw invalid("each of a service's networks needs a Target: the network's name or ID");
    const fault = faultOfOptions(DriverOpts);
    if (fault !== undefined) throw invalid(fault);
    if (Aliases.length > MAX_ALIASES) throw invalid(`a service may have up to ${MAX_ALIASES} aliases on a network`);
    if (Aliases.some((alias) => Buffer.byteLength(alias) > MAX_ALIAS_BYTES)) {
      throw invalid(`an alias may take up ${MAX_ALIAS_BYTES} bytes, as any DNS name`);
    }
  }
}

export function checkTogether(found: Attachable[], spec: ServiceSpec): void {
  const repeated = firstRepeat(found.map(({ name }) => name));
  if (repeated) throw invalid(`network ${repeated} is named twice`);
  const ingress = found.find((network) => network.ingress);
  if (ingress) throw invalid(`Service cannot be explicitly attached to the ingress network "${ingress.name}"`);
  if (!found.some(({ id }) => id === HOST_NETWORK_ID)) return;
  if (found.length > 1) throw invalid('a service on the host network can be on no other');
  if (publishes(spec))
    throw invalid("a service on the host network listens on the node's own ports; publish no ingress port");
}

/** A 404 would say that the service is missing. */
async function findTarget(context: NetworksContext, target: string): Promise<ShownNetwork> {
  try {
    return await findNetwork(context, target);
  } catch (error) {
    throw error instanceof ApiError && error.status === 404 ? untyped(error.message) : error;
  }
}

export const noIngress = (): ApiError =>
  failedPrecondition(
    'service needs ingress network, but no ingress network is present; make one with `docker network create --ingress`',
  );

async function ingressNetwork(context: NetworksContext): Promise<ShownNetwork> {
  const { ingress } = await readRegistry(context.store);
  if (ingress === undefined) return addNetwork(context, PREDEFINED_INGRESS);
  if (ingress === null) throw noIngress();
  const stored = await context.store.get(networks.at(ingress));
  if (!stored) throw new Conflict();
  return stored.value;
}

/** Whether the ingress network among these has been removed since they were resolved. */
export async function hasFormerIngress({ store }: NetworksContext, overlays: TaskNetwork[] = []): Promise<boolean> {
  const joined = overlays.find(({ ingress }) => ingress);
  return joined !== undefined && joined.id !== (await readRegistry(store)).ingress;
}

export const publishes = (spec: ServiceSpec): boolean => portsOf(spec).some(isIngress);

const wantedBy = ({ TaskTemplate, Networks: outdated = [] }: ServiceSpec): Attachments =>
  TaskTemplate?.Networks?.length ? TaskTemplate.Networks : outdated;

/** The networks that the spec asks for. Throws if it asks wrongly. */
export function attachmentsOf(spec: ServiceSpec): Attachments {
  checkAttachments(wantedBy(spec));
  return wantedBy(spec);
}

/** The spec with its networks in the task template and named by ID, and the overlays that its tasks join. */
export function attachedTo(given: ServiceSpec, found: Attachable[], ingressNetwork: Attachable | undefined): Resolved {
  const { Networks: _, ...spec } = given;
  const overlays = [...found, ...(ingressNetwork ? [ingressNetwork] : [])]
    .filter(({ id }) => id !== HOST_NETWORK_ID)
    .map(({ id, encrypted, ingress }): TaskNetwork => ({ id, encrypted, ingress }));
  const Networks = wantedBy(given).map((attachment, at) => ({ ...attachment, Target: found[at]?.id }));
  return {
    spec: Networks.length > 0 ? { ...spec, TaskTemplate: { ...spec.TaskTemplate, Networks } } : spec,
    networks: overlays.length > 0 ? overlays : undefined,
  };
}

export async function resolveNetworks(context: NetworksContext, spec: ServiceSpec): Promise<Resolved> {
  const found = await Promise.all(attachmentsOf(spec).map(({ Target = '' }) => findTarget(context, Target)));
  checkTogether(found, spec);
  return attachedTo(spec, found, publishes(spec) ? await ingressNetwork(context) : undefined);
}
