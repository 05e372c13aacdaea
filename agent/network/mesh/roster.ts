import { type Mesh, type MeshNode, nodeNumber } from '../../../core/protocol/mesh.ts';
import {
  type Endpoint,
  endpointOf,
  isIpv6,
  isMeshAddress,
  isPublicKey,
  relayedAddress,
  relayedRange,
  tunnelAddress,
} from './addresses.ts';

/** A node with which this one shares an encrypted network. */
export interface Neighbour extends MeshNode {
  /** False for an agent of the first release. */
  answersProbes: boolean;
  /** The addresses that its VXLAN packets may come from. */
  sources: string[];
}

export interface MeshPeer {
  nodeId: string;
  publicKey: string;
  number: number;
  advertised: Endpoint[];
  /** Where its packets go until a probe has found better. */
  guess: Endpoint | undefined;
  /** Who finds the path: this node by probing, nobody as it is the advertised one, or the peer as a relay's client. */
  path: 'probed' | 'fixed' | 'theirs';
  /** WireGuard's allowed IPs. */
  allowed: string[];
}

/** All that one node's WireGuard device must know. */
export interface Roster {
  number: number;
  /** By public key. */
  peers: Map<string, MeshPeer>;
  /** The relays that this node uses, by their places. */
  relays: Map<number, MeshPeer>;
  /** Its own place, if it relays. */
  place: number | undefined;
}

export function planRoster(self: Omit<MeshNode, 'nodeId'>, neighbours: Neighbour[], mesh: Mesh | undefined): Roster {
  const peers = new Map<string, MeshPeer>();
  const advertised = self.addresses.map((address) => endpointOf(address));
  const isOther = (node: MeshNode | null): node is MeshNode =>
    isPublicKey(node?.publicKey) && node?.publicKey !== self.publicKey;
  const enrol = ({ nodeId, publicKey, addresses }: MeshNode, path: MeshPeer['path']): MeshPeer => {
    const peer = peers.get(publicKey) ?? {
      ...{ nodeId, publicKey, path, allowed: [], guess: undefined },
      number: nodeNumber(publicKey, mesh?.renumbered),
      advertised: addresses
        .filter((address) => !isMeshAddress(address))
        .map((address) => endpointOf(address))
        .filter((endpoint) => !advertised.includes(endpoint)),
    };
    peers.set(publicKey, peer);
    return peer;
  };

  for (const neighbour of neighbours.filter((node) => isOther(node))) {
    enrol(neighbour, neighbour.answersProbes ? 'probed' : 'fixed').allowed = neighbour.sources.map((it) => `${it}/32`);
  }
  const relays = new Map<number, MeshPeer>();
  for (const [place, node] of (mesh?.relays ?? []).entries()) {
    if (neighbours.length === 0 || !isOther(node)) continue;
    const relay = enrol(node, 'probed');
    relay.allowed.push(relayedRange(place));
    relays.set(place, relay);
  }
  const hasVersionOf = (endpoint: Endpoint): boolean => advertised.some((own) => isIpv6(own) === isIpv6(endpoint));
  for (const peer of peers.values()) peer.guess = peer.advertised.find(hasVersionOf);
  // WireGuard counts only what it could send, and that count is what brings a probe on a large network.
  const [fallback] = [...relays].find(([, { guess }]) => guess !== undefined) ?? [];
  for (const peer of peers.values()) {
    if (fallback === undefined || peer.path !== 'probed' || [...relays.values()].includes(peer)) continue;
    peer.guess ??= endpointOf(relayedAddress(peer.number, fallback));
  }

  const place = mesh?.relays.findIndex((node) => node?.publicKey === self.publicKey) ?? -1;
  if (place >= 0) {
    for (const node of mesh?.clients?.filter(isOther) ?? []) enrol(node, 'theirs');
    for (const peer of peers.values()) peer.allowed.push(`${relayedAddress(peer.number, place)}/32`);
  }
  const number = nodeNumber(self.publicKey, mesh?.renumbered);
  return { number, peers, relays, place: place >= 0 ? place : undefined };
}

/** The node's own addresses on the device. Each brings the route to the others in its range. */
export function ownAddresses({ number, relays, place }: Roster): string[] {
  const places = [...relays.keys(), ...(place === undefined ? [] : [place])];
  return [tunnelAddress(number), ...places.map((each) => relayedAddress(number, each))].map((it) => `${it}/8`);
}
