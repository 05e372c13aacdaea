import type { Position } from '../../core/protocol/agent.ts';
import { type Lease, MAX_ADDRESSES_PER_LEASE, NetworkRefusal, type NetworkView } from '../../core/protocol/networks.ts';
import { messageOf } from '../../core/util/log.ts';
import { TaskFailure } from '../contracts/task.ts';
import { type ControlPlane, Refusal } from '../control-plane/client.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import type { Scope } from '../runtime/scope.ts';
import { chooseAddress, spareBlocks, usableAddresses } from './addresses.ts';
import type { NetworkRecord } from './records.ts';

/** What is not needed is kept this long, as a task that has ended is often replaced on the same node. */
const LINGER_MS = 3_000;

export interface MembershipPorts {
  controlPlane: Pick<ControlPlane, 'leaseNetwork' | 'endLease' | 'networkView'>;
  /** Whether the directory asks every node to carry the network. */
  isCommon(): boolean;
  isBusy(): Promise<boolean>;
  /** Resolves once the record is on disk and the host follows it. */
  commit(): Promise<void>;
  /** These tasks hold addresses that are no longer this node's. */
  dispossessed(taskIds: string[]): void;
  /** Nothing of the network is left on the node. */
  ended(): void;
}

/** A node's part in one network: its lease, its view and its tasks' addresses. It makes one call at a time. */
export class Membership {
  readonly record: NetworkRecord;
  readonly #scope: Scope;
  readonly #ports: MembershipPorts;
  readonly #syncing: Reconciler;
  /** The tasks that have an address or want one. */
  readonly #users: Set<string>;
  #lastUsedAt: number;
  #lastGiven: string | undefined;
  #isStale = true;
  /** A view on disk may be an older agent's, which kept less of it, so the first is fetched whole. */
  #hasFetched = false;
  #exhaustion: string | undefined;

  constructor(scope: Scope, ports: MembershipPorts, record: NetworkRecord) {
    this.record = record;
    this.#scope = scope;
    this.#ports = ports;
    this.#users = new Set(Object.keys(record.addresses));
    this.#lastUsedAt = scope.clock.now();
    this.#syncing = new Reconciler(scope, `keep up with network ${record.id}`, () => this.#sync());
  }

  get view(): NetworkView | undefined {
    const { view, lease } = this.record;
    return view && lease && { ...view, lease };
  }

  review(): void {
    void this.#syncing.run();
  }

  /** Fetches the view, unless it is known to have reached this position. */
  refresh(position?: Position): void {
    const { view } = this.record;
    if (position !== undefined && view?.epoch === position.epoch && view.version >= position.version) return;
    void this.refetch();
  }

  /** Says whether it succeeded. */
  refetch(): Promise<boolean> {
    this.#isStale = true;
    return this.#syncing.run();
  }

  use(taskId: string): void {
    this.#users.add(taskId);
  }

  /** The control plane is asked only when the lease has no address to spare. */
  async take(taskId: string): Promise<void> {
    this.use(taskId);
    if (this.#give(taskId)) return;
    const isSynced = await this.#syncing.run();
    if (!this.#users.has(taskId) || this.#give(taskId)) return;
    if (isSynced && this.#exhaustion !== undefined) throw new TaskFailure(this.#exhaustion);
    if (isSynced) throw new Error(`waiting for an address on network ${this.record.id}`);
    const failure = this.#syncing.lastError;
    if (isRefused(failure, NetworkRefusal.exhausted, NetworkRefusal.gone)) throw new TaskFailure(failure.reason);
    throw new Error(`cannot join network ${this.record.id}: ${messageOf(failure)}`);
  }

  /** Says whether the task had a part in the network. */
  release(taskId: string): boolean {
    if (!this.#users.delete(taskId)) return false;
    delete this.record.addresses[taskId];
    this.#lastUsedAt = this.#scope.clock.now();
    this.review();
    return true;
  }

  #give(taskId: string): boolean {
    if (this.view === undefined) return false;
    if (this.record.addresses[taskId] !== undefined) return true;
    const address = chooseAddress(this.record, this.#lastGiven);
    if (address === undefined) return false;
    this.record.addresses[taskId] = address;
    this.#lastGiven = address;
    return true;
  }

  get #isNeeded(): boolean {
    return this.#users.size > 0 || this.#ports.isCommon();
  }

  async #sync(): Promise<void> {
    const { record } = this;
    await this.#finishReturning();
    const isShort = record.lease === undefined || usableAddresses(record).length < this.#users.size;
    if (this.#isNeeded && isShort) await this.#lease();
    if (record.lease !== undefined && (this.#isStale || record.view === undefined)) await this.#fetchView();

    const lingerMs = record.view?.removed ? 0 : this.#lastUsedAt + LINGER_MS - this.#scope.clock.now();
    if (lingerMs > 0 && record.lease !== undefined) return this.#syncing.runAfter(lingerMs);
    if (!this.#isNeeded && (await this.#ports.isBusy())) return this.#syncing.runAfter(LINGER_MS);
    await this.#returnSurplus();
    if (record.lease === undefined && !this.#isNeeded) this.#ports.ended();
  }

  async #lease(): Promise<void> {
    const { id, returning } = this.record;
    const addresses = Math.min(this.#users.size, MAX_ADDRESSES_PER_LEASE);
    const giveBack = returning && { revision: returning.revision, blocks: returning.blocks };
    const { lease, exhausted } = await this.#ports.controlPlane.leaseNetwork(id, { addresses, giveBack });
    this.#exhaustion = exhausted;
    this.#adopt(lease);
  }

  async #fetchView(): Promise<void> {
    const { record } = this;
    this.#isStale = false;
    try {
      record.view = await this.#ports.controlPlane.networkView(record.id, this.#hasFetched ? record.view : undefined);
      this.#hasFetched = true;
      // Only after the record on disk was lost can a task be listed at an address that the node does not know of.
      for (const { taskId, address } of record.view.services.flatMap(({ endpoints }) => endpoints)) {
        if (this.#users.has(taskId)) record.addresses[taskId] ??= address;
      }
      this.#adopt(record.view.lease);
    } catch (error) {
      this.#isStale = true;
      if (!isRefused(error, NetworkRefusal.noLease, NetworkRefusal.gone)) throw error;
      this.#adopt(undefined);
      if (this.#isNeeded) throw error;
    } finally {
      // The next view need not wait for this one to be applied. A commit that fails is retried by its owner.
      this.#ports.commit().catch(() => {});
    }
  }

  async #returnSurplus(): Promise<void> {
    const { lease, addresses } = this.record;
    if (lease === undefined) return;
    const isWhole = !this.#isNeeded;
    const blocks = spareBlocks(lease, Object.values(addresses), this.#users.size);
    if (!isWhole && blocks.length === 0) return;
    this.record.returning = { revision: lease.revision, blocks, isWhole };
    if (isWhole) this.record.view = undefined;
    await this.#finishReturning();
  }

  /** A request that got no answer may yet arrive, so it is repeated before the lease is trusted again. */
  async #finishReturning(): Promise<void> {
    const { id, returning } = this.record;
    if (returning === undefined) return;
    await this.#ports.commit();
    try {
      if (returning.isWhole) this.#adopt((await this.#ports.controlPlane.endLease(id, returning.revision)).lease);
      else await this.#lease();
    } catch (error) {
      if (!isRefused(error, ...Object.values(NetworkRefusal))) throw error;
      this.#isStale = true;
      this.record.returning = undefined;
      // Whatever became of the blocks, the next view tells.
      this.record.view = undefined;
    }
    if (returning.isWhole && this.record.lease !== undefined) this.review();
    await this.#ports.commit();
  }

  #adopt(lease: Lease | undefined): void {
    Object.assign(this.record, { lease, returning: undefined });
    if (lease === undefined) this.record.view = undefined;
    const usable = new Set(usableAddresses(this.record));
    const lost = Object.entries(this.record.addresses).filter(([, address]) => !usable.has(address));
    this.#ports.dispossessed(lost.map(([taskId]) => taskId));
  }
}

function isRefused(error: unknown, ...codes: string[]): error is Refusal {
  return error instanceof Refusal && error.code !== undefined && codes.includes(error.code);
}
