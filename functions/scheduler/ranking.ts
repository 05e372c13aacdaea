import { LRUCache } from 'lru-cache';
import type { KnownLedgers, Standing } from '../nodes/known-ledgers.ts';
import { pushedImages } from '../nodes/pushes.ts';
import type { Ledger, Node } from '../nodes/records.ts';
import { type Choice, isSuspect, ranked, replicasOn } from './choose.ts';
import type { Demand, Host } from './demand.ts';
import { explainRefusals, type Filter, refusalOf } from './filters.ts';
import { Tiers } from './tiers.ts';

/** What a process knows of the fleet. The ledgers' journal also names the nodes that have changed. */
export interface KnownFleet {
  readonly knownNodes: ReadonlyMap<string, Node>;
  readonly knownLedgers: KnownLedgers;
}

interface Entry {
  host: Host;
  labels: string[];
  refusal: Filter | undefined;
  /** It could take a task, and has not been failing them. */
  isSound: boolean;
}

/** Failures fade with time, and no change to a ledger says so. */
const SUSPICION_MS = 10_000;
/** Of all the rankings that a process keeps, together. */
const MAX_ENTRIES = 100_000;
/** A ranking holds on to old copies of nodes and ledgers, and most are of revisions that are never placed again. */
export const UNUSED_RANKING_MS = 10 * 60_000;

/**
 * The fleet as one demand sees it, kept from one task to the next. It takes in the least loaded nodes first, and only
 * until none of the rest could be better. After that it looks at a node again only when the node has changed.
 */
export class Ranking {
  /** How many sound nodes have each number of replicas. */
  readonly nodesWith: number[] = [];
  readonly #entries = new Map<string, Entry>();
  readonly #tiers = new Tiers();
  readonly #refused = new Map<Filter, Set<Host>>();
  #explanation: string | undefined;
  /** Every node up to this one has been taken in, and so has every node that has changed. */
  #reached: Standing | undefined;
  #isWhole = false;
  #changes: number;
  /** The nodes whose entries are of ledgers that were only supposed. */
  #supposed = new Set<string>();
  #expiresAt = Number.POSITIVE_INFINITY;
  readonly #image: string | undefined;

  constructor(
    private readonly fleet: KnownFleet,
    private readonly demand: Demand,
    private now: number,
  ) {
    this.#changes = fleet.knownLedgers.changes;
    this.#image = this.#pushedImage();
  }

  get size(): number {
    return this.#entries.size;
  }

  get usedAt(): number {
    return this.now;
  }

  get isWhole(): boolean {
    return this.#isWhole;
  }

  /** On the nodes that have been taken in. */
  get replicas(): number {
    return this.#tiers.replicas;
  }

  /** Follows the fleet's changes, unless it is cheaper or necessary to start again. */
  catchUp(now: number): boolean {
    const { knownLedgers } = this.fleet;
    const isWorthIt = this.#isWhole || knownLedgers.changes - this.#changes <= this.size;
    const isValid = now < this.#expiresAt && this.#image === this.#pushedImage();
    const changed = isWorthIt && isValid && knownLedgers.changedSince(this.#changes);
    if (!changed) return false;
    this.now = now;
    this.#changes = knownLedgers.changes;
    for (const nodeId of changed) this.#look(nodeId);
    return true;
  }

  /** Until the next call, takes these to be their nodes' ledgers. Of two for one node, the later counts. */
  suppose(ledgers: Ledger[]): this {
    const supposed = new Map(ledgers.map((ledger) => [ledger.nodeId, ledger]));
    for (const nodeId of this.#supposed) if (!supposed.has(nodeId)) this.#look(nodeId);
    for (const [nodeId, ledger] of supposed) this.#look(nodeId, ledger);
    this.#supposed = new Set(supposed.keys());
    return this;
  }

  best(): Host | undefined {
    // Any node may be the only one with its label's value, which spread preferences would put first.
    const canStopEarly = this.demand.spreadBy.length === 0;
    this.#takeInUntil((next) => canStopEarly && beats(this.#tiers.best, next));
    return this.#tiers.best?.host;
  }

  takeInAll(): void {
    this.#takeInUntil(() => false);
  }

  /** Why there is no `best`. */
  explain(): string {
    this.#explanation ??= explainRefusals(this.#refused, this.demand);
    return this.#explanation;
  }

  #takeInUntil(isEnough: (next: Standing) => boolean): void {
    while (!this.#isWhole) {
      const next = this.fleet.knownLedgers.leastLoaded(this.#reached);
      if (next && isEnough(next)) return;
      if (next && !this.#entries.has(next.nodeId)) this.#look(next.nodeId);
      this.#reached = next;
      this.#isWhole = !next;
    }
  }

  #look(nodeId: string, ledger = this.fleet.knownLedgers.all.get(nodeId)?.value): void {
    const { knownNodes } = this.fleet;
    const node = knownNodes.get(nodeId);
    const old = this.#entries.get(nodeId);
    if (old?.host.ledger === ledger && old?.host.node === node) return;
    if (old) this.#withdraw(old);
    const entry = node && ledger && this.#enter({ node, ledger, volumes: [], pushed: pushedImages(knownNodes) });
    if (old?.refusal !== entry?.refusal || old?.host.node !== entry?.host.node) this.#explanation = undefined;
  }

  #enter(host: Host): Entry {
    const { demand, now } = this;
    const refusal = refusalOf(host, demand);
    const isDoubted = !refusal && isSuspect(host, demand, now);
    const labels = demand.spreadBy.map((labelOf) => labelOf(host.node));
    const entry = { host, labels, refusal, isSound: !refusal && !isDoubted };
    const replicas = replicasOn(host, demand);
    this.#entries.set(host.node.id, entry);
    this.#tiers.set(labels, host.node.id, { replicas, best: refusal ? undefined : ranked(host, demand, now) });
    if (refusal) this.#refused.set(refusal, (this.#refused.get(refusal) ?? new Set<Host>()).add(host));
    if (isDoubted) this.#expiresAt = Math.min(this.#expiresAt, now + SUSPICION_MS);
    if (entry.isSound) this.nodesWith[replicas] = (this.nodesWith[replicas] ?? 0) + 1;
    return entry;
  }

  #withdraw({ host, labels, refusal, isSound }: Entry): void {
    const replicas = replicasOn(host, this.demand);
    this.#entries.delete(host.node.id);
    this.#tiers.set(labels, host.node.id, undefined);
    if (refusal) this.#refused.get(refusal)?.delete(host);
    if (isSound) this.nodesWith[replicas] = (this.nodesWith[replicas] ?? 0) - 1;
  }

  #pushedImage(): string | undefined {
    return pushedImages(this.fleet.knownNodes).get(this.demand.imageName ?? '');
  }
}

/** Whether the choice is better than that node could be, with no failure and no replica, and so than all after it. */
function beats(choice: Choice | undefined, { nodeId, load }: Standing): boolean {
  if (!choice) return false;
  const [failures, replicas, ownLoad = 0] = choice.rank;
  return failures === 0 && replicas === 0 && (ownLoad === load ? choice.host.node.id < nodeId : ownLoad < load);
}

/** A warm process's rankings. */
export class Rankings {
  readonly #kept = new LRUCache<Demand, Ranking>({ maxSize: MAX_ENTRIES, sizeCalculation: ({ size }) => size + 100 });
  /** It joins the others once it has been used, when its size is known. */
  #last: [Demand, Ranking] | undefined;

  constructor(private readonly fleet: KnownFleet) {}

  /** It is good until the next `await`. Volumes play no part in it, so it is not for a demand that mounts any. */
  of(demand: Demand, now: number): Ranking {
    if (this.#last) this.#kept.set(...this.#last);
    this.#dropUnusedSince(now - UNUSED_RANKING_MS);
    const known = this.#kept.get(demand);
    this.#kept.delete(demand);
    const ranking = known?.catchUp(now) ? known : new Ranking(this.fleet, demand, now);
    this.#last = [demand, ranking];
    return ranking;
  }

  #dropUnusedSince(time: number): void {
    for (;;) {
      const [oldest] = this.#kept.rvalues();
      if (!oldest || oldest.usedAt > time) return;
      this.#kept.pop();
    }
  }
}
