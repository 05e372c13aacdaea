import { z } from 'zod';
import { text } from '../../engine/scalars.ts';
import { Id } from '../../util/ids.ts';

// The tunnel carries HTTP/2, with a stream for each TCP connection. So any number of connections cost one tunnel, and
// one that is not read holds up no other. A stream is answered with 200 once the port has accepted, and else with 502.

export const PORT_FORWARD_TUNNEL = 'port-forward';
export const PORT_FORWARD_API = '/starling/port-forward';

const Port = z.int().min(1).max(65_535);

export const PortForwardRequest = z.object({ Target: text, Port });
export const PortForwardParams = z.object({ taskId: Id, port: Port });
export type PortForwardParams = z.infer<typeof PortForwardParams>;

/** How far a sender may be ahead on one connection. */
const STREAM_WINDOW_BYTES = 512 * 1024;
export const SESSION_WINDOW_BYTES = 2 * STREAM_WINDOW_BYTES;
const MAX_CONNECTIONS = 1000;

export const SESSION_OPTIONS = {
  settings: { initialWindowSize: STREAM_WINDOW_BYTES, maxConcurrentStreams: MAX_CONNECTIONS },
  /** In megabytes. Past the default of 10, new connections would be refused while others are busy. */
  maxSessionMemory: 256,
};
