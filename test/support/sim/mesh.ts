import { createHash } from 'node:crypto';
import { expect } from 'vitest';
import { endpointOf, isDirect, relayedAddress, relayOf, tunnelAddress } from '../../../agent/network/mesh/addresses.ts';
import type { PeerStatus } from '../../../agent/network/mesh/contact.ts';
import { Pathfinder } from '../../../agent/network/mesh/pathfinder.ts';
import type { Probe } from '../../../agent/network/mesh/probe.ts';
import { planRoster, type Roster } from '../../../agent/network/mesh/roster.ts';
import type { MeshNode } from '../../../core/protocol/mesh.ts';
import { nodeNumber } from '../../../core/protocol/mesh.ts';
import type { Random } from '../../../core/util/ids.ts';
import { VirtualClock } from '../virtual-clock.ts';

export type Site = 'public' | 'port-keeping' | 'port-randomising';

const quiet = () => {};
const fail = (fields: object) => expect.unreachable(JSON.stringify(fields));
const log = { debug: quiet, info: quiet, warn: fail, error: fail };

const MAPPING_MS = 30_000;
const KEEPALIVE_MS = 20_000;
const DEVICE_MTU = 1440;

/** A host, with its router if it has one, and a WireGuard device that roams as the real one does. */
export class MeshHost implements MeshNode {
  readonly publicKey: string;
  readonly addresses: string[];
  readonly device = new Map<string, PeerStatus>();
  /** By the endpoint that was sent to. */
  readonly mappings = new Map<string, { port: number; until: number }>();
  publicAddress: string;
  pathMtu = 1500;
  probesSent = 0;
  roster!: Roster;
  agent: { pathfinder: Pathfinder; stop(): void } | undefined;

  constructor(
    readonly nodeId: string,
    readonly site: Site,
    at: number,
  ) {
    this.publicKey = createHash('sha256').update(nodeId).digest('base64');
    this.publicAddress = `198.18.${at >> 8}.${at & 255}`;
    this.addresses = [site === 'public' ? this.publicAddress : `192.168.${at % 2}.2`];
  }
}

/** Production pathfinders on a model of the internet. Every host is on one network, and the first few relay. */
export class SimMesh {
  readonly clock = new VirtualClock();
  readonly hosts: MeshHost[];
  readonly relays: MeshHost[];
  readonly blocked = new Set<string>();
  lossPercent = 0;

  /** Only the first `running` hosts have a device and an agent. */
  constructor(
    sites: Site[],
    private readonly random: Random,
    { relays = 2, running = sites.length } = {},
  ) {
    this.hosts = sites.map((site, at) => new MeshHost(`n${at}`, site, at));
    this.relays = this.hosts.slice(0, relays);
    const neighbours = this.hosts.map(({ nodeId, publicKey, addresses }) => ({
      ...{ nodeId, publicKey, addresses, answersProbes: true },
      sources: [tunnelAddress(nodeNumber(publicKey))],
    }));
    for (const host of this.hosts.slice(0, running)) {
      host.roster = planRoster(host, neighbours, { relays: this.relays, renumbered: {} });
      for (const { publicKey, guess } of host.roster.peers.values()) {
        host.device.set(publicKey, { endpoint: guess, sent: 0, received: 0, isKeptAlive: false, mtu: DEVICE_MTU });
      }
      this.clock.after(random(3000), () => this.startAgent(host));
      this.keepAlive(host);
    }
  }

  startAgent(host: MeshHost): void {
    const end = new AbortController();
    const pathfinder = new Pathfinder(
      { clock: this.clock, random: this.random, log, signal: end.signal },
      {
        read: async () => new Map([...host.device].map(([key, status]) => [key, { ...status }])),
        steer: async (changes) => {
          for (const { peer, leaving, ...change } of changes)
            Object.assign(host.device.get(peer.publicKey) ?? {}, change);
        },
        send: (key, to, probe, size) => this.probe(host, key, to, probe, size),
      },
      host.roster,
      DEVICE_MTU,
    );
    host.agent = { pathfinder, stop: () => end.abort() };
    void pathfinder.run();
  }

  stopAgent(host: MeshHost): void {
    host.agent?.stop();
    host.agent = undefined;
  }

  block(a: MeshHost, b: MeshHost): void {
    this.blocked.add(`${a.nodeId} ${b.nodeId}`).add(`${b.nodeId} ${a.nodeId}`);
  }

  changeAddress(host: MeshHost): void {
    host.publicAddress = host.publicAddress.replace('198.18', '198.19');
    host.mappings.clear();
  }

  /** Whether a task's packet and the reply to it arrive. */
  talks(a: MeshHost, b: MeshHost): boolean {
    return this.tunnel(a, b) && this.tunnel(b, a);
  }

  async pathOf(a: MeshHost, b: MeshHost): Promise<string | undefined> {
    const path = (await a.agent?.pathfinder.paths())?.get(b.nodeId);
    return path?.relay ? `by ${path.relay}` : path?.kind;
  }

  private keepAlive(host: MeshHost): void {
    for (const peer of this.hosts) if (host.device.get(peer.publicKey)?.isKeptAlive) this.tunnel(host, peer);
    this.clock.after(KEEPALIVE_MS, () => this.keepAlive(host));
  }

  private probe(from: MeshHost, key: string, endpoint: string, probe: Probe, size = 0): void {
    from.probesSent++;
    const to = this.hosts.find(({ publicKey }) => publicKey === key);
    const source = to && this.carry(from, to, endpoint);
    if (!source || size > Math.min(from.pathMtu, to.pathMtu) || this.random(100) < this.lossPercent) return;
    to.agent?.pathfinder.receive(from.publicKey, probe, source);
  }

  private tunnel(from: MeshHost, to: MeshHost): boolean {
    const [there, back] = [from.device.get(to.publicKey), to.device.get(from.publicKey)];
    if (there?.endpoint === undefined) return false;
    there.sent += 100;
    const source = this.carry(from, to, there.endpoint);
    if (source && back) Object.assign(back, { endpoint: source, received: back.received + 100 });
    return !!source && !!back;
  }

  /** Where the packet seems to come from, if it arrives. A loop of relays overflows the stack. */
  private carry(from: MeshHost, to: MeshHost, endpoint: string): string | undefined {
    if (isDirect(endpoint)) return this.cross(from, to, endpoint);
    const place = relayOf(endpoint) ?? -1;
    const relay = this.relays[place];
    if (!this.tunnel(from, relay) || !this.tunnel(relay, to)) return undefined;
    return endpointOf(relayedAddress(from.roster.number, place));
  }

  private cross(from: MeshHost, to: MeshHost, endpoint: string): string | undefined {
    const now = this.clock.now();
    const open = (host: MeshHost, remote: string) => {
      const mapping = host.mappings.get(remote);
      return mapping && mapping.until > now ? mapping : undefined;
    };
    const port = open(from, endpoint)?.port ?? (from.site === 'port-randomising' ? 5000 + this.random(60_000) : 4790);
    from.mappings.set(endpoint, { port, until: now + MAPPING_MS });
    const source = `${from.publicAddress}:${port}`;
    const listening = to.site === 'public' ? 4790 : open(to, source)?.port;
    const isBlocked = this.blocked.has(`${from.nodeId} ${to.nodeId}`);
    return !isBlocked && endpoint === `${to.publicAddress}:${listening}` ? source : undefined;
  }
}
