import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { isIPv4 } from 'node:net';
import { z } from 'zod';
import { count, text } from '../../../core/engine/scalars.ts';
import { chunks, isDefined } from '../../../core/util/collections.ts';
import { digest } from '../../../core/util/ids.ts';
import { partsOf, tunnelAddress } from '../mesh/addresses.ts';
import type { PeerStatus } from '../mesh/contact.ts';
import type { Steering } from '../mesh/pathfinder.ts';
import { ownAddresses, type Roster } from '../mesh/roster.ts';
import { WIREGUARD_PREFIX } from '../names.ts';
import { ENVIRONMENT, run, runBatch, succeeds } from './commands.ts';
import type { Link } from './devices.ts';
import { shun } from './mesh-rules.ts';
import { hasRule, type KeyPair, ROUTING_RULE, ROUTING_TABLE, removeDevices } from './wireguard.ts';
import { configurationChanges, type Dump, parseDump } from './wireguard-config.ts';

const LOOSE_REVERSE_PATH = '2';
/** Some routers forget a mapping after 30 s. */
const KEEPALIVE_SECONDS = 20;
const PEERS_PER_COMMAND = 500;

const Routes = z.array(z.object({ dst: text, metrics: z.array(z.object({ mtu: count.optional() })).optional() }));

export interface DevicePlan {
  roster: Roster;
  presharedKey: string;
  mtu: number;
  /** The advertised address. Agents of the first release know this node by it, inside WireGuard too. */
  address: string;
}

/** The one WireGuard device that carries all of a node's encrypted networks, and what it relays. */
export class WireGuardDevice {
  readonly #keys: KeyPair;
  readonly #name: string;
  #plan: DevicePlan;
  /** By tunnel address, for the peers that have a route of their own. */
  #mtus = new Map<string, number>();

  constructor(keys: KeyPair, plan: DevicePlan) {
    this.#keys = keys;
    this.#plan = plan;
    // wireguard-go's control sockets share one folder, whatever namespace their devices are in.
    this.#name = `${WIREGUARD_PREFIX}${digest(keys.publicKey).slice(-8)}`;
  }

  async apply(plan: DevicePlan, links: Link[]): Promise<void> {
    this.#plan = plan;
    const link = links.find(({ ifname }) => ifname === this.#name);
    if (link === undefined) {
      await removeDevices(links);
      await createDevice(this.#name);
    }
    await this.#configure();
    // Old agents are routed by the plain link, so their packets would fail the strict check.
    await writeFile(`/proc/sys/net/ipv4/conf/${this.#name}/rp_filter`, LOOSE_REVERSE_PATH);
    await this.#route(link);
  }

  async read(): Promise<Map<string, PeerStatus>> {
    const { roster, mtu } = this.#plan;
    const mtuOf = (key: string): number => this.#mtus.get(tunnelAddress(roster.peers.get(key)?.number ?? 0)) ?? mtu;
    return new Map([...(await this.#dump()).peers].map(([key, peer]) => [key, { ...peer, mtu: mtuOf(key) }]));
  }

  async steer(changes: Steering[]): Promise<void> {
    const resized = changes.flatMap(({ peer, mtu }) => (mtu ? { to: tunnelAddress(peer.number), mtu } : []));
    // VXLAN tells a task whose packet is too large for its route, or else fragments it before it is encrypted.
    await runBatch(
      'ip',
      resized.map(({ to, mtu }) => `route replace ${to} ${this.#viaTunnel} mtu lock ${mtu}`),
    );
    for (const { to, mtu } of resized) this.#mtus.set(to, mtu);

    const left = changes.flatMap(({ leaving }) => (leaving ? partsOf(leaving).address : []));
    if (left.length > 0) await run('nft', [shun(left)]);
    await this.#set(changes.map(settingsOf).filter(isDefined));
  }

  /** Of the narrowest path, if any is narrower than the device. */
  get narrowestMtu(): number | undefined {
    const narrowest = Math.min(...this.#mtus.values());
    return narrowest < this.#plan.mtu ? narrowest : undefined;
  }

  get #viaTunnel(): string {
    return `dev ${this.#name} src ${tunnelAddress(this.#plan.roster.number)} table ${ROUTING_TABLE}`;
  }

  async #dump(): Promise<Dump> {
    return parseDump(await run('wg', ['show', this.#name, 'dump']));
  }

  async #configure(): Promise<void> {
    const { roster, presharedKey } = this.#plan;
    const { additions, removals } = configurationChanges(await this.#dump(), this.#keys, roster, presharedKey);
    await this.#set(removals.map((key) => ['peer', key, 'remove']));
    if (additions !== '') await run('wg', ['addconf', this.#name, '/dev/stdin'], additions);
  }

  async #set(peers: string[][]): Promise<void> {
    for (const some of chunks(peers, PEERS_PER_COMMAND)) await run('wg', ['set', this.#name, ...some.flat()]);
  }

  async #route(link: Link | undefined): Promise<void> {
    const { roster, mtu, address } = this.#plan;
    const device = this.#name;
    const wanted = [...ownAddresses(roster), ...(isIPv4(address) ? [`${address}/32`] : [])];
    const held = (link?.addr_info ?? []).flatMap(({ local = '', prefixlen }) =>
      isIPv4(local) ? `${local}/${prefixlen}` : [],
    );
    await runBatch('ip', [
      ...held.filter((it) => !wanted.includes(it)).map((it) => `address delete ${it} dev ${device}`),
      ...wanted.filter((it) => !held.includes(it)).map((it) => `address add ${it} dev ${device}`),
      `link set ${device} mtu ${mtu} up`,
      `route replace default dev ${device} ${isIPv4(address) ? `src ${address} ` : ''}table ${ROUTING_TABLE}`,
      `route replace ${tunnelAddress(0)}/8 ${this.#viaTunnel}`,
      ...((await hasRule()) ? [] : [`rule add ${ROUTING_RULE}`]),
    ]);

    const routes = Routes.parse(JSON.parse(await run('ip', ['-json', 'route', 'show', 'table', `${ROUTING_TABLE}`])));
    this.#mtus = new Map(routes.flatMap(({ dst, metrics }) => (metrics?.[0]?.mtu ? [[dst, metrics[0].mtu]] : [])));
    const present = new Set([...roster.peers.values()].map(({ number }) => tunnelAddress(number)));
    const strays = [...this.#mtus.keys()].filter((to) => !present.has(to));
    await runBatch(
      'ip',
      strays.map((to) => `route delete ${to} table ${ROUTING_TABLE}`),
    );
    for (const to of strays) this.#mtus.delete(to);
  }
}

function settingsOf({ peer, endpoint, isKeptAlive }: Steering): string[] | undefined {
  const settings = [
    ...(endpoint === undefined ? [] : ['endpoint', endpoint]),
    ...(isKeptAlive === undefined ? [] : ['persistent-keepalive', isKeptAlive ? `${KEEPALIVE_SECONDS}` : 'off']),
  ];
  return settings.length > 0 ? ['peer', peer.publicKey, ...settings] : undefined;
}

async function createDevice(device: string): Promise<void> {
  if (await succeeds('ip', ['link', 'add', device, 'type', 'wireguard'])) return;
  // It forks once the device is ready. In a session of its own and holding none of our pipes, it outlives the agent.
  const child = spawn('wireguard-go', [device], { detached: true, stdio: 'ignore', env: ENVIRONMENT });
  const [status] = await once(child, 'exit');
  if (status !== 0) throw new Error(`wireguard-go could not make ${device}; run it by hand to see why`);
}
