import { isIPv6 } from 'node:net';
import { PROXY_ADDRESS } from '../../ipv6/contract.ts';
import type { NetworkPlan } from '../plan.ts';
import { refusalOf } from './balancing.ts';
import { BRIDGES, type Rule, set } from './rule.ts';

/** Keeps each tunnel that runs over IPv6 to this node's peers. */
export function ipv6TunnelRules({ tunnel, vni, peers }: NetworkPlan): Rule[] {
  if (!isIPv6(tunnel.source ?? '')) return [];
  const packet = `udp dport ${tunnel.port} @th,96,24 ${vni}`;
  const stranger = peers.length === 0 ? '' : `ip6 saddr != ${set(peers.map(({ address }) => address))} `;
  return [
    ['input6', `${packet} ${stranger}drop`],
    // A container could forge a peer's address, or be masqueraded to this node's.
    ['input6', `${packet} iifname ${BRIDGES} drop`],
    ['input6', `${packet} iifname "docker0" drop`],
    ['forward6', `${packet} drop`],
  ];
}

/** Sends the published ports to the proxy, and lets nobody reach it otherwise. */
export function ipv6PortRules({ ports }: NetworkPlan): Rule[] {
  const rules = ports.flatMap(({ protocol, published, backends, exceptIpv6, proxyPort }): Rule[] => {
    if (proxyPort === undefined) return [];
    const others = exceptIpv6.map((address) => ` ip6 daddr != ${address}`).join('');
    const packet = `${protocol} dport ${published} fib daddr type local${others}`;
    if (backends.length === 0) return [['input6', `${packet} ct state new ${refusalOf(protocol)}`]];
    const diverted = `${packet} dnat to [${PROXY_ADDRESS}]:${proxyPort}`;
    return [
      ['balance6', diverted],
      ['balance_local6', diverted],
    ];
  });
  if (rules.length === 0) return [];
  return [
    // Tasks have no IPv6. One that made itself an address could leave an internal network through the proxy.
    ['balance6', `iifname ${BRIDGES} accept`],
    ...rules,
    ['input6', `ip6 daddr ${PROXY_ADDRESS} ct status dnat accept`],
    ['input6', `ip6 daddr ${PROXY_ADDRESS} ct state new drop`],
  ];
}
