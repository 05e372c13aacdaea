import { VXLAN_OVERHEAD, WIREGUARD_PORT } from '../../../core/protocol/overlay-wire.ts';
import { MESH_RANGE, relayedRange } from '../mesh/addresses.ts';
import { SMALLEST_PATH_MTU } from '../mesh/choice.ts';
import { MAGIC } from '../mesh/probe.ts';
import { WIREGUARD_PREFIX } from '../names.ts';
import { ENCRYPTED_VXLAN_PORT } from './plan.ts';
import { MESH_TABLE } from './wireguard.ts';

const DEVICE = `"${WIREGUARD_PREFIX}*"`;
const IS_PROBE = `@th,64,32 0x${MAGIC.toString('hex')}`;
const DONT_FRAGMENT = '0x4000';
/** Longer than a round trip through a relay. */
const SHUNNED_FOR = '2s';

const IP_AND_TCP_HEADERS = 40;

export interface MeshFacts {
  probePort: number;
  relayPlace: number | undefined;
  /** If ingress is encrypted and some path is narrower than the device: its bridge, and the narrowest path's MTU. */
  ingress: { bridge: string; mtu: number } | undefined;
}

/**
 * An nftables script for the WireGuard device. Probes take WireGuard's port before conntrack sees them leave, and give
 * it back after the host's firewall has let them in. So they share its NAT mapping, and need no port opened.
 */
export function meshRules({ probePort, relayPlace, ingress }: MeshFacts): string {
  const probe = `udp sport ${probePort} ${IS_PROBE}`;
  const tunnelled = `udp dport { ${WIREGUARD_PORT}, ${ENCRYPTED_VXLAN_PORT} }`;
  const relayed = relayPlace === undefined ? undefined : relayedRange(relayPlace);
  const chains = {
    'probes_out { type filter hook output priority -450; }': [
      // The kernel is about to fragment it, so it would arrive without showing that its size fits.
      `${probe} meta length > ${SMALLEST_PATH_MTU} ip frag-off & ${DONT_FRAGMENT} == 0 drop`,
      `${probe} udp sport set ${WIREGUARD_PORT}`,
    ],
    'probes_in { type filter hook input priority 1000; }': [
      `udp dport ${WIREGUARD_PORT} ${IS_PROBE} udp dport set ${probePort} accept`,
      'ip saddr @shunned drop',
    ],
    'input { type filter hook input priority -1; }': [
      `iifname ${DEVICE} ${tunnelled} accept`,
      `iifname ${DEVICE} drop`,
      `ip daddr ${MESH_RANGE} iifname != "lo" drop`,
    ],
    'output { type filter hook output priority -1; }': [
      `oifname ${DEVICE} ${tunnelled} accept`,
      `oifname ${DEVICE} drop`,
    ],
    'forward { type filter hook forward priority -1; }': [
      ...(ingress ? [clampRule(ingress.bridge, ingress.mtu)] : []),
      ...(relayed
        ? [
            `iifname ${DEVICE} oifname ${DEVICE} ip saddr ${relayed} ip daddr ${relayed} udp dport ${WIREGUARD_PORT} accept`,
          ]
        : []),
      `iifname ${DEVICE} drop`,
      `oifname ${DEVICE} drop`,
    ],
  };
  return [
    `add table ${MESH_TABLE}`,
    `flush table ${MESH_TABLE}`,
    `add set ${MESH_TABLE} shunned { type ipv4_addr; flags timeout; }`,
    ...Object.entries(chains).flatMap(([chain, rules]) => [
      `add chain ${MESH_TABLE} ${chain}`,
      ...rules.map((rule) => `add rule ${MESH_TABLE} ${chain.split(' ')[0]} ${rule}`),
    ]),
    '',
  ].join('\n');
}

/** A task hears from its own node that a packet is too large, but that news may never reach a client on the internet. */
function clampRule(bridge: string, mtu: number): string {
  const size = mtu - VXLAN_OVERHEAD - IP_AND_TCP_HEADERS;
  return `iifname "${bridge}" ct status dnat tcp flags & syn == syn tcp option maxseg size set ${size}`;
}

/** Drops for a moment what comes from these relayed addresses. */
export function shun(addresses: string[]): string {
  return `add element ${MESH_TABLE} shunned { ${addresses.map((it) => `${it} timeout ${SHUNNED_FOR}`).join(', ')} }`;
}
