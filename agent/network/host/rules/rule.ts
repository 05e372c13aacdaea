import { unique } from '../../../../core/util/collections.ts';
import { BRIDGE_PREFIX } from '../../names.ts';

export const BRIDGES = `"${BRIDGE_PREFIX}*"`;
export const PROTOCOLS = ['tcp', 'udp'] as const;

/** Each runs just before Docker's chain on the same hook. */
export const CHAINS = {
  ip: {
    guard: 'filter hook prerouting priority -301',
    divert: 'route hook output priority -301',
    balance: 'nat hook prerouting priority -101',
    balance_local: 'nat hook output priority -101',
    input: 'filter hook input priority -1',
    forward: 'filter hook forward priority -1',
    output: 'filter hook output priority -1',
    source: 'nat hook postrouting priority 99',
  },
  ip6: {
    balance6: 'nat hook prerouting priority -101',
    balance_local6: 'nat hook output priority -101',
    input6: 'filter hook input priority -1',
    forward6: 'filter hook forward priority -1',
  },
  // Frames that stay on a bridge pass the `ip` hooks only where br_netfilter is loaded.
  bridge: {
    arriving: 'filter hook prerouting priority -200',
    leaving: 'filter hook postrouting priority 0',
  },
};

type Chain = keyof typeof CHAINS.ip | keyof typeof CHAINS.ip6 | keyof typeof CHAINS.bridge;
export type Rule = [Chain, string];

export function set(addresses: string[]): string {
  return `{ ${unique(addresses).sort().join(', ')} }`;
}
