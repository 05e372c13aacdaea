import { z } from 'zod';
import { count, flag, text, texts } from '../engine/scalars.ts';
import { Id } from '../util/ids.ts';
import { Mesh } from './mesh.ts';

// What agents and the control plane say about overlay networks. The routes are under `AGENT_API`:
//
//   GET    /networks                       NetworkDirectory
//   PUT    /networks/:id/lease             LeaseRequest -> LeaseReply
//   DELETE /networks/:id/lease?revision=R  -> LeaseEnd
//   GET    /networks/:id                   NetworkView, for a node that holds a lease
//   GET    /networks/:id?epoch=E&since=V   ViewUpdate, for one that has the view at that version
//
// A node needs a network while one of its unfinished tasks names it in `TaskSpec.networks`, or while the directory
// lists it. It takes a lease, which makes it a peer, and then keeps its view fresh: changes are announced on its
// queue, and heartbeats repair an announcement that was lost. Every call may be repeated.

/** The `code` of an error reply. */
export const NetworkRefusal = {
  /** 404: there is no such network, or it was removed and gives no new leases. */
  gone: 'network-gone',
  /** 403: the node has no use for the network. */
  notNeeded: 'network-not-needed',
  /** 409: the subnet has no room for another node. The message is fit to be a task's error. */
  exhausted: 'network-exhausted',
  /** 409: a view was asked for without a lease. Whatever lease the agent remembers is void. */
  noLease: 'network-not-leased',
} as const;

/** The predefined network `host`. It appears in a template's `Networks`, alone, and has no lease or view. */
export const HOST_NETWORK_ID = 'host000000000000000000000';

/** An overlay that a task joins. */
export const TaskNetwork = z.object({ id: Id, encrypted: flag, ingress: flag });
export type TaskNetwork = z.infer<typeof TaskNetwork>;

/** A task's address by network ID, with the subnet's prefix length: `10.192.0.7/18`. */
export const TaskAddresses = z.record(Id, z.cidrv4());
export type TaskAddresses = z.infer<typeof TaskAddresses>;

/** A preshared key for every WireGuard peer. The one in force is the last whose time has come, or else the first. */
export const NetworkKey = z.object({
  serial: count,
  /** Milliseconds by the control plane's clock. */
  notBefore: count,
  /** 32 bytes in base64. */
  secret: z.base64(),
});
export type NetworkKey = z.infer<typeof NetworkKey>;

/** Versions only rise within an epoch, and those of different epochs cannot be compared. */
const version = { epoch: count, version: count };

/** What concerns every node, whatever its tasks. */
export const NetworkDirectory = z.object({
  ...version,
  /** The attachable networks, and the ingress network while a service publishes a port on it. */
  common: z.array(Id),
  /** Oldest first, and handed out ahead of their time. Empty until there is an encrypted network. */
  keys: z.array(NetworkKey),
  /** While there is an encrypted network. */
  mesh: Mesh.optional(),
  /** The control plane's clock, so that nodes whose clocks differ still change keys together. */
  now: count,
});
export type NetworkDirectory = z.infer<typeof NetworkDirectory>;

/** A node's share of a subnet. Nobody else is given these addresses until it gives them back or is removed. */
export const Lease = z.object({
  /** Changes whenever the lease does. Giving anything back names it, so that a late repeat takes nothing away. */
  revision: text,
  /** The node's own: its tasks' gateway and DNS server, and the source of what it masquerades. */
  address: z.ipv4(),
  /** For the node's tasks. The first block also holds `address`, may list no other, and goes only with the lease. */
  blocks: z.array(z.object({ index: count, addresses: z.array(z.ipv4()) })),
  /** On an attachable network: the range from which the engine gives addresses to plain containers. */
  engineRange: z.cidrv4().optional(),
});
export type Lease = z.infer<typeof Lease>;

export const MAX_ADDRESSES_PER_LEASE = 4096;

/** Takes a lease, or changes it. `giveBack` applies first, and is ignored unless its revision is the present one. */
export const LeaseRequest = z.object({
  /** How many addresses the lease should hold for tasks in all, used or not. Holding more changes nothing. */
  addresses: count.max(MAX_ADDRESSES_PER_LEASE),
  /** Indexes of blocks. The agent must stop giving out their addresses before it asks. */
  giveBack: z.object({ revision: text, blocks: z.array(count) }).optional(),
});
export type LeaseRequest = z.infer<typeof LeaseRequest>;

export const LeaseReply = z.object({
  lease: Lease,
  /** Why the lease holds fewer addresses than were asked for. It is fit to be the error of a task that gets none. */
  exhausted: text.optional(),
});
export type LeaseReply = z.infer<typeof LeaseReply>;

/** `lease` is absent once the node holds none. If the revision was not the present one, it is the lease that stands. */
export const LeaseEnd = z.object({ lease: Lease.optional() });
export type LeaseEnd = z.infer<typeof LeaseEnd>;

/** Another node that holds a lease. A down node stays a peer. */
export const Peer = z.object({
  nodeId: Id,
  /** Where tunnel packets go: the address that the node advertises. */
  address: z.union([z.ipv4(), z.ipv6()]),
  /** Its own address on this network. */
  overlayAddress: z.ipv4(),
  /** On an encrypted network, if the node has one. */
  publicKey: text.optional(),
  /** On an encrypted network, if its agent finds paths through NAT. */
  mesh: z.object({ otherAddress: z.union([z.ipv4(), z.ipv6()]).optional() }).optional(),
});
export type Peer = z.infer<typeof Peer>;

/** A task that is wanted and was seen running, which for one with a health check means healthy. */
export const Endpoint = z.object({
  taskId: Id,
  nodeId: Id,
  address: z.ipv4(),
  /** Absent for a global service's task, whose name has its node's ID instead. */
  slot: count.optional(),
  /** Its host name and its container's short ID. Absent on the ingress network, and from older control planes. */
  names: texts.optional(),
});
export type Endpoint = z.infer<typeof Endpoint>;

export const IngressPort = z.object({
  protocol: z.enum(['tcp', 'udp']),
  published: count.max(65535),
  target: count.max(65535),
});
export type IngressPort = z.infer<typeof IngressPort>;

/** Past this, each node sees a different part of a service: all of its own tasks, and others up to this many. */
export const MAX_ENDPOINTS_PER_VIEW = 256;

export const NetworkService = z.object({
  id: Id,
  /** Names are as the operator wrote them, and match in any case. Those on the ingress network are not for DNS. */
  name: text,
  /** Several services may share one. */
  aliases: texts,
  /** Absent in `dnsrr` mode. */
  virtualIp: z.ipv4().optional(),
  /** Empty but on the ingress network. */
  ports: z.array(IngressPort),
  /** In place of `ports`, with `starling.ingress=local`. An agent that would hide the client's address never sees them. */
  localPorts: z.array(IngressPort).optional(),
  endpoints: z.array(Endpoint),
});
export type NetworkService = z.infer<typeof NetworkService>;

/** All that one node needs to carry one network. The fields from `id` to `mtu` never change. */
export const NetworkView = z.object({
  ...version,
  id: Id,
  name: text,
  /** A new network may have the subnet of a removed one that the node still holds, but never its VNI. */
  subnet: z.cidrv4(),
  vni: count,
  internal: flag,
  attachable: flag,
  ingress: flag,
  encrypted: flag,
  /** Of the links between hosts, if the operator gave it. As in Swarm, the tunnel's overhead comes off this. */
  mtu: count.optional(),
  /** An operator has removed it, and its name may be another's by now. It works until the node ends its lease. */
  removed: flag,
  /** As it was when the view was read: a reply to `PUT` that crossed with this one may be newer. */
  lease: Lease,
  peers: z.array(Peer),
  services: z.array(NetworkService),
});
export type NetworkView = z.infer<typeof NetworkView>;

/**
 * On a node's queue: the view of the network `id` has reached this version, or with no `id`, the directory has. An
 * agent that is behind fetches it. Only the holders of a lease hear about a network.
 */
export const NetworkAnnouncement = z.object({ kind: z.literal('network'), ...version, id: Id.optional() });
export type NetworkAnnouncement = z.infer<typeof NetworkAnnouncement>;

/**
 * In a heartbeat's reply, of the reply's epoch. To keep heartbeats cheap each asks about one network, with
 * `POST /heartbeat?network=ID`, and an agent takes its networks in turn. The directory's version may be a few seconds
 * old, so only a higher one is news.
 */
export const NetworkVersions = z.object({
  directory: count,
  /** Null if the network is no more. */
  view: z.object({ id: Id, version: count.nullable() }).optional(),
});
export type NetworkVersions = z.infer<typeof NetworkVersions>;

/** A view that may leave out the services that have not changed. Without `changed`, it leaves out none. */
export const ViewUpdate = NetworkView.extend({
  /** The start of each changed service's ID. One that is not in `services` has left the network. */
  changed: texts.optional(),
});
export type ViewUpdate = z.infer<typeof ViewUpdate>;

export function updatedView(known: NetworkView | undefined, { changed, ...view }: ViewUpdate): NetworkView {
  if (!known || !changed) return view;
  const kept = known.services.filter(({ id }) => !changed.some((start) => id.startsWith(start)));
  // In one order, so that a host whose services are the same sees no change to make.
  return { ...view, services: [...kept, ...view.services].sort((a, b) => (a.id < b.id ? -1 : 1)) };
}
