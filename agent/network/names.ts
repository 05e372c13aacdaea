import type { NetworkView } from '../../core/protocol/networks.ts';

export const BRIDGE_PREFIX = 'sl-br';
export const TUNNEL_PREFIX = 'sl-vx';
export const WIREGUARD_PREFIX = 'sl-wg';

/** The agent's hidden command that runs the node's resolver. */
export const RESOLVE_COMMAND = 'resolve-names';

export function bridgeOf({ vni }: NetworkView): string {
  return `${BRIDGE_PREFIX}${vni}`;
}

export function tunnelOf({ vni }: NetworkView): string {
  return `${TUNNEL_PREFIX}${vni}`;
}

/** A name can pass to a new network while the old one is still here, so only a plain `docker run` needs it. */
export function engineNameOf({ id, name, attachable }: NetworkView): string {
  return attachable ? name : `starling-${id}`;
}

/** What Docker chose before version 28. An address keeps its MAC when it is reused, so no ARP cache goes stale. */
export function macOf(address: string): string {
  return ['02', '42', ...address.split('.').map((octet) => Number(octet).toString(16).padStart(2, '0'))].join(':');
}
