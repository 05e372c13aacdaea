import { isIPv4 } from 'node:net';
import { WIREGUARD_PREFIX } from '../../names.ts';
import { ENCRYPTED_VXLAN_PORT, type NetworkPlan } from '../plan.ts';
import { BRIDGES, type Rule, set } from './rule.ts';

const WIREGUARD = `"${WIREGUARD_PREFIX}*"`;

/** Keeps the tunnels to this node's peers, and those of encrypted networks inside WireGuard. */
export function tunnelRules(networks: NetworkPlan[]): Rule[] {
  return [
    ['input', `udp dport ${ENCRYPTED_VXLAN_PORT} iifname != ${WIREGUARD} drop`],
    ['output', `udp dport ${ENCRYPTED_VXLAN_PORT} oifname != ${WIREGUARD} drop`],
    ...networks.flatMap(peerRules),
  ];
}

/** They name the VNI, so that other users of VXLAN on the host are left alone. */
function peerRules({ tunnel, vni, peers }: NetworkPlan): Rule[] {
  const packet = `udp dport ${tunnel.port} @th,96,24 ${vni}`;
  const known = peers.flatMap(({ address, neighbour }) => neighbour?.sources ?? address).filter(isIPv4);
  const stranger = known.length === 0 ? '' : `ip saddr != ${set(known)} `;
  return [
    ['input', `${packet} ${stranger}drop`],
    // A container could forge a peer's address, or be masqueraded to this node's.
    ['input', `${packet} iifname ${BRIDGES} drop`],
    ['input', `${packet} iifname "docker0" drop`],
    ['forward', `${packet} drop`],
  ];
}
