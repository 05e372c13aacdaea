import { z } from 'zod';
import { count, text } from '../../engine/scalars.ts';
import { Id } from '../../util/ids.ts';
import { MAX_FRAME_BYTES } from './relay-caller.ts';

// A tunnel is a request that becomes a two-way byte stream between a client and a node. Both ends call the control
// plane. It has a kind, which gives its parameters and its bytes their meaning. Nothing here knows any kind.

export const tunnelRequest = (kind: string): string => `tunnel/${kind}`;

/** Under this an end is `POST /tunnels/ID`, as a node's is under the agents' prefix. */
export const CLIENT_ENDS = '/starling/tunnels';

/** Whether an end upgrades one call to a raw connection, or exchanges frames in many. */
const Transport = z.enum(['upgrade', 'relay']);

/** What each end is told of a new tunnel. */
export const Ticket = z.object({ ID: Id, Transport, Node: text });
export type Ticket = z.infer<typeof Ticket>;

/** The parameters of the request. */
export const TunnelParams = z.object({ ticket: Ticket, params: z.unknown() });
export type TunnelParams = z.infer<typeof TunnelParams>;

/** One call to the relay. It is safe to repeat. */
export const Exchange = z.object({
  /** How many of the other end's frames have arrived. */
  taken: count,
  /** Numbered from 0. */
  frame: z.object({ number: count, data: z.base64().max((MAX_FRAME_BYTES / 3) * 4) }).optional(),
  isLast: z.boolean().optional(),
});
export type Exchange = z.infer<typeof Exchange>;

export const ExchangeReply = z.object({
  /** The other end's next frames, in base64. */
  frames: z.array(text),
  /** How many of this end's frames the other has. */
  taken: count,
  /** The other end has made its last call. */
  isOver: z.boolean(),
});
export type ExchangeReply = z.infer<typeof ExchangeReply>;
