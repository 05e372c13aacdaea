import { isIPv4 } from 'node:net';
import { nodeNumber } from '../../../core/protocol/mesh.ts';
import type { Peer } from '../../../core/protocol/networks.ts';
import { groupBy, isDefined } from '../../../core/util/collections.ts';
import type { NodeNetworks } from '../data-plane.ts';
import { isMeshAddress, isPublicKey, tunnelAddress } from '../mesh/addresses.ts';
import type { Neighbour } from '../mesh/roster.ts';

/** The far end of a network's tunnel to one peer. */
export interface TunnelEnd {
  nodeId: string;
  /** Where its VXLAN packets are sent. */
  address: string;
  overlayAddress: string;
  /** On an encrypted network. */
  neighbour?: Neighbour;
}

/**
 * Gives a peer's end of an encrypted tunnel, unless it cannot be reached.
 *
 * An agent of the first release goes by its advertised address inside WireGuard, and a later one by its tunnel address.
 * Both are accepted from either, so no packet is lost while the news of an upgrade spreads.
 */
export function encryptedEnds(
  { views, mesh }: NodeNetworks,
  ownAddress: string,
): (peer: Peer) => TunnelEnd | undefined {
  const claims = groupBy(
    views.flatMap(({ encrypted, peers }) => (encrypted ? peers : [])),
    ({ address }) => address,
  );
  const ownsAddress = ({ nodeId, address }: Peer): boolean => {
    if (!isIPv4(address) || !isIPv4(ownAddress) || address === ownAddress || isMeshAddress(address)) return false;
    const rivals = claims.get(address) ?? [];
    const old = rivals.find((rival) => rival.mesh === undefined);
    return old ? old.nodeId === nodeId : rivals.every((rival) => rival.nodeId === nodeId);
  };
  return (peer) => {
    const { nodeId, publicKey, overlayAddress } = peer;
    if (!isPublicKey(publicKey)) return undefined;
    const numbered = tunnelAddress(nodeNumber(publicKey, mesh?.renumbered));
    const advertised = ownsAddress(peer) ? peer.address : undefined;
    const address = peer.mesh ? numbered : advertised;
    if (address === undefined) return undefined;
    const neighbour = {
      ...{ nodeId, publicKey, answersProbes: peer.mesh !== undefined },
      addresses: [peer.address, peer.mesh?.otherAddress].filter(isDefined),
      sources: [numbered, advertised].filter(isDefined),
    };
    return { nodeId, address, overlayAddress, neighbour };
  };
}
