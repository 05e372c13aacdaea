import ipaddr from 'ipaddr.js';
import type { AddressPool } from '../cluster/context.ts';
import { namingOthers } from '../http/discretion.ts';
import { failedPrecondition } from '../http/errors.ts';
import type { Node } from '../nodes/records.ts';
import { checksumOf, withMember, withoutMember } from '../store/checksum.ts';
import { beginRemoval, type FindUsers } from '../store/in-use.ts';
import { nameKey } from '../store/names.ts';
import { Conflict, type Store, type Stored, values } from '../store/store.ts';
import { firstVersion, nextVersion } from '../store/versioned.ts';
import type { NetworksContext } from './context.ts';
import {
  type Addressing,
  attachments,
  type Network,
  type NetworkRegistry,
  type NetworkSpec,
  networkHeads,
  networkRegistryKey,
  networks,
} from './records.ts';
import { firstFree, overlap, sizeOfPrefix, spanOf, toAddress, toCidr } from './subnets.ts';
import { Unavailable } from './unavailable.ts';

// The only code that adds and deletes networks. Each function is one commit, and the caller repeats it on a conflict.

const MAX_NETWORKS = 2000;
/** Swarm counts from 4096, and a host may still be in one. */
const FIRST_VNI = 2 ** 20;
const LAST_VNI = 2 ** 24 - 1;
const EMPTY: NetworkRegistry = { checksum: 0, lastVni: LAST_VNI };

/** Every node takes a block of the ingress network, so it is wide if the pool allows. */
const INGRESS_PREFIX = 16;

/** It is given a subnet only when it is first used, by which time there are nodes whose addresses to avoid. */
export const PREDEFINED_INGRESS: NetworkSpec & { id: string } = {
  id: 'ingress000000000000000000',
  name: 'ingress',
  labels: {},
  options: {},
  internal: false,
  attachable: false,
  ingress: true,
  encrypted: false,
};

export async function readRegistry(store: Store): Promise<NetworkRegistry> {
  return (await store.get(networkRegistryKey))?.value ?? EMPTY;
}

/** Whether every node carries the network, whatever its tasks. */
export function isCommon({ removed, attachable, ingress, users }: Network): boolean {
  return !removed && (attachable || (ingress && users > 0));
}

export function addressingOf(subnet: string): Addressing {
  return { subnet, gateway: toAddress(spanOf(subnet).first + 1) };
}

export async function addNetwork(
  { store, fleet, clock, settings }: NetworksContext,
  spec: NetworkSpec & { id: string },
  given?: Addressing,
): Promise<Network> {
  const stored = await store.get(networkRegistryKey);
  const registry = stored?.value ?? EMPTY;
  const others = values(await store.list(networks));
  if (checksumOf(others.map(({ id }) => id)) !== registry.checksum) throw new Conflict();
  if (others.length >= MAX_NETWORKS) throw new Unavailable(`a cluster may have ${MAX_NETWORKS} networks; remove some`);
  const isPredefined = spec.id === PREDEFINED_INGRESS.id;
  if (spec.ingress && registry.ingress !== (isPredefined ? undefined : null)) throw new Conflict();

  const addressing = addressingFor(settings.addressPool, spec, given, others, [...(await fleet.nodes()).values()]);
  const vni = nextVni(registry.lastVni, others);
  const network: Network = { ...firstVersion(spec.id, clock.now()), ...spec, ...addressing, vni, users: 0 };
  await store.write((commit) => {
    commit.create(networks.at(network.id), network);
    commit.create(nameKey('network', network.name), network.id);
    commit.create(networkHeads.at(network.id), { version: 0, recent: [], announced: { version: 0, quietUntil: 0 } });
    commit.save(networkRegistryKey, stored, {
      checksum: withMember(registry.checksum, network.id),
      lastVni: vni,
      ingress: network.ingress ? network.id : registry.ingress,
    });
  });
  return network;
}

/** Frees the name at once. Nodes keep their leases for as long as they have tasks there. */
export async function retireNetwork({ store, clock }: NetworksContext, stored: Stored<Network>): Promise<void> {
  const { id, name, ingress } = stored.value;
  const hint = ingress ? '; to encrypt it, run `starling network encrypt-ingress`' : '';
  const commit = await beginRemoval(store, stored.value, [firstServiceOn], ({ kind, names }) =>
    namingOthers(
      failedPrecondition(`network ${name} (${id}) is in use by ${kind} ${names[0]}${hint}`),
      `${kind} ${names[0]}`,
      `a ${kind}`,
    ),
  );
  const registry = ingress ? await store.get(networkRegistryKey) : undefined;
  commit.update<Network>(stored, nextVersion({ ...stored.value, removed: true }, clock.now()));
  commit.clear(nameKey('network', name));
  if (registry) commit.update(registry, { ...registry.value, ingress: null });
  await commit.apply();
}

/** The network's own record is the guard, as it counts its services. */
const firstServiceOn: FindUsers<Network> = async (store, { id, users }) => {
  const first = users > 0 ? values(await store.list(attachments(id), { limit: 1 })) : [];
  if (users > 0 && first.length === 0) throw new Conflict();
  return { kind: 'service', names: first.map((service) => `${service.name} (${service.id})`) };
};

/** Removes the predefined ingress network before it was ever used. */
export async function forgoIngress({ store }: NetworksContext): Promise<void> {
  const stored = await store.get(networkRegistryKey);
  if (stored?.value.ingress !== undefined) throw new Conflict();
  await store.write((commit) => commit.save(networkRegistryKey, stored, { ...EMPTY, ...stored?.value, ingress: null }));
}

/** For a removed network that has no lease left. */
export async function deleteNetwork({ store }: NetworksContext, stored: Stored<Network>): Promise<void> {
  const { id } = stored.value;
  const registry = await store.get(networkRegistryKey);
  if (!registry) throw new Conflict();
  await store.write((commit) => {
    commit.delete(stored);
    commit.clear(networkHeads.at(id));
    commit.update(registry, { ...registry.value, checksum: withoutMember(registry.value.checksum, id) });
  });
}

type Holder = Pick<Network, 'name' | 'subnet' | 'removed'>;

/** The addresses that were given, or else some from the pool. Throws if they cannot be had. */
export function addressingFor(
  pool: AddressPool,
  spec: NetworkSpec,
  given: Addressing | undefined,
  others: Holder[],
  allNodes: Node[],
): Addressing {
  const nodes = allNodes.filter(({ address }) => ipaddr.IPv4.isValid(address));
  if (given) checkSubnet(given.subnet, others, nodes);
  return given ?? addressingOf(drawSubnet(pool, spec, others, nodes));
}

function checkSubnet(subnet: string, others: Holder[], nodes: Node[]): void {
  const span = spanOf(subnet);
  // The very subnet of a removed network is allowed, so that a stack can be removed and deployed again at once.
  const rival = others.find((it) => overlap(spanOf(it.subnet), span) && !(it.removed && it.subnet === subnet));
  if (rival) {
    throw new Unavailable(
      `subnet ${subnet} overlaps ${rival.subnet} of network ${rival.name}` +
        (rival.removed ? ', which some nodes still hold; try again when they have let go' : '; choose another'),
    );
  }
  const node = nodes.find(({ address }) => overlap(spanOf(address), span));
  if (node) {
    throw new Unavailable(
      `subnet ${subnet} holds ${node.address}, the address of node ${node.description.Hostname}; choose another`,
    );
  }
}

/** The neighbours of a node are likely to be real hosts, so its /16 is drawn from last. */
function drawSubnet({ ranges, subnetSize }: AddressPool, spec: NetworkSpec, others: Holder[], nodes: Node[]): string {
  const pools = ranges.map(spanOf);
  const isRoomy = pools.some(({ size }) => size >= 16 * sizeOfPrefix(INGRESS_PREFIX));
  const prefixes = spec.ingress && isRoomy ? [Math.min(INGRESS_PREFIX, subnetSize), subnetSize] : [subnetSize];
  for (const berth of [16, 32]) {
    const taken = [...others.map(({ subnet }) => subnet), ...nodes.map(({ address }) => `${address}/${berth}`)];
    for (const prefix of prefixes) {
      const free = firstFree(pools, sizeOfPrefix(prefix), taken.map(spanOf));
      if (free) return toCidr(free);
    }
  }
  throw new Unavailable(
    `the default address pool ${ranges.join(', ')} has no /${subnetSize} left for network ${spec.name}; ` +
      'give it a subnet, remove unused networks, or widen the pool',
  );
}

/** Counting on, rather than taking the lowest, keeps stray packets of an old network out of a new one. */
function nextVni(last: number, others: Network[]): number {
  const vni = last === LAST_VNI ? FIRST_VNI : last + 1;
  return others.some((other) => other.vni === vni) ? nextVni(vni, others) : vni;
}
