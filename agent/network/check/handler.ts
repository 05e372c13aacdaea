import { type ProbeItem, ProbeParams } from '../../../core/protocol/network-check.ts';
import type { NetworkView, Peer } from '../../../core/protocol/networks.ts';
import type { Handler } from '../../contracts/module.ts';
import type { Scope } from '../../runtime/scope.ts';
import type { DataPlane } from '../data-plane.ts';
import type { Overlays } from '../overlays.ts';
import { measure, PATIENCE_MS } from './measure.ts';

/** A request names nodes and no address, so it can aim a probe at nothing but the network's own peers. */
export function probeHandler(scope: Scope, overlays: Pick<Overlays, 'carried'>, dataPlane: DataPlane): Handler {
  const { prober } = dataPlane;
  /** Checks that overlap share a probe, and so do not compete for the peer's few answers. */
  const underWay = new Map<string, Promise<ProbeItem>>();

  async function probe(view: NetworkView, { nodeId, overlayAddress }: Peer, wantedMtu: number): Promise<ProbeItem> {
    const measured = await measure(scope, prober, { from: view.lease.address, to: overlayAddress }, wantedMtu);
    if (!measured) return { nodeId, isHeard: await prober.hasHeard(view, overlayAddress, PATIENCE_MS) };
    const path = view.encrypted ? (await dataPlane.paths()).get(nodeId) : undefined;
    return { nodeId, reached: { ...measured, wantedMtu, relayId: path?.relay } };
  }

  function sharedProbe(view: NetworkView, peer: Peer, mtu: number): Promise<ProbeItem> {
    const key = `${view.id}/${peer.nodeId}`;
    const probing = underWay.get(key) ?? probe(view, peer, mtu).finally(() => underWay.delete(key));
    underWay.set(key, probing);
    return probing;
  }

  return async (json, send) => {
    const { networkId, peers } = ProbeParams.parse(json);
    const view = await overlays.carried(networkId);
    const mtu = await prober.mtuOf(view);
    const known = view.peers.filter(({ nodeId }) => peers.includes(nodeId));
    for (const item of await Promise.all(known.map((peer) => sharedProbe(view, peer, mtu)))) await send(item);
  };
}
