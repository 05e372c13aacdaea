import pLimit from 'p-limit';
import type { Clock } from '../../core/util/clock.ts';
import { isDefined, unique } from '../../core/util/collections.ts';
import type { Random } from '../../core/util/ids.ts';
import { kindOf } from '../store/partition.ts';
import { type Commit, Conflict, retrying, type Store, type Stored, sidesOf, values } from '../store/store.ts';
import type { Change } from '../store/table.ts';
import { KnownLedgers } from './known-ledgers.ts';
import { NEWS_LIFE_MS, publishNews, readNews } from './ledger-news.ts';
import type { Ledger, Node, Roster } from './records.ts';
import { ledgerKey, ledgers, nodes, rosterKey, shardOf } from './records.ts';

/** Up to this many nodes, all the ledgers cost a few read units, and are read for every placement. */
const SMALL_FLEET = 100;
const NEVER = Number.NEGATIVE_INFINITY;
const LEDGER_MAX_AGE_MS = 10_000;
/** A query reads about this many ledgers for the price of getting one. */
const LEDGERS_PER_UNIT = 8;
/** By then, the news must be late or lost. */
const MISSES_BEFORE_ALL = 5;

/** A draft of writes that include ledgers. */
interface LedgerChanges {
  nodesOfChangedTasks: string[];
  addTo(commit: Commit): Stored<Ledger>[];
}

export const EMPTY_ROSTER: Roster = { changes: 0, recent: [] };

/**
 * A warm process's copy of the nodes and their ledgers. Nodes are always current, at the price of reading the roster.
 * Ledgers may be stale, which is safe because every decision that rests on one writes it conditionally.
 */
export class Fleet {
  /** As of the last call of `nodes`. */
  knownNodes: ReadonlyMap<string, Node> = new Map();
  readonly knownLedgers = new KnownLedgers();
  private knownChanges = 0;
  /** When every ledger was last read, and when the copies were last brought up to date. Each doubt replaces it. */
  private read = { allAt: NEVER, newsAt: NEVER, isDoubted: false };
  /** Commits in a row that failed and had a stale ledger. */
  private misses = 0;
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly store: Store,
    private readonly auxiliary: Store,
    private readonly clock: Clock,
    private readonly random: Random,
  ) {}

  async nodes(): Promise<ReadonlyMap<string, Node>> {
    return retrying({ clock: this.clock, random: this.random }, async () => {
      const roster = (await this.store.get(rosterKey))?.value ?? EMPTY_ROSTER;
      if (roster.changes > this.knownChanges) await this.oneAtATime(() => this.catchUp(roster));
      return this.knownNodes;
    });
  }

  /** Every ledger, for choosing among nodes. Call `nodes` first. Those in `fresh` are read again in any case. */
  async allLedgers(fresh: string[] = []): Promise<ReadonlyMap<string, Stored<Ledger>>> {
    const { read } = this;
    const now = this.clock.now();
    const isDue = read.isDoubted || now - read.newsAt > LEDGER_MAX_AGE_MS;
    const needsAll = this.knownNodes.size <= SMALL_FLEET || now - read.allAt > NEWS_LIFE_MS;
    const stale = needsAll ? undefined : isDue ? await this.changedSince(read.newsAt) : [];
    await (stale ? this.ledgersOf([...stale, ...fresh]) : this.readEveryLedger());
    // A doubt that arose meanwhile stands.
    if (this.read === read && (isDue || !stale)) {
      this.read = { allAt: stale ? read.allAt : now, newsAt: now, isDoubted: false };
    }
    return this.knownLedgers.all;
  }

  /** These nodes' ledgers as they are now. */
  async ledgersOf(nodeIds: string[]): Promise<ReadonlyMap<string, Stored<Ledger>>> {
    const found = (await this.store.getMany(unique(nodeIds).map(ledgerKey))).filter(isDefined);
    for (const ledger of found) this.remember(ledger);
    return new Map(found.map((ledger) => [ledger.value.nodeId, ledger]));
  }

  /** A stale ledger cannot overbook a node, but it can hide room on one. This has `allLedgers` ask what has changed. */
  doubtLedgers(): void {
    this.read = { ...this.read, isDoubted: true };
  }

  /** This has it read them all, in case the change feed has lost something. */
  distrustLedgers(): void {
    this.read = { ...this.read, allAt: NEVER };
  }

  /** Learns from the change feed, and returns the ledgers that it told of. */
  follow(changes: Change[]): Ledger[] {
    return changes.flatMap((change) => {
      const value = kindOf(change.key.pk) === ledgers.kind && sidesOf<Ledger>(change)[1];
      if (!value || !change.after) return [];
      this.remember({ ref: ledgerKey(value.nodeId), rev: change.after.rev, value });
      return [value];
    });
  }

  /** `follow` for a process that is one of several, which must tell the others before it acts on the changes. */
  async followAndTell(changes: Change[]): Promise<void> {
    const changed = this.follow(changes);
    if (changed.length === 0 || (await this.nodes()).size <= SMALL_FLEET) return;
    await publishNews(this.auxiliary, changed, this.clock.now(), this.random);
  }

  /** Commits changes to tasks, with whatever else `commit` holds, and learns from the outcome. */
  async apply(changes: LedgerChanges, commit: Commit = this.store.begin()): Promise<void> {
    const written = changes.addTo(commit);
    try {
      await commit.apply();
    } catch (error) {
      if (error instanceof Conflict) await this.learnFromConflict(changes.nodesOfChangedTasks);
      throw error;
    }
    if (written.length > 0) this.misses = 0;
    for (const ledger of written) this.remember(ledger);
  }

  /** If one stale ledger follows another, many may be stale, and each try would find only a few of them. */
  private async learnFromConflict(nodeIds: string[]): Promise<void> {
    const { changes } = this.knownLedgers;
    await this.ledgersOf(nodeIds);
    if (this.knownLedgers.changes === changes) return;
    this.misses++;
    if (this.misses % MISSES_BEFORE_ALL === 0) this.distrustLedgers();
    else if (this.misses > 1) this.doubtLedgers();
  }

  private remember(ledger: Stored<Ledger>): void {
    if (this.knownNodes.has(ledger.value.nodeId)) this.knownLedgers.remember(ledger);
  }

  private async readEveryLedger(): Promise<void> {
    const shards = unique([...this.knownNodes.keys()].map(shardOf));
    const pages = await Promise.all(shards.map((shard) => this.store.list(ledgers(shard))));
    for (const ledger of pages.flat()) this.remember(ledger);
  }

  /** The nodes whose ledgers others have changed, unless it is cheaper to read them all. */
  private async changedSince(since: number): Promise<string[] | undefined> {
    const most = Math.ceil(this.knownNodes.size / LEDGERS_PER_UNIT);
    const news = await readNews(this.auxiliary, since, this.knownNodes.size);
    const stale = news && unique(news.filter((each) => this.knownLedgers.isNews(...each)).map(([nodeId]) => nodeId));
    return stale && stale.length <= most ? stale : undefined;
  }

  private async catchUp(roster: Roster): Promise<void> {
    const behind = roster.changes - this.knownChanges;
    if (behind <= 0) return;
    const missed = new Map(roster.recent.slice(-behind));
    const reloading = behind > roster.recent.length;
    const read = reloading
      ? await this.store.list(nodes)
      : (await this.store.getMany([...missed.keys()].map(nodes.at))).filter(isDefined);

    const current = new Map(reloading ? [] : [...this.knownNodes].filter(([id]) => !missed.has(id)));
    for (const node of values(read)) current.set(node.id, node);
    checkWhole(missed, current);

    const wasSmall = this.knownNodes.size <= SMALL_FLEET;
    for (const id of reloading ? this.knownNodes.keys() : missed.keys()) {
      if (current.has(id)) this.knownLedgers.noteChange(id);
      else this.knownLedgers.forget(id);
    }
    this.knownNodes = current;
    if (reloading || wasSmall) this.distrustLedgers();
    else await this.ledgersOf([...missed.keys()]);
    this.knownChanges = roster.changes;
  }
}

/** The roster can be seen a moment before the nodes that were committed with it. */
function checkWhole(missed: Map<string, number | null>, current: Map<string, Node>): void {
  for (const [id, version] of missed) {
    const seen = current.get(id)?.version;
    const whole = version === null ? seen === undefined : seen !== undefined && seen >= version;
    if (!whole) throw new Conflict(`node ${id} is being changed`);
  }
}
