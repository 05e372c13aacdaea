import ipaddr from 'ipaddr.js';
import { MAX_RELAYS } from '../../../core/protocol/mesh.ts';
import { WIREGUARD_PORT } from '../../../core/protocol/overlay-wire.ts';

// Inside WireGuard, the node numbered N is 248.N. To reach it through the first relay, its endpoint is set to 249.N,
// which is routed into WireGuard again, to that relay. The next relay has 250.N, and so on. No network on the internet
// has these addresses.

const TUNNEL_OCTET = 248;
export const MESH_RANGE = `${TUNNEL_OCTET}.0.0.0-${TUNNEL_OCTET + MAX_RELAYS}.255.255.255`;

/** An address and a port, as `wg` prints them. */
export type Endpoint = string;

export function tunnelAddress(number: number): string {
  return [TUNNEL_OCTET, number >> 16, (number >> 8) & 255, number & 255].join('.');
}

/** `place` is the relay's, in the directory's list. */
export function relayedAddress(number: number, place: number): string {
  return tunnelAddress(number).replace(/^\d+/, `${TUNNEL_OCTET + 1 + place}`);
}

export function relayedRange(place: number): string {
  return `${relayedAddress(0, place)}/8`;
}

/** The place of the relay that an endpoint leads through, unless it is direct. */
export function relayOf(endpoint: Endpoint): number | undefined {
  const place = Number.parseInt(endpoint, 10) - TUNNEL_OCTET - 1;
  return place >= 0 && place < MAX_RELAYS ? place : undefined;
}

export function isDirect(endpoint: Endpoint): boolean {
  return relayOf(endpoint) === undefined;
}

export function isIpv6(endpoint: Endpoint): boolean {
  return endpoint.startsWith('[');
}

export function isMeshAddress(address: string): boolean {
  return address.startsWith(`${TUNNEL_OCTET}.`) || (address.includes('.') && !isDirect(address));
}

export function endpointOf(address: string, port: number = WIREGUARD_PORT): Endpoint {
  const parsed = ipaddr.process(address);
  return parsed instanceof ipaddr.IPv6 ? `[${parsed.toRFC5952String()}]:${port}` : `${parsed}:${port}`;
}

export function partsOf(endpoint: Endpoint): { address: string; port: number } {
  const colon = endpoint.lastIndexOf(':');
  return { address: endpoint.slice(0, colon).replace(/^\[|\]$/g, ''), port: Number(endpoint.slice(colon + 1)) };
}

export function isPublicKey(text: string | undefined): text is string {
  return /^[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=$/.test(text ?? '');
}
