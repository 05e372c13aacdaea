import { z } from 'zod';

export const SOCKET_LABEL = 'starling.socket';

export const hasReadOnlySocket = (serviceLabels: Record<string, string> = {}): boolean =>
  serviceLabels[SOCKET_LABEL] === 'read-only';

/** On a node's call: the service whose socket it came through. The agent sets it, and passes on no task's. */
export const SERVICE_HEADER = 'starling-service';

/** `POST /socket-calls`: a call on a service's socket that the control plane did not see. */
export const SocketCall = z.object({
  /** The method and the path, with no query. */
  call: z.string().max(200),
  isRefused: z.boolean(),
});
export type SocketCall = z.infer<typeof SocketCall>;
