import { isIPv4 } from 'node:net';
import { chunks, unique } from '../../../../core/util/collections.ts';
import { UNDIVERTED_GROUP } from '../../dns/engine-queries.ts';
import { type DnsPorts, ENGINE_HOST } from '../../dns/sockets.ts';
import type { NetworkPlan } from '../plan.ts';
import { BRIDGES, PROTOCOLS, type Rule } from './rule.ts';

/** A query's name follows the headers of UDP and DNS. */
const NAME_AT = 8 + 12;
/** The most that nftables compares at once. */
const MATCH_BYTES = 16;
const ANY_CASE = 0xdf;

export interface Resolvers {
  /** Where the node's own listens. */
  ports: DnsPorts;
  /** The host's, to which the engine sends the queries of plain containers. */
  upstream: string[];
  /** The names for which those queries are diverted when the engine sends them from the host. */
  diverted: string[];
}

/** Sends the containers' queries to the resolver, and lets nobody else reach it. */
export function dnsRules(networks: NetworkPlan[], resolvers: Resolvers | undefined): Rule[] {
  if (resolvers === undefined) return [];
  return [
    ...PROTOCOLS.flatMap((protocol): Rule[] => [
      ['input', `${protocol} dport ${resolvers.ports[protocol]} iifname ${BRIDGES} ct status dnat accept`],
      ['input', `${protocol} dport ${resolvers.ports[protocol]} ct state new drop`],
    ]),
    ...networks.flatMap((network) => queryRules(network, resolvers)),
    ...engineRules(resolvers),
  ];
}

/** The resolver's ports, as a listing of the table has them, whichever version of the agent loaded it. */
export function portsIn(listing: string): Partial<DnsPorts> {
  const find = (pattern: RegExp): number | undefined => Number(pattern.exec(listing)?.[1]) || undefined;
  return {
    udp: find(/udp dport 53 dnat to [\d.]+:(\d+)/),
    tcp: find(/tcp dport 53 dnat to [\d.]+:(\d+)/),
    engine: find(/udp dport set (\d+)/),
  };
}

/** The resolver is not on port 53, which the host or a service may want. */
function queryRules({ bridge, subnet, gateway, engineRange, ingress }: NetworkPlan, resolvers: Resolvers): Rule[] {
  if (ingress) return [];
  const upstream = resolvers.upstream.filter(isIPv4);
  const queries = [
    `ip saddr ${subnet} ip daddr ${gateway}`,
    ...(engineRange === undefined ? [] : upstream.map((to) => `ip saddr ${engineRange} ip daddr ${to}`)),
  ];
  return queries.flatMap((query) =>
    PROTOCOLS.map((protocol): Rule => {
      const resolver = `${gateway}:${resolvers.ports[protocol]}`;
      return ['balance', `iifname "${bridge}" ${query} ${protocol} dport 53 dnat to ${resolver}`];
    }),
  );
}

/**
 * The engine asks the host's first resolver first. The packets are rewritten one by one, with no conntrack, which would
 * send a query the way of the last one that happened to have its source port.
 */
function engineRules({ ports: { engine: port }, upstream: [first = ''], diverted }: Resolvers): Rule[] {
  if (!isIPv4(first) || diverted.length === 0) return [];
  const query = `ip daddr ${first} udp dport 53 meta skuid 0 meta skgid != ${UNDIVERTED_GROUP}`;
  const divert = `ip daddr set ${ENGINE_HOST} udp dport set ${port} notrack accept`;
  return [
    ['divert', `ip daddr ${ENGINE_HOST} udp dport ${port} drop`],
    ['divert', `ip saddr ${ENGINE_HOST} udp sport ${port} ip saddr set ${first} udp sport set 53 notrack accept`],
    // Every packet that the host sends comes this way, and all but these queries leave here.
    ['divert', 'meta l4proto != udp accept'],
    ['divert', 'udp dport != 53 accept'],
    ...unique(diverted.map(nameMatch)).map((name): Rule => ['divert', `${query} ${name} ${divert}`]),
  ];
}

/** Matches the whole name, in any case, as DNS spells it: each label after its length, and then a zero. */
function nameMatch(name: string): string {
  const bytes = [...name.toUpperCase().split('.'), ''].flatMap((label) => [label.length, ...Buffer.from(label)]);
  const hex = (part: number[]): string => `0x${Buffer.from(part).toString('hex')}`;
  const maskOf = (byte: number): number => (/[A-Z]/.test(String.fromCharCode(byte)) ? ANY_CASE : 0xff);
  const matches = chunks(bytes, MATCH_BYTES).map((part, at) => {
    const field = `@th,${(NAME_AT + at * MATCH_BYTES) * 8},${part.length * 8}`;
    return `${field} & ${hex(part.map(maskOf))} == ${hex(part)}`;
  });
  return matches.join(' ');
}
