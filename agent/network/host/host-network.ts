import { writeFile } from 'node:fs/promises';
import { isIPv4 } from 'node:net';
import type { NodeNetworking } from '../../../core/engine/node.ts';
import { messageOf } from '../../../core/util/log.ts';
import type { Engine } from '../../engine/engine.ts';
import { followEvents } from '../../engine/events.ts';
import type { StateStore } from '../../runtime/state-store.ts';
import type { Calls, DataPlane, NodeNetworks, PeerPath } from '../data-plane.ts';
import { encryptionObstacle, overlayObstacle } from './capabilities.ts';
import { isInstalled, run, runBatch } from './commands.ts';
import {
  addressesOf,
  deviceChanges,
  type Link,
  readForwarding,
  readLinks,
  strayTunnels,
  underlayOf,
} from './devices.ts';
import { setDockerRules } from './docker-chains.ts';
import { Encryption } from './encryption.ts';
import { type EngineNetwork, EngineNetworks, isBuiltFrom } from './engine-networks.ts';
import { dropStaleFlows } from './flows.ts';
import { Ipv6Ports } from './ipv6-ports.ts';
import type { HeldPort } from './listeners.ts';
import { NodeDns, type NodeDnsPorts } from './node-dns.ts';
import { type NetworkPlan, planNetworks } from './plan.ts';
import { PortWatch } from './port-watch.ts';
import { publishedBy } from './ports.ts';
import { removeIpv6Rules, removeNetworking } from './removal.ts';
import { CALL_SETS } from './rules/calls.ts';
import type { Resolvers } from './rules/dns.ts';
import { hasIpv6Rules, ruleset, TABLE } from './ruleset.ts';
import { socketProber } from './socket-prober.ts';

/** Rules that have not changed are loaded again after this long, in case something has flushed them. */
const RULES_TRUSTED_MS = 25_000;

export interface HostPorts extends NodeDnsPorts {
  engine: Engine;
  store: StateStore;
  address(): Promise<string>;
}

/** The data plane of a Linux host. It compares what is there with the plan each time, and changes the difference. */
export class HostNetwork implements DataPlane {
  readonly prober = socketProber;
  readonly #ports: HostPorts;
  readonly #engineNetworks: EngineNetworks;
  readonly #encryption: Encryption;
  readonly #dns: NodeDns;
  readonly #portWatch: PortWatch;
  readonly #ipv6Ports: Ipv6Ports;
  #description: Promise<NodeNetworking> | undefined;
  #loaded: { rules: string; networks: NetworkPlan[]; at: number } | undefined;
  /** The engine's networks when it last answered. */
  #built: EngineNetwork[] | undefined;
  #isClear = false;
  #called: Promise<Calls> | undefined;

  constructor(ports: HostPorts) {
    this.#ports = ports;
    this.#engineNetworks = new EngineNetworks(ports.engine);
    this.#dns = new NodeDns(ports);
    this.#encryption = new Encryption(ports);
    this.#portWatch = new PortWatch(ports);
    this.#ipv6Ports = new Ipv6Ports(ports);
  }

  /** What was missing is looked for again, so installing it needs no restart. */
  async describe(): Promise<NodeNetworking> {
    const previous = this.#description?.catch(() => undefined) ?? Promise.resolve(undefined);
    this.#description = previous.then((known) => (known?.Encryption ? known : this.#examine(known)));
    const abilities = await this.#description;
    if (!abilities.Overlay) return abilities;
    const TakenPorts = await this.#portWatch.report();
    return { ...abilities, ...this.#encryption.describe(), TakenPorts };
  }

  onDescriptionChange(listener: () => void): void {
    this.#portWatch.onClashChange = listener;
    this.#encryption.onDescriptionChange = listener;
  }

  onUnknownNode(listener: () => void): void {
    this.#encryption.onUnknownNode = listener;
  }

  watch(listener: () => void, signal: AbortSignal): void {
    const { clock, random, log, engine } = this.#ports;
    void followEvents({ clock, random, log, signal }, engine, { type: ['network'], event: ['destroy'] }, listener);
    this.#portWatch.watch(listener, signal);
    this.#ipv6Ports.proxy.onLoss = listener;
    this.#dns.resolver.onLoss = listener;
  }

  async isBusy(networkId: string): Promise<boolean> {
    const network = (await this.#engineNetworks.list()).find(({ id }) => id === networkId);
    return network !== undefined && this.#engineNetworks.isBusy(network);
  }

  /** Tasks that stop together share one look. */
  called(): Promise<Calls> {
    const list = async (name: string): Promise<string[]> =>
      (await run('nft', [`list set bridge ${TABLE} ${name}`])).split(/[\s,]+/).filter(isIPv4);
    this.#called ??= Promise.all([list(CALL_SETS.direct), list(CALL_SETS.balanced)])
      .then(([direct, balanced]) => ({ direct, balanced }))
      .finally(() => {
        this.#called = undefined;
      });
    return this.#called;
  }

  paths(): Promise<Map<string, PeerPath>> {
    return this.#encryption.paths();
  }

  async apply(state: NodeNetworks): Promise<Map<string, string>> {
    const { Overlay, Missing } = await (this.#description ?? this.describe());
    if (!Overlay) return new Map(state.views.map(({ id }) => [id, `this node has no overlay networks: ${Missing}`]));
    // First, as names may not be resolving.
    const resolvers = await this.#dns.apply(state);
    const taken = await this.#portWatch.publish(state.views.flatMap(({ services }) => services.flatMap(publishedBy)));
    if (state.views.length === 0) {
      this.#loaded = undefined;
      this.#built = undefined;
      await this.#ipv6Ports.proxy.dismiss();
      const isRelay = this.#encryption.isRelay(state);
      if (isRelay || this.#encryption.isRunning) await this.#encrypt([], state, await readLinks());
      this.#isClear ||= (await removeNetworking(this.#ports.engine, { isRelay })).length === 0;
      this.#encryption.confirm();
      return new Map();
    }
    this.#isClear = false;
    return this.#build(state, taken, resolvers);
  }

  /** Traffic and DNS go on. */
  async close(): Promise<void> {
    await Promise.all([this.#dns.resolver.close(), this.#ipv6Ports.proxy.close(), this.#encryption.close()]);
  }

  async #examine(known: NodeNetworking | undefined): Promise<NodeNetworking> {
    const { address, log } = this.#ports;
    const noOverlay = known?.Overlay ? undefined : await overlayObstacle(await address());
    const Missing = noOverlay ?? (await encryptionObstacle());
    if (Missing !== undefined && Missing !== known?.Missing) log[noOverlay ? 'warn' : 'info']({}, Missing);
    if (noOverlay === undefined && !known?.Overlay && !isInstalled('conntrack')) {
      log.warn({}, 'install conntrack, or a UDP client that keeps sending will stay with a task that has gone');
    }
    if (Missing !== undefined) return { Overlay: noOverlay === undefined, Encryption: false, Missing };
    await this.#encryption.enable();
    return { Overlay: true, Encryption: true };
  }

  /** One network's trouble is kept from the others. */
  async #build(state: NodeNetworks, taken: HeldPort[], resolvers: Resolvers | undefined): Promise<Map<string, string>> {
    const problems = new Map<string, string>();
    const attempt = (networks: NetworkPlan[], work: () => Promise<unknown>): Promise<unknown> =>
      work().catch((error) => {
        for (const { id, name } of networks) problems.set(id, `cannot set up network ${name}: ${messageOf(error)}`);
      });

    let links = await readLinks();
    const planned = planNetworks(state, underlayOf(links, await this.#ports.address()), taken);
    const missing = this.#isBuilt(planned, links) ? [] : await this.#clearWayFor(planned);
    for (const network of missing) await attempt([network], () => this.#engineNetworks.create(network));
    if (missing.length > 0) {
      this.#built = await this.#engineNetworks.list().catch(() => this.#built);
      links = await readLinks();
    }
    const networks = planned.filter(({ id }) => !problems.has(id));

    const strays = strayTunnels(links, networks).map((device) => `link delete ${device}`);
    await runBatch('ip', strays);
    const encrypted = networks.filter((network) => network.encrypted);
    await attempt(encrypted, () => this.#encrypt(encrypted, state, links));

    const forwarding = await readForwarding();
    const openings = new Map<NetworkPlan, string[]>();
    for (const network of networks) {
      await attempt([network], async () => {
        const changes = deviceChanges(network, links, forwarding);
        await runBatch('ip', changes.links);
        await runBatch('bridge', changes.forwarding);
        await runBatch('bridge', changes.tidying, '-force').catch((err) =>
          this.#ports.log.debug({ err }, 'cannot tidy'),
        );
        openings.set(network, changes.opening);
      });
    }
    await this.#loadRules(await this.#ipv6Ports.apply(networks, links), resolvers, links);
    for (const [network, opening] of openings) await attempt([network], () => open(network, opening));
    if (encrypted.every(({ id }) => !problems.has(id))) this.#encryption.confirm();
    return problems;
  }

  /** Most changes are of endpoints, and must not wait for an engine that is busy starting containers. */
  #isBuilt(planned: NetworkPlan[], links: Link[]): boolean {
    const isThere = (plan: NetworkPlan): boolean =>
      links.some(({ ifname }) => ifname === plan.bridge) && !!this.#built?.some((it) => isBuiltFrom(it, plan));
    return this.#built?.length === planned.length && planned.every(isThere);
  }

  /** Removes the engine's networks that are not as planned, and gives the plans that it lacks. */
  async #clearWayFor(planned: NetworkPlan[]): Promise<NetworkPlan[]> {
    try {
      this.#built = await this.#engineNetworks.list();
      for (const network of this.#built) {
        if (!planned.some((plan) => isBuiltFrom(network, plan))) await this.#engineNetworks.remove(network);
      }
    } catch (error) {
      // While the engine is away its bridges stay, and ingress must go on following the other nodes' tasks.
      if (this.#built === undefined) throw error;
      this.#ports.log.debug({ err: error }, "cannot review the engine's networks");
    }
    return planned.filter((plan) => !this.#built?.some((network) => isBuiltFrom(network, plan)));
  }

  async #encrypt(networks: NetworkPlan[], state: NodeNetworks, links: Link[]): Promise<void> {
    if (networks.length > 0 && !this.#encryption.isEnabled) throw new Error((await this.#description)?.Missing);
    await this.#encryption.apply(networks, state, links).catch((error) => {
      if (networks.length > 0) throw error;
      this.#ports.log.warn({ reason: messageOf(error) }, 'cannot relay for other nodes');
    });
  }

  async #loadRules(networks: NetworkPlan[], resolvers: Resolvers | undefined, links: Link[]): Promise<void> {
    const { clock, random, log } = this.#ports;
    const rules = ruleset(networks, resolvers, 0);
    const isChanged = rules !== this.#loaded?.rules;
    if (!isChanged && clock.now() - (this.#loaded?.at ?? 0) < RULES_TRUSTED_MS) return;
    await run('nft', ['--file', '-'], ruleset(networks, resolvers, random(2 ** 30)));
    if (!hasIpv6Rules(rules) && (!this.#loaded || hasIpv6Rules(this.#loaded.rules))) await removeIpv6Rules();
    await setDockerRules(true);
    if (isChanged) await dropStaleFlows(log, networks, links.flatMap(addressesOf), this.#loaded?.networks);
    this.#loaded = { rules, networks, at: clock.now() };
  }
}

async function open({ ingress, bridge }: NetworkPlan, commands: string[]): Promise<void> {
  await runBatch('ip', commands);
  // Lets a connection to a published port on 127.0.0.1 leave the host.
  if (ingress) await writeFile(`/proc/sys/net/ipv4/conf/${bridge}/route_localnet`, '1');
}
