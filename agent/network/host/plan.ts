import { isIPv6 } from 'node:net';
import type { NetworkView } from '../../../core/protocol/networks.ts';
import { IPV6_OVERHEAD, VXLAN_OVERHEAD, VXLAN_PORT, WIREGUARD_OVERHEAD } from '../../../core/protocol/overlay-wire.ts';
import { isDefined } from '../../../core/util/collections.ts';
import type { NodeNetworks } from '../data-plane.ts';
import { bridgeOf, engineNameOf, macOf, tunnelOf } from '../names.ts';
import type { HeldPort } from './listeners.ts';
import { type PortPlan, planPorts } from './ports.ts';
import { encryptedEnds, type TunnelEnd } from './tunnel-ends.ts';

/** VXLAN's port inside WireGuard. It is never on the wire. */
export const ENCRYPTED_VXLAN_PORT = 14789;

/** Larger frames often work within a zone and vanish between zones, so they must be asked for. */
const USUAL_MTU = 1500;

/** The node's own link to the others. */
export interface Underlay {
  address: string;
  /** Absent when no device has the address, as behind one-to-one NAT. */
  mtu: number | undefined;
}

/** What one network should be on this host. Only `name` and `engineName` hold an operator's text. */
export interface NetworkPlan
  extends Pick<NetworkView, 'id' | 'name' | 'subnet' | 'vni' | 'internal' | 'ingress' | 'encrypted'> {
  engineName: string;
  engineRange: string | undefined;
  bridge: string;
  gateway: string;
  mtu: number;
  tunnel: { device: string; port: number; source: string | undefined; mtu: number };
  peers: TunnelEnd[];
  /** The peer behind each MAC that is known to be in use, or `here`. */
  whereabouts: Map<string, string>;
  virtualIps: { address: string; backends: string[] }[];
  ports: PortPlan[];
}

export function planNetworks(state: NodeNetworks, underlay: Underlay, held: HeldPort[] = []): NetworkPlan[] {
  const local = state.tasks.flatMap(({ addresses }) => addresses);
  const encryptedEnd = encryptedEnds(state, underlay.address);
  return state.views.map((whole) => {
    const view = reachablePart(whole, underlay);
    const own = local.filter(({ networkId }) => networkId === view.id).map(({ address }) => address);
    const peers = view.encrypted
      ? view.peers.map(encryptedEnd).filter(isDefined)
      : view.peers.filter(({ address }) => address !== underlay.address);
    return { ...planNetwork(view, peers, own, underlay), ports: planPorts(view, state, held) };
  });
}

/** A plain tunnel speaks one IP family. A connection that was balanced to a node of the other would hang. */
function reachablePart(view: NetworkView, underlay: Underlay): NetworkView {
  const foreign = view.peers.filter(({ address }) => !view.encrypted && isIPv6(address) !== isIPv6(underlay.address));
  const ids = new Set(foreign.map(({ nodeId }) => nodeId));
  const isNear = ({ nodeId }: { nodeId: string }): boolean => !ids.has(nodeId);
  const services = view.services.map((service) => ({ ...service, endpoints: service.endpoints.filter(isNear) }));
  return { ...view, peers: view.peers.filter(isNear), services };
}

function planNetwork(
  view: NetworkView,
  peers: TunnelEnd[],
  own: string[],
  underlay: Underlay,
): Omit<NetworkPlan, 'ports'> {
  const { id, name, subnet, vni, internal, ingress, encrypted, lease } = view;
  const linkMtu = view.mtu ?? Math.min(USUAL_MTU, underlay.mtu ?? USUAL_MTU);
  // Encrypted networks may join both IP versions, so they have one MTU, and each path's own limit is found by probing.
  const outerMtu = linkMtu - (encrypted ? WIREGUARD_OVERHEAD : isIPv6(underlay.address) ? IPV6_OVERHEAD : 0);
  const services = view.services.map((service) => ({
    ...service,
    backends: service.endpoints.map(({ address }) => address).sort(),
  }));
  const hosts = new Map(peers.map(({ nodeId, address }) => [nodeId, address]));
  const remote = [
    ...peers.map(({ nodeId, overlayAddress }) => ({ nodeId, address: overlayAddress })),
    ...services.flatMap(({ endpoints }) => endpoints),
  ];
  return {
    ...{ id, name, subnet, vni, internal, ingress, encrypted },
    engineName: engineNameOf(view),
    engineRange: lease.engineRange,
    bridge: bridgeOf(view),
    gateway: lease.address,
    mtu: outerMtu - VXLAN_OVERHEAD,
    tunnel: {
      device: tunnelOf(view),
      port: encrypted ? ENCRYPTED_VXLAN_PORT : VXLAN_PORT,
      // Inside WireGuard, the route to each peer says which of the node's addresses it knows.
      source: encrypted || underlay.mtu === undefined ? undefined : underlay.address,
      mtu: outerMtu,
    },
    peers,
    whereabouts: new Map([
      ...remote.map(({ nodeId, address }) => place(address, hosts.get(nodeId))).filter(isDefined),
      ...own.map((address) => place(address, 'here')).filter(isDefined),
    ]),
    virtualIps: services.flatMap(({ virtualIp, backends }) =>
      virtualIp === undefined || ingress ? [] : [{ address: virtualIp, backends }],
    ),
  };
}

function place(address: string, host: string | undefined): [string, string] | undefined {
  return host === undefined ? undefined : [macOf(address), host];
}
