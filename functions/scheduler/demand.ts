import { knownPermissionsFor, type Permission } from '../../core/driver/policy.ts';
import { everyMount, storedOptions } from '../../core/driver/read-options.ts';
import { compileConstraints, labelReader, type NodeFacts } from '../../core/engine/constraints.ts';
import type { Platform } from '../../core/engine/scalars.ts';
import { hasLocalIngress } from '../../core/protocol/ingress.ts';
import { pushedName } from '../../core/protocol/tunnel/push.ts';
import { capacityOf, countedKey, fits, namedKey, namedPrefix, portKey } from '../nodes/claims.ts';
import type { PushedImages } from '../nodes/pushes.ts';
import type { Claims, Ledger, Node } from '../nodes/records.ts';
import { handleOf } from '../tasks/ids.ts';
import type { Revision } from '../tasks/records.ts';
import { type ClusterMount, clusterMountsOf } from '../volumes/choose.ts';
import type { Volume } from '../volumes/records.ts';

export interface Host {
  node: Node;
  ledger: Ledger;
  /** Those that the task could be given, if it mounts any. */
  volumes: Volume[];
  /** The whole cluster's. */
  pushed: PushedImages;
}

/** What the tasks of a revision ask of a node, worked out once. */
export interface Demand {
  revision: Revision;
  handle: string;
  /** The same on every node: CPU, memory, and generic resources that are asked for by name. */
  resources: Claims;
  /** Asked for by count, so the node chooses which. */
  generic: { kind: string; count: number }[];
  ports: Claims;
  /** A node answers the service's ingress ports only while it has one of the tasks. */
  hasLocalPorts: boolean;
  mounts: ClusterMount[];
  plugins: { type: string; name: string }[];
  meetsConstraints: (node: NodeFacts) => boolean;
  platforms: Platform[];
  /** The name under which a push would give the tasks their image. */
  imageName: string | undefined;
  permissions: Permission[];
  maxReplicas: number;
  spreadBy: ((node: NodeFacts) => string)[];
}

const demands = new WeakMap<Revision, Demand>();

export function demandOf(revision: Revision): Demand {
  const demand = demands.get(revision) ?? describe(revision);
  demands.set(revision, demand);
  return demand;
}

function describe(revision: Revision): Demand {
  const { Resources, Placement = {} } = revision.template;
  const { NanoCPUs, MemoryBytes, GenericResources = [] } = Resources?.Reservations ?? {};
  const named = GenericResources.flatMap(({ NamedResourceSpec: wanted }) =>
    wanted?.Kind ? [[namedKey(wanted.Kind, wanted.Value), 1] as const] : [],
  );
  return {
    revision,
    handle: handleOf(revision.serviceId),
    resources: {
      ...(NanoCPUs ? { cpu: NanoCPUs } : {}),
      ...(MemoryBytes ? { memory: MemoryBytes } : {}),
      ...Object.fromEntries(named),
    },
    generic: GenericResources.flatMap(({ DiscreteResourceSpec: wanted }) =>
      wanted?.Kind && wanted.Value ? [{ kind: wanted.Kind, count: wanted.Value }] : [],
    ),
    ports: Object.fromEntries(
      revision.ports.flatMap(({ PublishMode, PublishedPort, Protocol }) =>
        PublishMode === 'host' && PublishedPort ? [[portKey(Protocol || 'tcp', PublishedPort), 1]] : [],
      ),
    ),
    hasLocalPorts: hasLocalIngress(revision.serviceLabels) && !!revision.networks?.some(({ ingress }) => ingress),
    mounts: clusterMountsOf(revision.template),
    plugins: pluginsFor(revision),
    meetsConstraints: compileConstraints(Placement.Constraints),
    imageName: imageNameOf(revision),
    platforms: Placement.Platforms ?? [],
    permissions: knownPermissionsFor(revision.template.ContainerSpec),
    maxReplicas: Placement.MaxReplicas || Number.POSITIVE_INFINITY,
    spreadBy: (Placement.Preferences ?? []).flatMap(({ Spread }) => labelReader(Spread?.SpreadDescriptor ?? '') ?? []),
  };
}

function imageNameOf({ template: { ContainerSpec: container } }: Revision): string | undefined {
  const { load, force_pull: isForced } = storedOptions(container);
  return load === undefined && !isForced ? pushedName(container?.Image ?? '') : undefined;
}

function pluginsFor({ template }: Revision): Demand['plugins'] {
  const volumeDrivers = everyMount(template.ContainerSpec)
    .flatMap(({ VolumeOptions }) => VolumeOptions?.DriverConfig?.Name || [])
    .filter((name) => name !== 'local');
  const logDriver = template.LogDriver?.Name;
  return [
    ...volumeDrivers.map((name) => ({ type: 'Volume', name })),
    ...(logDriver && logDriver !== 'none' ? [{ type: 'Log', name: logDriver }] : []),
  ];
}

/** The CPU, memory and generic resources that the host would grant, or undefined if it is short of any. */
export function grantResources({ node, ledger }: Host, demand: Demand): Claims | undefined {
  const claims = { ...demand.resources };
  for (const { kind, count } of demand.generic) {
    const free = Object.keys(capacityOf(node)).filter(
      (key) => key.startsWith(namedPrefix(kind)) && !ledger.reserved[key] && !claims[key],
    );
    if (free.length >= count) for (const key of free.slice(0, count)) claims[key] = 1;
    else claims[countedKey(kind)] = (claims[countedKey(kind)] ?? 0) + count;
  }
  return fits(node, ledger.reserved, claims) ? claims : undefined;
}
