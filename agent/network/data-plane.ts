import type { NodeNetworking } from '../../core/engine/node.ts';
import type { Mesh } from '../../core/protocol/mesh.ts';
import type { NetworkView } from '../../core/protocol/networks.ts';
import type { Prober } from './prober.ts';

/** An address is quiet once no connection has been opened to it for this long. */
export const QUIET_MS = 2_000;

/** `direct` is a new TCP connection from anyone. `balanced` is one from a node's balancer, or a UDP packet from one. */
export const CALL_KINDS = ['direct', 'balanced'] as const;
export type Calls = Record<(typeof CALL_KINDS)[number], string[]>;

export interface LocalTask {
  /** In the order of the task's networks. */
  addresses: { networkId: string; address: string }[];
  /** Its service names DNS servers of its own. */
  hasOwnResolvers: boolean;
}

/** All that decides what a node's network should be like. */
export interface NodeNetworks {
  views: NetworkView[];
  tasks: LocalTask[];
  presharedKey: string | undefined;
  mesh?: Mesh;
}

/** How this node's encrypted traffic reaches another node. */
export interface PeerPath {
  kind: 'direct' | 'relayed' | 'none';
  /** The ID of the node that relays. */
  relay?: string;
  /** Where packets go on the wire, as `203.0.113.7:4790` or `[2001:db8::7]:4790`. When relayed, it is the relay's. */
  endpoint?: string;
}

/** What carries packets. Every call may be repeated. */
export interface DataPlane {
  readonly prober: Prober;
  describe(): Promise<NodeNetworking>;
  onDescriptionChange(listener: () => void): void;
  /** Calls back when a node of the cluster that this one has not been told of wants to be relayed. */
  onUnknownNode(listener: () => void): void;
  /** Builds these networks and removes the rest. Gives the reason for each, by ID, that could not be built. */
  apply(networks: NodeNetworks): Promise<Map<string, string>>;
  /** Calls back, until the signal aborts, whenever something else may have removed a network, or taken or freed a port. */
  watch(listener: () => void, signal: AbortSignal): void;
  /** Whether a container, which need not be a task's, is on the network. */
  isBusy(networkId: string): Promise<boolean>;
  /** The addresses on this node that are not quiet. */
  called(): Promise<Calls>;
  /** By node ID, for the peers on encrypted networks. A plain network always goes straight to the advertised address. */
  paths(): Promise<Map<string, PeerPath>>;
}
