import pLimit from 'p-limit';
import type { Mesh } from '../../../core/protocol/mesh.ts';
import type { Scope } from '../../runtime/scope.ts';
import type { PeerPath } from '../data-plane.ts';
import { RELAY_MTU } from '../mesh/choice.ts';
import { Pathfinder } from '../mesh/pathfinder.ts';
import { ProbeCodec } from '../mesh/probe.ts';
import { ProbeSocket } from '../mesh/probe-socket.ts';
import { planRoster } from '../mesh/roster.ts';
import { run } from './commands.ts';
import type { Link } from './devices.ts';
import { setRelayRule } from './docker-chains.ts';
import { meshRules } from './mesh-rules.ts';
import type { NetworkPlan } from './plan.ts';
import type { KeyPair } from './wireguard.ts';
import { type DevicePlan, WireGuardDevice } from './wireguard-device.ts';

/** Rules that have not changed are loaded again after this long, in case something has flushed them. */
const RULES_TRUSTED_MS = 25_000;

interface MeshNeeds {
  /** The encrypted ones. A relay may have none. */
  networks: NetworkPlan[];
  mesh: Mesh | undefined;
  presharedKey: string;
  /** The node's own, the advertised one first. */
  addresses: string[];
}

interface Parts {
  codec: ProbeCodec;
  socket: ProbeSocket;
  device: WireGuardDevice;
  pathfinder: Pathfinder;
}

/** WireGuard, and the search for paths through NAT. */
export class MeshHost {
  readonly #end = new AbortController();
  readonly #scope: Scope;
  readonly #keys: KeyPair;
  readonly #unknownNode: () => void;
  readonly #oneAtATime = pLimit(1);
  #parts: Parts | undefined;
  #relayPlace: number | undefined;
  #ingressBridge: string | undefined;
  #running: Promise<void> | undefined;
  #loaded: { rules: string; at: number } | undefined;

  constructor({ clock, random, log }: Omit<Scope, 'signal'>, keys: KeyPair, unknownNode: () => void) {
    this.#scope = { clock, random, log, signal: this.#end.signal };
    this.#keys = keys;
    this.#unknownNode = unknownNode;
  }

  async apply({ networks, mesh, presharedKey, addresses }: MeshNeeds, links: Link[]): Promise<void> {
    const neighbours = networks.flatMap(({ peers }) => peers.flatMap(({ neighbour }) => neighbour ?? []));
    const roster = planRoster({ publicKey: this.#keys.publicKey, addresses }, neighbours, mesh);
    const mtu = Math.max(...networks.map(({ tunnel }) => tunnel.mtu), roster.place === undefined ? 0 : RELAY_MTU);
    const plan = { roster, presharedKey, mtu: mtu || RELAY_MTU, address: addresses[0] ?? '' };
    this.#parts ??= await this.#assemble(plan);
    const { codec, socket, device, pathfinder } = this.#parts;
    codec.presharedKey = presharedKey;
    this.#relayPlace = roster.place;
    this.#ingressBridge = networks.find(({ ingress }) => ingress)?.bridge;
    await this.#oneAtATime(() => this.#loadRules(socket, device));
    await device.apply(plan, links);
    pathfinder.follow(roster, plan.mtu);
    this.#running ??= pathfinder.run();
  }

  async paths(): Promise<Map<string, PeerPath>> {
    return this.#parts?.pathfinder.paths() ?? new Map();
  }

  /** The device and its paths stay as they are. */
  async close(): Promise<void> {
    this.#end.abort();
    await this.#running;
  }

  async #assemble(plan: DevicePlan): Promise<Parts> {
    const codec = new ProbeCodec(this.#keys, plan.presharedKey);
    const socket = await ProbeSocket.open(this.#scope, codec);
    const device = new WireGuardDevice(this.#keys, plan);
    const ports = {
      prepare: async (): Promise<void> => {
        // A firewall's reload takes our rules away. Peers would soon mistake the socket's own port for WireGuard's.
        if (!(await socket.sharesPort())) this.#loaded = undefined;
        if (!this.#scope.signal.aborted) await this.#oneAtATime(() => this.#loadRules(socket, device));
      },
      read: device.read.bind(device),
      steer: device.steer.bind(device),
      send: socket.send.bind(socket),
    };
    const pathfinder = new Pathfinder(this.#scope, ports, plan.roster, plan.mtu);
    socket.listen({
      knows: (publicKey) => pathfinder.knows(publicKey),
      receive: (publicKey, probe, from) => pathfinder.receive(publicKey, probe, from),
      unknownNode: this.#unknownNode,
    });
    return { codec, socket, device, pathfinder };
  }

  async #loadRules(socket: ProbeSocket, { narrowestMtu: mtu }: WireGuardDevice): Promise<void> {
    const [relayPlace, bridge] = [this.#relayPlace, this.#ingressBridge];
    const rules = meshRules({
      probePort: socket.port,
      relayPlace,
      ingress: bridge && mtu ? { bridge, mtu } : undefined,
    });
    const now = this.#scope.clock.now();
    if (rules === this.#loaded?.rules && now - this.#loaded.at < RULES_TRUSTED_MS) return;
    await run('nft', ['--file', '-'], rules);
    await setRelayRule(relayPlace !== undefined);
    this.#loaded = { rules, at: now };
  }
}
