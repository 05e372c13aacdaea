import type { NetworkPlan } from './plan.ts';
import { ingressRules, virtualIpRules } from './rules/balancing.ts';
import { CALL_SETS, callRules } from './rules/calls.ts';
import { dnsRules, type Resolvers } from './rules/dns.ts';
import { ipv6PortRules, ipv6TunnelRules } from './rules/ipv6.ts';
import { probeRules } from './rules/probes.ts';
import { BRIDGES, CHAINS, type Rule } from './rules/rule.ts';
import { tunnelRules } from './rules/tunnels.ts';

export const TABLE = 'starling';

const HOST_RULES: Rule[] = [
  // Ingress on 127.0.0.1 needs route_localnet, which would otherwise open the host's loopback to containers.
  ['guard', `iifname ${BRIDGES} ip daddr 127.0.0.0/8 drop`],
  ['guard', `iifname ${BRIDGES} ip saddr 127.0.0.0/8 drop`],
  // A reply that conntrack disowns is not translated back, and the host would answer it with a reset.
  ['input', `iifname ${BRIDGES} ct state invalid drop`],
];

/** Declaring a table first makes deleting it safe to repeat. */
const withoutTable = (family: string): string => `add table ${family} ${TABLE}\ndelete table ${family} ${TABLE}\n`;

export const NO_RULESET = withoutTable('ip') + withoutTable('bridge');
/** Apart from the rest, since a kernel may have no IPv6. */
export const NO_IPV6_RULESET = withoutTable('ip6');

export const hasIpv6Rules = (script: string): boolean => script.includes(`add table ip6 ${TABLE}`);

/**
 * An nftables script that replaces our rules in one transaction. Connections keep their backends, which are in
 * conntrack. A reload restarts each round robin, so `turn` says where, lest the first backend be favoured.
 *
 * A packet that is half-way through the old rules when they are replaced finds their sets empty. That may drop it, to
 * be sent again, but must not misdirect it: conntrack would hold the whole connection to that.
 */
export function ruleset(networks: NetworkPlan[], resolvers: Resolvers | undefined, turn: number): string {
  const rules = [
    ...HOST_RULES,
    ...networks.flatMap(probeRules),
    ...tunnelRules(networks),
    ...networks.flatMap(ipv6TunnelRules),
    ...dnsRules(networks, resolvers),
    ...networks.flatMap((network) => virtualIpRules(network, turn)),
    ...networks.flatMap((network) => ingressRules(network, networks, turn)),
    ...networks.flatMap(ipv6PortRules),
    ...isolationRules(networks),
    ...networks.flatMap(callRules),
  ];
  const families = Object.entries(CHAINS).filter(
    ([family, chains]) => family !== 'ip6' || rules.some(([chain]) => chain in chains),
  );
  const lines = families.flatMap(([family, chains]) => [
    `add table ${family} ${TABLE}`,
    `flush table ${family} ${TABLE}`,
    ...Object.entries(chains).flatMap(([name, type]) => [
      `add chain ${family} ${TABLE} ${name} { type ${type}; }`,
      ...rules.filter(([chain]) => chain === name).map(([, rule]) => `add rule ${family} ${TABLE} ${name} ${rule}`),
    ]),
  ]);
  const sets = Object.values(CALL_SETS).map(
    (name) => `add set bridge ${TABLE} ${name} { type ipv4_addr; flags dynamic, timeout; }`,
  );
  return `${[`add table bridge ${TABLE}`, ...sets, ...lines].join('\n')}\n`;
}

function isolationRules(networks: NetworkPlan[]): Rule[] {
  return [
    ...networks.flatMap(({ bridge, subnet }): Rule[] => [
      ['forward', `iifname "${bridge}" oifname "${bridge}" accept`],
      ['input', `ip daddr ${subnet} iifname != "${bridge}" iifname != "lo" ct state new drop`],
    ]),
    ...networks
      .filter(({ internal }) => internal)
      .flatMap(({ bridge }): Rule[] => [
        ['forward', `iifname "${bridge}" drop`],
        ['forward', `oifname "${bridge}" drop`],
        ['input', `iifname "${bridge}" meta l4proto != icmp ct state new drop`],
      ]),
    ['forward', `oifname ${BRIDGES} ct state established,related accept`],
    ['forward', `oifname ${BRIDGES} ct status dnat accept`],
    ['forward', `oifname ${BRIDGES} drop`],
  ];
}
