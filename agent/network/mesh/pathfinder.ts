import { sleep } from '../../../core/util/clock.ts';
import { isDefined, unique } from '../../../core/util/collections.ts';
import { logFailure, type Scope } from '../../runtime/scope.ts';
import type { PeerPath } from '../data-plane.ts';
import { type Endpoint, endpointOf, isDirect, isMeshAddress, relayedAddress, relayOf } from './addresses.ts';
import { chooseEndpoint, type Streaks, sizesToTry } from './choice.ts';
import { Contact, type PeerStatus, type Visit } from './contact.ts';
import { MAX_TOLD, type Probe } from './probe.ts';
import type { MeshPeer, Roster } from './roster.ts';

export const ROUND_MS = 3_000;
const ANSWER_MS = 1_500;
/** Besides the relays, this many peers are probed in a round, and this many have their NAT mappings kept open. */
export const PEERS_PER_ROUND = 64;

/** What to change for one peer. */
export interface Steering {
  peer: MeshPeer;
  endpoint?: Endpoint;
  /** The relayed endpoint that is being left. Packets still on their way from it would turn WireGuard back. */
  leaving?: Endpoint;
  isKeptAlive?: boolean;
  mtu?: number;
}

export interface PathPorts {
  /** Before each round of probes. */
  prepare?(): Promise<void>;
  /** By public key. */
  read(): Promise<Map<string, PeerStatus>>;
  steer(changes: Steering[]): Promise<void>;
  send(publicKey: string, to: Endpoint, probe: Probe, size?: number): void;
}

/** Probes a node's peers, and points WireGuard at the best path to each. Traffic does not depend on its running. */
export class Pathfinder {
  readonly #scope: Scope;
  readonly #ports: PathPorts;
  readonly #contacts = new Map<string, Contact>();
  /** What to do with the answer to each ping of this round. */
  readonly #awaited = new Map<number, { publicKey: string; answered(from: Endpoint): void }>();
  #roster: Roster;
  #deviceMtu: number;

  constructor(scope: Scope, ports: PathPorts, roster: Roster, deviceMtu: number) {
    this.#scope = scope;
    this.#ports = ports;
    this.#roster = roster;
    this.#deviceMtu = deviceMtu;
  }

  follow(roster: Roster, deviceMtu: number): void {
    this.#roster = roster;
    this.#deviceMtu = deviceMtu;
    for (const key of this.#contacts.keys()) if (!roster.peers.has(key)) this.#contacts.delete(key);
  }

  /** Until the scope ends. */
  async run(): Promise<void> {
    const { clock, log, signal } = this.#scope;
    for (let failures = 0; !signal.aborted; await sleep(clock, ROUND_MS - ANSWER_MS, signal)) {
      try {
        await this.#round();
        failures = 0;
      } catch (error) {
        if (!signal.aborted) logFailure(log, failures++, error, 'look after the paths to other nodes');
      }
    }
  }

  knows(publicKey: string): boolean {
    return this.#roster.peers.has(publicKey);
  }

  receive(publicKey: string, probe: Probe, from: Endpoint): void {
    if ('pong' in probe) {
      const awaited = this.#awaited.get(probe.pong);
      if (awaited?.publicKey === publicKey) awaited.answered(probe.from);
      return;
    }
    if (!this.#isUsable(from)) return;
    this.#ports.send(publicKey, from, { pong: probe.ping, from });
    const contact = this.#contacts.get(publicKey);
    if (contact === undefined) return;
    contact.told = probe.at.filter((endpoint) => !isMeshAddress(endpoint));
    contact.isCalling ||= probe.isSearching && !contact.isSettled;
    if (isDirect(from)) contact.source = from;
  }

  /** By node ID. */
  async paths(): Promise<Map<string, PeerPath>> {
    await this.#observe();
    return new Map(this.#peers.map((peer) => [peer.nodeId, this.#pathTo(peer)]));
  }

  get #peers(): MeshPeer[] {
    return [...this.#roster.peers.values()].filter(({ path }) => path !== 'theirs');
  }

  #contact({ publicKey }: MeshPeer): Contact {
    const contact = this.#contacts.get(publicKey) ?? new Contact(this.#scope.clock.now());
    this.#contacts.set(publicKey, contact);
    return contact;
  }

  async #observe(): Promise<void> {
    const statuses = await this.#ports.read();
    for (const peer of this.#peers) this.#contact(peer).observe(statuses.get(peer.publicKey), this.#scope.clock.now());
  }

  async #round(): Promise<void> {
    const { clock, signal } = this.#scope;
    await this.#ports.prepare?.();
    if (this.#peers.length === 0) return;
    if (this.#peers.some((peer) => this.#contact(peer).status === undefined)) await this.#observe();
    const seenAt = this.#relaysAnd(this.#peers).map((peer) => this.#contact(peer).seenAt);
    const at = unique(seenAt.filter(isDefined)).slice(0, MAX_TOLD);
    const probed = this.#peers.filter(({ path }) => path === 'probed');
    const due = this.#relaysAnd(this.#foremost(probed, (contact) => contact.urgency(clock.now())));
    const visits = new Map(due.map((peer) => [peer.publicKey, this.#visit(peer, at)]));
    await sleep(clock, ANSWER_MS, signal);
    this.#awaited.clear();
    if (signal.aborted) return;

    await this.#observe();
    const keptAlive = new Set(this.#relaysAnd(this.#foremost(this.#peers, ({ status }) => status?.received ?? 0)));
    const changes = this.#peers.map((peer) => this.#steering(peer, visits.get(peer.publicKey), keptAlive.has(peer)));
    await this.#ports.steer(changes.filter(isDefined));
  }

  #relaysAnd(peers: MeshPeer[]): MeshPeer[] {
    return unique([...this.#roster.relays.values(), ...peers]);
  }

  #foremost(peers: MeshPeer[], scoreOf: (contact: Contact) => number): MeshPeer[] {
    const scored = peers.map((peer) => ({ peer, score: scoreOf(this.#contact(peer)) }));
    return scored
      .sort((a, b) => b.score - a.score)
      .slice(0, PEERS_PER_ROUND)
      .map(({ peer }) => peer);
  }

  #visit(peer: MeshPeer, at: Endpoint[]): Visit {
    const { publicKey, number, advertised } = peer;
    const contact = this.#contact(peer);
    const relayed = [...this.#roster.relays]
      .flatMap(([place, relay]) => (relay === peer ? [] : endpointOf(relayedAddress(number, place))))
      .filter((endpoint) => this.#isUsable(endpoint));
    const isSearching = !contact.isSettled;
    const visit = contact.begin([...advertised, ...relayed], this.#scope.clock.now());
    const ping = (to: Endpoint, size: number | undefined, answered: (from: Endpoint) => void): void => {
      const id = this.#scope.random(2 ** 47);
      this.#awaited.set(id, { publicKey, answered });
      this.#ports.send(publicKey, to, { ping: id, at, isSearching }, size);
    };
    for (const endpoint of visit.asked) {
      ping(endpoint, undefined, (from) => {
        visit.answered.push(endpoint);
        if (isDirect(endpoint)) contact.seenAt = from;
      });
    }
    const { measured } = visit;
    if (measured === undefined || contact.isOutOfReach(this.#scope.clock.now()))
      return { ...visit, measured: undefined };
    for (const size of sizesToTry(this.#deviceMtu, contact.lastFit)) {
      ping(measured, size, () => {
        visit.answered.push(measured);
        visit.fit = Math.max(visit.fit, size);
      });
    }
    return visit;
  }

  /** A relay is never used through another, or two could come to wrap each other's packets without end. */
  #isUsable(endpoint: Endpoint): boolean {
    if (isDirect(endpoint)) return true;
    const leg = this.#legOf(endpoint).endpoint;
    return leg !== undefined && isDirect(leg);
  }

  #legOf(relayed: Endpoint): { relay?: string; endpoint?: Endpoint } {
    const relay = this.#roster.relays.get(relayOf(relayed) ?? -1);
    return relay ? { relay: relay.nodeId, endpoint: this.#contact(relay).status?.endpoint } : {};
  }

  #steering(peer: MeshPeer, visit: Visit | undefined, isKeptAlive: boolean): Steering | undefined {
    const contact = this.#contact(peer);
    const { status } = contact;
    if (status === undefined) return undefined;
    if (visit) contact.end(visit);
    const current = status.endpoint;
    const endpoint = this.#choose(peer, status, visit ? contact.streaks : new Map());
    const mtu = endpoint === undefined ? undefined : contact.mtuOf(endpoint, this.#deviceMtu);
    const isMoving = endpoint !== undefined && endpoint !== status.endpoint;
    const changes = {
      ...(isMoving && { endpoint }),
      ...(isMoving && current !== undefined && !isDirect(current) && isDirect(endpoint) && { leaving: current }),
      ...(isKeptAlive !== status.isKeptAlive && { isKeptAlive }),
      ...(mtu !== undefined && mtu !== status.mtu && { mtu }),
    };
    if (isMoving) {
      contact.status = { ...status, endpoint };
      const path = isDirect(endpoint) ? { endpoint } : this.#legOf(endpoint);
      this.#scope.log.info({ node: peer.nodeId, ...path }, 'changed the path to a node');
    }
    return Object.keys(changes).length > 0 ? { peer, ...changes } : undefined;
  }

  #choose(peer: MeshPeer, { endpoint, received }: PeerStatus, streaks: Streaks): Endpoint | undefined {
    const usable = new Map([...streaks].filter(([each]) => this.#isUsable(each)));
    if (endpoint === undefined || this.#isUsable(endpoint)) return chooseEndpoint(endpoint, usable, received > 0);
    // A path through a relay that is itself relayed may work for now. Between two relays, it may be a loop.
    const isRelay = [...this.#roster.relays.values()].includes(peer);
    return chooseEndpoint(undefined, usable, false) ?? (isRelay ? peer.advertised[0] : endpoint);
  }

  #pathTo(peer: MeshPeer): PeerPath {
    const contact = this.#contact(peer);
    const endpoint = contact.status?.endpoint;
    if (endpoint === undefined) return { kind: 'none' };
    if (contact.isOutOfReach(this.#scope.clock.now())) return { kind: 'none', endpoint: peer.advertised[0] };
    return isDirect(endpoint) ? { kind: 'direct', endpoint } : { kind: 'relayed', ...this.#legOf(endpoint) };
  }
}
