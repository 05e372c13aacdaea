import type { NodeNetworks } from '../../../agent/network/data-plane.ts';
import type { Ends, Prober } from '../../../agent/network/prober.ts';
import type { NetworkView } from '../../../core/protocol/networks.ts';

/** The way to one peer. Without a round trip, nothing is answered. */
export interface FakeLink {
  roundTripMs?: number;
  mtu?: number;
  /** The peer's packets arrive, though ours do not. */
  isHeard?: boolean;
}

/** Answers at once, by a table. */
export class FakeProber implements Prober {
  /** By the peer's node ID. A peer that is not listed is near. */
  readonly links = new Map<string, FakeLink>();
  /** The node IDs of the peers that were probed. */
  readonly probed = new Set<string>();

  constructor(private readonly host: { state: NodeNetworks | undefined }) {}

  time = async ({ to }: Ends) => this.#linkTo(to).roundTripMs;
  carries = async ({ to }: Ends, bytes: number) => bytes <= (this.#linkTo(to).mtu ?? Infinity);
  mtuOf = async ({ mtu = 1500, encrypted }: NetworkView) => mtu - (encrypted ? 110 : 50);
  hasHeard = async (_: NetworkView, address: string) => this.#linkTo(address).isHeard ?? false;

  #linkTo(address: string): FakeLink {
    const peer = this.host.state?.views.flatMap(({ peers }) => peers).find((it) => it.overlayAddress === address);
    if (!peer) return {};
    this.probed.add(peer.nodeId);
    return this.links.get(peer.nodeId) ?? { roundTripMs: 0.3 };
  }
}
