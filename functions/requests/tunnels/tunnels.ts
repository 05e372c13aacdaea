import type { Duplex } from 'node:stream';
import type { Ticket } from '../../../core/protocol/tunnel/messages.ts';
import { ApiError } from '../../http/errors.ts';
import type { Call } from '../../http/route.ts';
import type { NodesContext } from '../../nodes/context.ts';
import type { Context } from '../../runtime/context.ts';

export type Side = 'client' | 'node';

export const otherSide = (side: Side): Side => (side === 'client' ? 'node' : 'client');

/** One end of a tunnel, and who claims it. */
export interface End {
  id: string;
  side: Side;
  owner: string;
}

/** Carries bytes between the two ends of each tunnel. It knows nothing of what they say. */
export interface Tunnels {
  readonly transport: Ticket['Transport'];
  create(context: Context, id: string, owners: Record<Side, string>): Promise<void>;
  /** Answers a call from an end that is another program. */
  serve(context: Context, end: End, c: Call): Promise<Response>;
  /** For an end that is this process. */
  wire(context: Context, end: End): Duplex;
}

export interface TunnelsContext extends NodesContext {
  tunnels: Tunnels;
}

/** Also for one that is another's. */
export const noSuchTunnel = (): ApiError => new ApiError(404, 'the tunnel has ended');
