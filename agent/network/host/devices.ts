import { z } from 'zod';
import { count, flag, text, texts } from '../../../core/engine/scalars.ts';
import { unique } from '../../../core/util/collections.ts';
import { macOf, TUNNEL_PREFIX, WIREGUARD_PREFIX } from '../names.ts';
import { run } from './commands.ts';
import type { NetworkPlan, Underlay } from './plan.ts';

/** A frame for this address goes to every peer that is listed under it. */
const EVERYONE = '00:00:00:00:00:00';

const Link = z.object({
  ifname: text,
  mtu: count,
  flags: texts,
  address: text.optional(),
  master: text.optional(),
  addr_info: z
    .array(
      z.object({
        local: text.optional(),
        prefixlen: count.optional(),
        scope: text.optional(),
        temporary: flag.optional(),
      }),
    )
    .default([]),
  linkinfo: z
    .object({
      // Other kinds of device use the same names for other things.
      info_data: z.object({ local: text.optional(), local6: text.optional() }).optional().catch(undefined),
      info_slave_data: z.object({ hairpin: flag.optional() }).optional(),
    })
    .optional(),
});
export type Link = z.infer<typeof Link>;

const Forwarding = z.object({ mac: text, ifname: text, dst: text.optional(), master: text.optional() });
export type Forwarding = z.infer<typeof Forwarding>;

export async function readLinks(): Promise<Link[]> {
  return z.array(Link).parse(JSON.parse(await run('ip', ['-json', '-details', 'address', 'show'])));
}

export async function readForwarding(): Promise<Forwarding[]> {
  return z.array(Forwarding).parse(JSON.parse(await run('bridge', ['-json', 'fdb', 'show'])));
}

export function addressesOf({ addr_info }: Link): string[] {
  return addr_info.flatMap(({ local }) => local ?? []);
}

export function underlayOf(links: Link[], address: string): Underlay {
  const link = links.find((each) => !each.ifname.startsWith(WIREGUARD_PREFIX) && addressesOf(each).includes(address));
  return { address, mtu: link?.mtu };
}

export function strayTunnels(links: Link[], networks: NetworkPlan[]): string[] {
  const wanted = new Set(networks.map(({ tunnel }) => tunnel.device));
  return links.map(({ ifname }) => ifname).filter((name) => name.startsWith(TUNNEL_PREFIX) && !wanted.has(name));
}

/** Lines for `ip -batch` and `bridge -batch`. There are none when the devices are as planned. */
export interface DeviceChanges {
  links: string[];
  forwarding: string[];
  /** For `bridge` too. Each is about a port or an entry that may go by itself at any moment. */
  tidying: string[];
  /** For `ip`, once the rules that guard the network are loaded. */
  opening: string[];
}

export function deviceChanges(network: NetworkPlan, links: Link[], entries: Forwarding[]): DeviceChanges {
  const { vni, gateway, tunnel } = network;
  const bridge = links.find(({ ifname }) => ifname === network.bridge);
  if (bridge === undefined) {
    throw new Error(`the engine's bridge ${network.bridge} is not here: run the agent in the engine's own network`);
  }
  const found = links.find(({ ifname }) => ifname === tunnel.device);
  const ends = found?.linkinfo?.info_data;
  // The first release gave encrypted tunnels a source, which can be taken away while they run.
  const isUnbinding = network.encrypted && ends?.local !== undefined;
  const kept = isUnbinding || (ends?.local ?? ends?.local6) === tunnel.source ? found : undefined;
  const source = tunnel.source === undefined ? '' : ` local ${tunnel.source}`;
  const held = bridge.addr_info.flatMap(({ local, prefixlen }) => (prefixlen === 32 && local) || []);
  const virtualIps = network.virtualIps.map(({ address }) => address);
  const peers = network.peers.map(({ address }) => address);
  const known = kept ? entries.filter(({ ifname }) => ifname === tunnel.device) : [];
  const flooded = known.flatMap(({ mac, dst }) => (mac === EVERYONE && dst) || []);
  const containerPorts = links.filter(({ ifname, master }) => master === network.bridge && ifname !== tunnel.device);
  // With br_netfilter, a task that is balanced to itself needs the frame sent back out of the port that it came in by.
  const straight = containerPorts.filter(({ linkinfo }) => !linkinfo?.info_slave_data?.hairpin);
  // Tasks keep the MTU that the network began with, and the bridge would drop their frames at a narrower tunnel unannounced.
  const mtu = Math.max(network.mtu, ...containerPorts.map((port) => port.mtu));
  return {
    links: [
      found !== kept && `link delete ${tunnel.device}`,
      isUnbinding && `link set ${tunnel.device} type vxlan local 0.0.0.0`,
      !kept && `link add ${tunnel.device} type vxlan id ${vni} dstport ${tunnel.port}${source}`,
      (kept?.master !== network.bridge || kept.mtu !== mtu) &&
        `link set ${tunnel.device} mtu ${mtu} master ${network.bridge}`,
      bridge.address !== macOf(gateway) && `link set ${network.bridge} address ${macOf(gateway)}`,
      ...without(held, virtualIps).map((address) => `address delete ${address}/32 dev ${network.bridge}`),
    ].filter((line) => line !== false),
    forwarding: without(peers, flooded).map((peer) => `fdb append ${EVERYONE} dev ${tunnel.device} dst ${peer}`),
    tidying: [
      ...known
        .filter((entry) => isStale(entry, network, peers))
        .map(({ mac, dst }) => `fdb delete ${mac} dev ${tunnel.device} ${dst ? `dst ${dst} self` : 'master'}`),
      ...straight.map(({ ifname }) => `link set dev ${ifname} hairpin on`),
    ],
    opening: [
      ...(kept?.flags.includes('UP') ? [] : [`link set ${tunnel.device} up`]),
      ...without(virtualIps, held).map((address) => `address add ${address}/32 dev ${network.bridge}`),
    ],
  };
}

/** The tunnel learns where MACs are. What it learnt is forgotten when an address has moved, or its node has gone. */
function isStale({ mac, dst }: Forwarding, { whereabouts }: NetworkPlan, peers: string[]): boolean {
  if (dst === undefined) return whereabouts.get(mac) === 'here';
  return !peers.includes(dst) || (whereabouts.get(mac) ?? dst) !== dst;
}

function without(items: string[], others: string[]): string[] {
  const excluded = new Set(others);
  return unique(items).filter((item) => !excluded.has(item));
}
