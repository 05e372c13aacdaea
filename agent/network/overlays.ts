import { type HeartbeatReply, NetworkMessage } from '../../core/protocol/agent.ts';
import type { NetworkView } from '../../core/protocol/networks.ts';
import { earliest, isDefined } from '../../core/util/collections.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Task } from '../contracts/task.ts';
import { type ControlPlane, parseJson } from '../control-plane/client.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import type { Scope } from '../runtime/scope.ts';
import type { StateStore } from '../runtime/state-store.ts';
import { Latch, unlessAborted } from '../runtime/waiting.ts';
import { CALL_KINDS, type Calls, type DataPlane, type LocalTask } from './data-plane.ts';
import { Directory } from './directory.ts';
import { Membership } from './membership.ts';
import { blockedNetworks } from './predecessors.ts';
import { loadNetworks, type NetworkRecord, saveNetworks } from './records.ts';

/** A firewall's reload undoes our work without a word. */
const REPAIR_EVERY_MS = 30_000;
const RETRY_MS = 5_000;

export interface OverlayPorts {
  controlPlane: ControlPlane;
  dataPlane: DataPlane;
  store: StateStore;
}

/** A task's place on one network. */
export interface Endpoint {
  view: NetworkView;
  address: string;
}

/** The node's overlay networks. It keeps them fresh and on disk, and has the data plane follow them. */
export class Overlays {
  readonly #scope: Scope;
  readonly #ports: OverlayPorts;
  readonly #directory: Directory;
  readonly #memberships = new Map<string, Membership>();
  readonly #tasks = new Map<string, { task: Task; dispossessed: Latch }>();
  readonly #saving: Reconciler;
  readonly #applying: Reconciler;
  /** A node that has never had a network leaves its host alone. */
  #isInUse = false;
  #problems = new Map<string, string>();
  #applied = new Latch();
  #turn = 0;

  constructor(scope: Scope, ports: OverlayPorts) {
    this.#scope = scope;
    this.#ports = ports;
    this.#directory = new Directory(scope, ports.controlPlane, () => this.#followDirectory());
    this.#saving = new Reconciler(scope, 'save the networks', () => this.#save());
    this.#applying = new Reconciler(scope, "set up the host's network", () => this.#apply());
  }

  /** Call it before any task is known, and `resume` once those on disk are. */
  async restore(): Promise<void> {
    const saved = await loadNetworks(this.#ports.store, this.#scope.log);
    this.#isInUse = saved !== undefined;
    this.#directory.record = saved?.directory;
    for (const record of saved?.networks ?? []) this.#join(record);
  }

  /** Rebuilds from the disk alone. */
  resume(): void {
    // To `docker network prune`, the ingress network of a node that has no task on it is unused.
    this.#ports.dataPlane.watch(() => void this.#applying.run(), this.#scope.signal);
    this.#ports.dataPlane.onUnknownNode(() => this.#directory.refresh());
    void this.#applying.run();
  }

  /** Resolves once no write or change to the host is under way. */
  async idle(): Promise<void> {
    await Promise.all([this.#saving.idle(), this.#applying.idle()]);
  }

  resync(): void {
    this.#directory.refresh();
    for (const membership of this.#memberships.values()) membership.refresh();
  }

  /** Takes any message from the node's queue. */
  receive(body: string): void {
    const message = NetworkMessage.safeParse(parseJson(body)).data;
    if (message === undefined) return;
    (message.id === undefined ? this.#directory : this.#memberships.get(message.id))?.refresh(message);
  }

  /** Each heartbeat asks about one network, in turn. */
  heartbeatQuery(): Record<string, string> {
    const network = [...this.#memberships.keys()][this.#turn++ % this.#memberships.size];
    return network === undefined ? {} : { network };
  }

  compare({ epoch, networks }: HeartbeatReply): void {
    if (networks === undefined) return;
    this.#directory.refresh({ epoch, version: networks.directory });
    if (networks.view === undefined) return;
    const { id, version } = networks.view;
    this.#memberships.get(id)?.refresh(version === null ? undefined : { epoch, version });
  }

  /** Gives a latch that opens if the node's lease turns out not to cover the task's address. */
  track(task: Task): Latch {
    const tracked = this.#tasks.get(task.id) ?? { task, dispossessed: new Latch() };
    this.#tasks.set(task.id, tracked);
    return tracked.dispossessed;
  }

  /** Resolves once the task has its addresses, they are on disk, and the host carries its networks. */
  async attach(task: Task, signal: AbortSignal): Promise<Endpoint[]> {
    const ids = networkIdsOf(task);
    await unlessAborted(Promise.all(ids.map((id) => this.#membership(id).take(task.id))), signal);
    await unlessAborted(this.#commit(), signal);
    const problem = ids.map((id) => this.#problems.get(id)).find(isDefined);
    if (problem !== undefined) throw new Error(problem);
    const endpoints = this.endpointsOf(task);
    if (endpoints.length < ids.length) throw new Error("the node's lease changed while the task was being attached");
    return endpoints;
  }

  /** For a task that runs already, whatever the disk remembers of it. */
  keep(task: Task): void {
    for (const id of networkIdsOf(task)) {
      const membership = this.#membership(id);
      membership.use(task.id);
      if (membership.record.addresses[task.id] === undefined) membership.refresh();
    }
  }

  isListed(task: Task): boolean {
    const services = this.endpointsOf(task).flatMap(({ view }) => view.services);
    return services.some(({ endpoints }) => endpoints.some(({ taskId }) => taskId === task.id));
  }

  /** Resolves once the host itself no longer balances to the task. */
  async untilUnlisted(task: Task, signal: AbortSignal): Promise<void> {
    while (this.isListed(task)) await unlessAborted(this.#applied.opened, signal);
    await unlessAborted(this.#applying.idle(), signal);
  }

  /** Fetches the views of the task's networks, in case news of them was lost. Says whether the control plane answered. */
  async refetch(task: Task): Promise<boolean> {
    const fetched = await Promise.all(networkIdsOf(task).map((id) => this.#memberships.get(id)?.refetch()));
    return fetched.every(Boolean);
  }

  /** The ways in which the task is still being called. A host that cannot tell holds no task up. */
  async callsTo(task: Task): Promise<(keyof Calls)[]> {
    const calls = await this.#ports.dataPlane.called().catch((error) => {
      this.#scope.log.warn({ reason: messageOf(error) }, 'cannot tell whether a withdrawn task still gets connections');
    });
    const addresses = this.endpointsOf(task).map(({ address }) => address);
    return CALL_KINDS.filter((kind) => calls?.[kind].some((address) => addresses.includes(address)));
  }

  detach(taskId: string): void {
    this.#tasks.delete(taskId);
    const released = [...this.#memberships.values()].filter((membership) => membership.release(taskId));
    if (released.length === 0) return;
    void this.#saving.run();
    void this.#applying.run();
  }

  detachUnknown(isKnown: (taskId: string) => boolean): void {
    const holders = [...this.#memberships.values()].flatMap(({ record }) => Object.keys(record.addresses));
    for (const taskId of holders) if (!isKnown(taskId)) this.detach(taskId);
  }

  /** For a node that was removed, and whose leases went with it. */
  async clear(): Promise<void> {
    this.#memberships.clear();
    this.#directory.record = undefined;
    await Promise.all([this.#saving.run(), this.#applying.run()]);
  }

  /** The view that the host follows, once it does. Rejects if the host does not carry the network. */
  async carried(id: string): Promise<NetworkView> {
    const view = this.#memberships.get(id)?.view;
    if (view === undefined) throw new Error('it does not carry the network just now');
    await this.#applying.idle();
    const problem = this.#problems.get(id);
    if (problem !== undefined) throw new Error(problem);
    return view;
  }

  endpointsOf(task: Task): Endpoint[] {
    return networkIdsOf(task).flatMap((id) => {
      const membership = this.#memberships.get(id);
      const [view, address] = [membership?.view, membership?.record.addresses[task.id]];
      return view === undefined || address === undefined ? [] : [{ view, address }];
    });
  }

  #followDirectory(): void {
    this.#isInUse ||= this.#directory.record?.mesh?.clients !== undefined;
    for (const id of this.#directory.common) this.#membership(id);
    for (const membership of this.#memberships.values()) membership.review();
    void this.#saving.run();
    void this.#applying.run();
  }

  #membership(id: string): Membership {
    return this.#memberships.get(id) ?? this.#join({ id, addresses: {} });
  }

  #join(record: NetworkRecord): Membership {
    const { controlPlane, dataPlane } = this.#ports;
    const { id } = record;
    const membership: Membership = new Membership(
      this.#scope,
      {
        controlPlane,
        isCommon: () => this.#directory.common.includes(id),
        isBusy: () => dataPlane.isBusy(id),
        commit: () => this.#commit(),
        dispossessed: (taskIds) => {
          for (const taskId of taskIds) this.#tasks.get(taskId)?.dispossessed.open();
        },
        ended: () => {
          if (this.#memberships.get(id) === membership) this.#memberships.delete(id);
          void this.#saving.run();
        },
      },
      record,
    );
    this.#isInUse = true;
    this.#memberships.set(id, membership);
    return membership;
  }

  async #commit(): Promise<void> {
    const [isSaved] = await Promise.all([this.#saving.run(), this.#applying.run()]);
    if (!isSaved) throw new Error("cannot write to the agent's data folder");
  }

  async #save(): Promise<void> {
    if (!this.#isInUse) return;
    const networks = [...this.#memberships.values()].map(({ record }) => record);
    await saveNetworks(this.#ports.store, { directory: this.#directory.record, networks });
  }

  async #apply(): Promise<void> {
    if (!this.#isInUse) return;
    const views = [...this.#memberships.values()].map(({ view }) => view).filter(isDefined);
    const tasks = [...this.#tasks.values()].map(({ task }) => localTask(task, this.endpointsOf(task)));
    const { presharedKey, msUntilNextKey, record } = this.#directory;
    try {
      const blocked = blockedNetworks(views);
      const wanted = { views: views.filter(({ id }) => !blocked.has(id)), tasks, presharedKey, mesh: record?.mesh };
      const problems = new Map([...blocked, ...(await this.#ports.dataPlane.apply(wanted))]);
      for (const [network, reason] of problems) {
        if (reason !== this.#problems.get(network)) this.#scope.log.warn({ network }, reason);
      }
      this.#problems = problems;
    } catch (error) {
      this.#problems = new Map(views.map(({ id }) => [id, `cannot set up the host's network: ${messageOf(error)}`]));
      throw error;
    } finally {
      this.#applied.open();
      this.#applied = new Latch();
    }
    const pauseMs = this.#problems.size > 0 ? RETRY_MS : REPAIR_EVERY_MS;
    this.#applying.runAfter(earliest([pauseMs, msUntilNextKey]) ?? pauseMs);
  }
}

function networkIdsOf({ spec }: Task): string[] {
  return (spec.networks ?? []).map(({ id }) => id);
}

function localTask({ spec }: Task, endpoints: Endpoint[]): LocalTask {
  return {
    addresses: endpoints.map(({ view, address }) => ({ networkId: view.id, address })),
    hasOwnResolvers: !!spec.template.ContainerSpec?.DNSConfig?.Nameservers?.length,
  };
}
