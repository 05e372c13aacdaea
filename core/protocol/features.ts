import type { NodeDescription } from '../engine/node.ts';

// An agent lists its features in its description, and the control plane sends it only what they cover.

/** The agent applies the `DriverOpts` of a task's networks. */
export const NETWORK_DRIVER_OPTIONS = 'network/driver-options';

/** The agent obeys `starling.socket=read-only`. */
export const READ_ONLY_SOCKET = 'socket/read-only';

/** The agent obeys `starling.ingress=local`. */
export const LOCAL_INGRESS = 'ingress/local';

export const requestFeature = (type: string): string => `request/${type}`;

/** An agent of the first release lists nothing. This is what it could do, so it never changes. */
const FIRST_RELEASE = ['exec', 'logs', 'signal', 'volume-call'].map(requestFeature);

export function hasFeature({ Agent }: NodeDescription, feature: string): boolean {
  return (Agent?.Features ?? FIRST_RELEASE).includes(feature);
}
