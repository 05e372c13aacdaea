import { IPV6_OVERHEAD, WIREGUARD_OVERHEAD } from '../../../core/protocol/overlay-wire.ts';
import { type Endpoint, isDirect, isIpv6 } from './addresses.ts';

/** How many probes in a row each endpoint has answered, or below zero, has not. The first to answer comes first. */
export type Streaks = ReadonlyMap<Endpoint, number>;

/** A path that has carried traffic is given up after this many probes are lost. */
export const PATIENCE = 3;
/** A direct path must answer this often before a working relay is left for it. */
const PROOF = 2;

/** Every IPv6 path carries this much, and so does nearly every other. */
export const SMALLEST_PATH_MTU = 1280;
/** What PPPoE, IPv4 in IPv6, clouds and VPNs leave. */
const COMMON_PATH_MTUS = [1500, 1492, 1460, 1420, 1400, 1360];
const WIREGUARD_OVERHEAD_IPV6 = WIREGUARD_OVERHEAD + IPV6_OVERHEAD;
/** WireGuard pads what it carries to a multiple of this. */
const PADDING = 16;

export function nextStreaks(before: Streaks, asked: Endpoint[], answered: Endpoint[]): Streaks {
  const streak = (endpoint: Endpoint): number => before.get(endpoint) ?? 0;
  const silent = asked.filter((endpoint) => !answered.includes(endpoint));
  return new Map([
    ...answered.map((endpoint) => [endpoint, Math.max(0, streak(endpoint)) + 1] as const),
    ...silent.map((endpoint) => [endpoint, Math.min(0, streak(endpoint)) - 1] as const),
  ]);
}

/**
 * Where a peer's packets should go. Silence alone moves nothing, since the peer's agent may be all that is away: a path
 * is left only for one that answers.
 */
export function chooseEndpoint(
  current: Endpoint | undefined,
  streaks: Streaks,
  hasCarried: boolean,
): Endpoint | undefined {
  const answering = [...streaks].filter(([, streak]) => streak > 0);
  const direct = answering.filter(([endpoint]) => isDirect(endpoint));
  const isLost = current === undefined || (streaks.get(current) ?? 0) <= (hasCarried ? -PATIENCE : -1);
  if (isLost) return (direct[0] ?? answering[0])?.[0] ?? current;
  return isDirect(current) ? current : (direct.find(([, streak]) => streak >= PROOF)?.[0] ?? current);
}

/** The sizes on the wire to try, largest first. One is enough for a path that carried it last time. */
export function sizesToTry(deviceMtu: number, lastFit: number | undefined): number[] {
  const full = deviceMtu + WIREGUARD_OVERHEAD;
  const sizes = lastFit === full ? [full] : [full, ...COMMON_PATH_MTUS.filter((size) => size < full)];
  return sizes.filter((size) => size > SMALLEST_PATH_MTU);
}

/** The largest packet that WireGuard can take for a direct endpoint, so that it fits this size on the wire. */
export function directMtu(endpoint: Endpoint, pathMtu: number, deviceMtu: number): number {
  return within(pathMtu - (isIpv6(endpoint) ? WIREGUARD_OVERHEAD_IPV6 : WIREGUARD_OVERHEAD), deviceMtu);
}

/** What a relay must be able to carry. */
export const RELAY_MTU = SMALLEST_PATH_MTU - WIREGUARD_OVERHEAD_IPV6;

/** A relayed packet is wrapped twice. It is kept small enough for any two legs, so that neither needs measuring. */
export function relayedMtu(deviceMtu: number): number {
  return within(Math.min(RELAY_MTU, deviceMtu) - WIREGUARD_OVERHEAD, deviceMtu);
}

function within(room: number, deviceMtu: number): number {
  return room >= deviceMtu ? deviceMtu : room - (room % PADDING);
}
