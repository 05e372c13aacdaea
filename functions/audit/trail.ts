import { LRUCache } from 'lru-cache';
import pLimit, { type LimitFunction } from 'p-limit';
import { DEFAULT_AUDIT_DAYS } from '../../core/protocol/audit.ts';
import { digest, randomId } from '../../core/util/ids.ts';
import type { Context } from '../runtime/context.ts';
import { type Commit, type Ref, retrying, Store } from '../store/store.ts';
import type { Table, Write } from '../store/table.ts';
import { type AuditRecord, auditAllowances, recordKey } from './records.ts';

const HOUR_MS = 3600_000;
const SUMMARY_EVERY_MS = 10_000;
const SEQUENCE_LENGTH = 36 ** 4;

export const STRANGER = 'stranger:';
/** In an hour, for each outcome. Strangers share theirs. */
export const ALLOWANCE = { stranger: 20, known: 100 };

export interface AuditSettings {
  auditDays?: number;
}

export interface AuditContext extends Context {
  trail: Trail;
}

/** What this process knows of one caller's hour. */
interface Tally {
  inTurn: LimitFunction;
  isSpent: boolean;
  saved: number;
  unsaved: number;
  savedAt: number;
}

/** Writes the audit trail. It goes past a pause of writes, since backups do not hold it and must be in it. */
export class Trail {
  readonly keptMs: number;
  /** By caller. */
  readonly backupRecordedAt = new Map<string, number>();
  readonly #store: Store;
  readonly #tallies = new LRUCache<string, Tally>({ max: 1000 });
  #sequence = SEQUENCE_LENGTH;

  constructor(
    private readonly context: Pick<Context, 'clock' | 'random'>,
    table: Table,
    { auditDays = DEFAULT_AUDIT_DAYS }: AuditSettings,
  ) {
    this.keptMs = auditDays * 24 * HOUR_MS;
    this.#store = new Store(table, context.random);
  }

  /** The sequence keeps a process's records of one millisecond in order. */
  newKey(at: number): Ref<AuditRecord> {
    this.#sequence = (this.#sequence || SEQUENCE_LENGTH) - 1;
    return recordKey(at, this.#sequence.toString(36).padStart(4, '0') + randomId(this.context.random, 8));
  }

  /** The record as one write of any commit. */
  writeOf({ pk, sk }: Ref<AuditRecord>, record: AuditRecord): Write {
    const expiresAt = Math.ceil((record.at + this.keptMs) / 1000);
    const item = { pk, sk, rev: record.outcome, data: JSON.stringify(record), expiresAt };
    return { kind: 'put', item, expect: 'anything' };
  }

  put(key: Ref<AuditRecord>, record: AuditRecord): Promise<void> {
    return this.#write((commit) => commit.overwrite(key, record, record.at + this.keptMs));
  }

  withdraw(key: Ref<AuditRecord>): Promise<void> {
    return this.#write((commit) => commit.clear(key));
  }

  async has(key: Ref<AuditRecord>): Promise<boolean> {
    return (await this.#store.get(key)) !== undefined;
  }

  /**
   * For a call that changed nothing, and that its caller can repeat at will. Past the allowance it is only counted.
   * A node's services share the node's, since a node could make up their names.
   */
  putBounded(record: AuditRecord): Promise<void> {
    const hour = record.at - (record.at % HOUR_MS);
    const id = digest(JSON.stringify([hour, record.node ?? record.token, record.outcome])).slice(-12);
    const tally = this.#tallies.get(id) ?? { inTurn: pLimit(1), isSpent: false, saved: 0, unsaved: 0, savedAt: 0 };
    this.#tallies.set(id, tally);
    return tally.inTurn(async () => {
      tally.isSpent ||= !(await retrying(this.context, () => this.#spend(id, hour, record)));
      if (!tally.isSpent) return;
      tally.unsaved++;
      // A flood costs a write each time that it doubles, and one every few seconds.
      if (tally.unsaved < tally.saved && record.at < tally.savedAt + SUMMARY_EVERY_MS) return;
      await retrying(this.context, () => this.#summarise(recordKey(hour, id), hour, record, tally.unsaved));
      Object.assign(tally, { saved: tally.saved + tally.unsaved, unsaved: 0, savedAt: record.at });
    });
  }

  async #spend(id: string, hour: number, record: AuditRecord): Promise<boolean> {
    const key = auditAllowances(id).at('spent');
    const stored = await this.#store.get(key);
    const spent = stored?.value ?? 0;
    if (spent >= ALLOWANCE[record.token === STRANGER ? 'stranger' : 'known']) return false;
    await this.#store.write((commit) => {
      commit.save(key, stored, spent + 1, hour + 2 * HOUR_MS);
      commit.overwrite(this.newKey(record.at), record, record.at + this.keptMs);
    });
    return true;
  }

  async #summarise(
    key: Ref<AuditRecord>,
    at: number,
    { token, node, outcome }: AuditRecord,
    more: number,
  ): Promise<void> {
    const stored = await this.#store.get(key);
    const summary = {
      at,
      token: node ? `node:${node}` : token,
      action: 'summary',
      outcome,
      count: (stored?.value.count ?? 0) + more,
    };
    await this.#store.write((commit) => commit.save(key, stored, summary, at + this.keptMs));
  }

  async #write(describe: (commit: Commit) => unknown): Promise<void> {
    await retrying(this.context, () => this.#store.write(describe));
  }
}
