import type { PortConfig, ServiceSpec } from '../../core/engine/service-spec.ts';
import type { Endpoint, NetworkService, TaskNetwork } from '../../core/protocol/networks.ts';
import { partition, partitions } from '../store/partition.ts';
import type { Ref } from '../store/store.ts';
import type { Versioned } from '../store/versioned.ts';
import type { GroupKey } from '../tasks/ids.ts';

/** What an operator says of a network. None of it can be changed. */
export interface NetworkSpec {
  name: string;
  labels: Record<string, string>;
  /** As they were given. `encrypted` and `mtu` are read from them. */
  options: Record<string, string>;
  internal: boolean;
  attachable: boolean;
  ingress: boolean;
  encrypted: boolean;
  mtu?: number;
  /** Its ID in the Swarm that it was imported from. */
  importedFrom?: string;
}

export interface Addressing {
  subnet: string;
  /** Addresses are given out from this part of the subnet alone. */
  range?: string;
  /** These are never given out. */
  gateway: string;
  auxiliary?: Record<string, string>;
}

export interface Network extends Versioned, NetworkSpec, Addressing {
  vni: number;
  /** How many services are attached. It changes in their commits, and so guards the removal. */
  users: number;
  /** Gone for operators. The record stays, and keeps its subnet, until the last lease has gone. */
  removed?: true;
}

/** The guard of every choice of a subnet or a VNI. */
export interface NetworkRegistry {
  /** Of the networks' IDs. */
  checksum: number;
  lastVni: number;
  /** The ingress network. Absent until the predefined one is first used, and null while there is none. */
  ingress?: string | null;
}

/** A claim on a few neighbouring addresses: a node's ID, or the services' virtual IPs that lie there. */
export type Block = string | string[];

/** Blocks are named by their index. */
export interface NodeLease {
  nodeId: string;
  /** The first holds the node's own address. */
  blocks: number[];
  /** An aligned run, on an attachable network. */
  engineBlocks: number[];
}

/** A service as one of its networks knows it. */
export type Attachment = Omit<NetworkService, 'endpoints'>;

/** The tasks of one group that take traffic, by network ID. */
export type GroupEndpoints = Record<string, Endpoint[]>;

/** The version of a network's view. It tells a warm cache what to read again. */
export interface NetworkHead {
  version: number;
  /** What each of the last few versions changed, oldest first. See `members.ts` for the names. */
  recent: string[];
  /** What nodes were last told, and when they may be told more. */
  announced: { version: number; quietUntil: number };
  /** Of all the members, if the sweep has looked since the last change. */
  audited?: string;
}

/** What the Engine API shows as a service's `Endpoint`. */
export interface ServiceEndpoint {
  /** Those of the spec, with the ingress ports that were drawn. */
  ports: PortConfig[];
  /** By network ID, with the prefix length. */
  virtualIps: Record<string, string>;
}

/** As much of a service as its networks and ports depend on. */
export interface NetworkedService {
  id: string;
  spec: ServiceSpec;
  networks?: TaskNetwork[];
  endpoint?: ServiceEndpoint;
  removed?: true;
}

/** The ports that a service publishes, each as `80/tcp`. */
export interface PortClaim {
  serviceId: string;
  serviceName: string;
  ingress: string[];
  host: string[];
}

export const networks = partition<Network>('networks');
export const networkRegistryKey: Ref<NetworkRegistry> = { pk: 'network-registry', sk: 'network-registry' };
export const networkHeads = partition<NetworkHead>('network-heads');
export const blocks = partitions<Block>('blocks');
/** By node ID. */
export const leases = partitions<NodeLease>('leases');
/** By the service's handle. */
export const attachments = partitions<Attachment>('attachments');
export const endpoints = partitions<GroupEndpoints>('endpoints');
export const endpointsKey = ({ handle, group }: GroupKey): Ref<GroupEndpoints> => endpoints(handle).at(`${group}`);

/** By the service's handle. */
export const portClaims = partition<PortClaim>('ports');
/** The guard of every choice of a port: a checksum of the claims. */
export const portGuardKey: Ref<number> = { pk: 'port-guard', sk: 'port-guard' };
