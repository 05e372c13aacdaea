import { SortedList } from '../../core/util/sorted-list.ts';
import type { Stored } from '../store/store.ts';
import { loadOf } from './ledger.ts';
import type { Ledger } from './records.ts';

/** A node's place among the others: the fewest tasks first, and then by ID. */
export interface Standing {
  nodeId: string;
  load: number;
}

/** The journal keeps this many changes more than there are nodes. */
const JOURNAL_SLACK = 100;

/** The newest copy of each ledger that a process has seen, with what a reader needs to avoid going through them all. */
export class KnownLedgers {
  readonly #stored = new Map<string, Stored<Ledger>>();
  readonly #standings = new Map<string, Standing>();
  readonly #byLoad = new SortedList<Standing>((a, b) => (a.load === b.load ? a.nodeId < b.nodeId : a.load < b.load));
  #journal: string[] = [];
  #changes = 0;

  get all(): ReadonlyMap<string, Stored<Ledger>> {
    return this.#stored;
  }

  /** How many there have ever been. */
  get changes(): number {
    return this.#changes;
  }

  /** The nodes that have changed since there were that many `changes`, unless the journal no longer goes so far back. */
  changedSince(changes: number): Set<string> | undefined {
    const from = this.#journal.length - (this.#changes - changes);
    return from < 0 ? undefined : new Set(this.#journal.slice(from));
  }

  leastLoaded(after?: Standing): Standing | undefined {
    return this.#byLoad.first(after);
  }

  isNews(nodeId: string, serial: number): boolean {
    return serial > (this.#stored.get(nodeId)?.value.serial ?? -1);
  }

  remember(ledger: Stored<Ledger>): void {
    const { nodeId, serial } = ledger.value;
    if (!this.isNews(nodeId, serial)) return;
    this.#stored.set(nodeId, ledger);
    this.#stand(nodeId, { nodeId, load: loadOf(ledger.value) });
  }

  forget(nodeId: string): void {
    this.#stored.delete(nodeId);
    this.#stand(nodeId, undefined);
  }

  noteChange(nodeId: string): void {
    const kept = this.#stored.size + JOURNAL_SLACK;
    if (this.#journal.length >= 2 * kept) this.#journal = this.#journal.slice(-kept);
    this.#journal.push(nodeId);
    this.#changes++;
  }

  #stand(nodeId: string, standing: Standing | undefined): void {
    this.noteChange(nodeId);
    const old = this.#standings.get(nodeId);
    if (old?.load === standing?.load) return;
    if (old) this.#byLoad.delete(old);
    if (!standing) return void this.#standings.delete(nodeId);
    this.#standings.set(nodeId, standing);
    this.#byLoad.add(standing);
  }
}
