import type { NetworkPlan } from '../plan.ts';
import type { PortPlan } from '../ports.ts';
import { BRIDGES, type Rule, set } from './rule.ts';

/** The kernel takes time in proportion to the square of a table's maps to load it, so small services do without. */
const MOST_WITHOUT_MAP = 4;

export function virtualIpRules({ bridge, subnet, gateway, tunnel, virtualIps }: NetworkPlan, turn: number): Rule[] {
  if (virtualIps.length === 0) return [];
  const all = set(virtualIps.map(({ address }) => address));
  return [
    ...virtualIps.flatMap(({ address, backends }) =>
      translations(backends, turn).map((how): Rule => ['balance', `iifname "${bridge}" ip daddr ${address} ${how}`]),
    ),
    ['balance', `ip daddr ${all} accept`],
    // The reply must come back through this host, to be translated.
    ['source', `oifname "${bridge}" ct status dnat ct original ip daddr ${subnet} snat to ${gateway}`],
    ['input', `iifname "${bridge}" ip daddr ${all} meta l4proto tcp reject with tcp reset`],
    ['input', `iifname "${bridge}" ip daddr ${all} meta l4proto != icmp reject`],
    // Every node has every virtual IP, and each answers only its own containers.
    ['leaving', `oifname "${tunnel.device}" arp daddr ip ${all} drop`],
    ['leaving', `oifname "${tunnel.device}" arp saddr ip ${all} drop`],
  ];
}

export function ingressRules(network: NetworkPlan, all: NetworkPlan[], turn: number): Rule[] {
  const { ingress, subnet, gateway, tunnel, peers, ports } = network;
  if (!ingress) return [];
  const nodes = set([gateway, ...peers.map(({ overlayAddress }) => overlayAddress)]);
  const overlays = set(all.map((each) => each.subnet));
  return [
    // Unrelated services share this network, so a task may speak only to nodes.
    ['arriving', `iifname != "${tunnel.device}" ip daddr ${subnet} ip daddr != ${nodes} drop`],
    // Other loopback addresses are the host's own business, such as its resolver's.
    ['balance_local', 'ip daddr 127.0.0.0/8 ip daddr != 127.0.0.1 accept'],
    ['balance', 'ip daddr 127.0.0.0/8 accept'],
    ...ports.flatMap((port) => portRules(port, network, overlays, turn)),
  ];
}

function portRules(port: PortPlan, { bridge, gateway }: NetworkPlan, overlays: string, turn: number): Rule[] {
  const { protocol, published, target, backends, direct, except } = port;
  const others = except.map((address) => ` ip daddr != ${address}`).join('');
  const packet = `${protocol} dport ${published} fib daddr type local${others}`;
  if (backends.length === 0) {
    return [['input', `${packet} ip daddr != 127.0.0.2-127.255.255.255 ct state new ${refusalOf(protocol)}`]];
  }
  const balance = (chain: Rule[0], among: string[], only = ''): Rule[] =>
    translations(among, turn).map((how) => [chain, `${only}${packet} ${how} : ${target}`]);
  const balanced = `oifname "${bridge}" meta l4proto ${protocol} ct status dnat ct original proto-dst ${published}`;
  // The host and its overlays never keep their addresses, since a task might answer those past the translation.
  const hidden = direct ? [`${balanced} fib saddr type local`, `${balanced} ip saddr ${overlays}`] : [balanced];
  return [
    ...balance('balance', direct ?? [], `iifname != ${BRIDGES} `),
    ...balance('balance', backends),
    ...balance('balance_local', backends),
    ...hidden.map((from): Rule => ['source', `${from} snat to ${gateway}`]),
  ];
}

export function refusalOf(protocol: PortPlan['protocol']): string {
  return protocol === 'tcp' ? 'reject with tcp reset' : 'reject';
}

/** The ends of the rules that take the backends in turn. The last takes whatever the others have not. */
function translations(backends: string[], turn: number): string[] {
  const { length } = backends;
  const inTurn = backends.map((_, at) => backends[(at + turn) % length]);
  if (length <= MOST_WITHOUT_MAP) {
    // Each rule takes its share of what the earlier ones have left: a third, then a half, then all.
    return inTurn.map(
      (address, at) => `${at < length - 1 ? `numgen inc mod ${length - at} 0 ` : ''}dnat to ${address}`,
    );
  }
  const slots = inTurn.map((address, at) => `${at} : ${address}`);
  // A packet that meets a reload finds the map empty.
  return [`dnat to numgen inc mod ${length} map { ${slots.join(', ')} }`, `dnat to ${inTurn[0]}`];
}
