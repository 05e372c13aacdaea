import type { NetworkView } from '../../core/protocol/networks.ts';

/** The discard port. A node's kernel refuses what is sent to it on an overlay, and that refusal is the answer. */
export const PROBE_PORT = 9;

/** The overlay addresses of this node and of a peer. */
export interface Ends {
  from: string;
  to: string;
}

/** Sends single probes. Each waits until the signal aborts, and rejects if this host could not send it. */
export interface Prober {
  /** The round trip of a small packet in milliseconds, if it was answered. */
  time(ends: Ends, signal: AbortSignal): Promise<number | undefined>;
  /** Whether an IP packet of this size was answered. */
  carries(ends: Ends, bytes: number, signal: AbortSignal): Promise<boolean>;
  /** The network's MTU on this host. */
  mtuOf(view: NetworkView): Promise<number>;
  /** Whether a frame from the peer at this overlay address has arrived lately. */
  hasHeard(view: NetworkView, address: string, withinMs: number): Promise<boolean>;
}
