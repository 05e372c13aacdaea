import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';
import { unique } from '../../../core/util/collections.ts';
import { messageOf } from '../../../core/util/log.ts';
import { isInstalled, run, succeeds } from './commands.ts';
import { readLinks, underlayOf } from './devices.ts';
import { ruleset } from './ruleset.ts';

const PACKAGES = { ip: 'iproute2', bridge: 'iproute2', ss: 'iproute2', nft: 'nftables' };
const PROBE = 'sl-probe';
const SAMPLE_RESOLVERS = { ports: { tcp: 1, udp: 1, engine: 2 }, upstream: ['127.0.0.53'], diverted: ['web'] };

/** Why the node cannot carry overlays, if it cannot. */
export async function overlayObstacle(address: string): Promise<string | undefined> {
  if (process.platform !== 'linux') return 'overlay networks need Linux';
  const missing = Object.entries(PACKAGES).flatMap(([program, name]) => (isInstalled(program) ? [] : name));
  if (missing.length > 0) return `install ${unique(missing).join(' and ')} for overlay networks`;
  const unfit = isIPv6(address) ? await ipv6Obstacle(ipaddr.parse(address).toString()) : undefined;
  if (unfit !== undefined) return unfit;
  try {
    await run('nft', ['--check', '--file', '-'], ruleset([], SAMPLE_RESOLVERS, 0));
  } catch (error) {
    return /not permitted|must be root/i.test(messageOf(error))
      ? 'run the agent as root for overlay networks'
      : `overlay networks need a kernel with nftables for ip and bridge (${messageOf(error)})`;
  }
  const hasVxlan = await canCreate('vxlan', 'id', '16777215', 'dstport', '1');
  return hasVxlan ? undefined : 'overlay networks need a kernel with VXLAN';
}

/** A tunnel learns its family from its own address. */
async function ipv6Obstacle(address: string): Promise<string | undefined> {
  if (ipaddr.parse(address).range() === 'linkLocal') {
    return `overlay networks cannot use the link-local address ${address}; give another --advertise-addr`;
  }
  if (underlayOf(await readLinks(), address).mtu !== undefined) return undefined;
  return `overlay networks need an IPv6 --advertise-addr that this host has, and it has no ${address}`;
}

/** Why a node that can carry overlays cannot encrypt them, if it cannot. */
export async function encryptionObstacle(): Promise<string | undefined> {
  if (!isInstalled('wg')) return 'install wireguard-tools for encrypted networks';
  if ((isInstalled('wireguard-go') && existsSync('/dev/net/tun')) || (await canCreate('wireguard'))) return undefined;
  return 'encrypted networks need a kernel with WireGuard, or else wireguard-go and /dev/net/tun';
}

/** Only trying tells, as it is what loads the module. The device is never brought up. */
async function canCreate(...kind: string[]): Promise<boolean> {
  await succeeds('ip', ['link', 'delete', PROBE]);
  return (await succeeds('ip', ['link', 'add', PROBE, 'type', ...kind])) && succeeds('ip', ['link', 'delete', PROBE]);
}
