import { backoff, type Clock, sleep } from '../../core/util/clock.ts';
import { type Random, randomId } from '../../core/util/ids.ts';
import type { Change, Expectation, Item, Key, Table, Write } from './table.ts';

declare const holds: unique symbol;

/** Lets the code name a record's fields otherwise than the stored format does, which never changes. */
export interface Codec<T> {
  toStored(record: T): unknown;
  fromStored(stored: unknown): T;
}

interface Holds<T> {
  readonly [holds]?: T;
  readonly codec?: Codec<T>;
}

/** The key of a record of type T. */
export type Ref<T> = Key & Holds<T>;

/** The records of type T in one partition, or in the part of it under a prefix. */
export type Range<T> = { pk: string; prefix?: string } & Holds<T>;

/** The records of type T in every partition. */
export type Kind<T> = { kind: string } & Holds<T>;

/** A record as it was read. Writing through it succeeds only if it is still so. */
export interface Stored<T> {
  readonly ref: Ref<T>;
  readonly rev: string;
  readonly value: T;
}

/** What was read has changed, or was caught in the middle of a commit. The cure is to read again. */
export class Conflict extends Error {
  constructor(what = 'a record changed while it was being updated') {
    super(what);
  }
}

export function decode<T>({ pk, sk, rev, data }: Item, codec?: Codec<T>): Stored<T> {
  const stored = JSON.parse(data);
  return { ref: { pk, sk, codec }, rev, value: codec ? codec.fromStored(stored) : stored };
}

const parsedSides = new WeakMap<Change, unknown[]>();

/** The record before and after a change. It is parsed once for all who follow the feed. */
export function sidesOf<T>(change: Change, codec?: Codec<T>): [before: T | undefined, after: T | undefined] {
  const sides = parsedSides.get(change) ?? [change.before, change.after].map((item) => item && JSON.parse(item.data));
  parsedSides.set(change, sides);
  return (codec ? sides.map((side) => side && codec.fromStored(side)) : sides) as [T | undefined, T | undefined];
}

export function values<T>(records: Iterable<Stored<T>>): T[] {
  return Array.from(records, (record) => record.value);
}

/** Typed records over a table. */
export class Store {
  constructor(
    private readonly table: Table,
    private readonly random: Random,
  ) {}

  async get<T>(ref: Ref<T>): Promise<Stored<T> | undefined> {
    const item = await this.table.get(ref);
    return item && decode(item, ref.codec);
  }

  async getMany<T>(refs: Ref<T>[]): Promise<(Stored<T> | undefined)[]> {
    if (refs.length === 0) return [];
    return (await this.table.getMany(refs)).map((item, at) => item && decode(item, refs[at]?.codec));
  }

  /** Every record of the range, or up to `limit` of those after a sort key. */
  async list<T>({ pk, prefix, codec }: Range<T>, from: { after?: string; limit?: number } = {}): Promise<Stored<T>[]> {
    const records: Stored<T>[] = [];
    let after = from.after;
    do {
      const limit = from.limit === undefined ? undefined : from.limit - records.length;
      const page = await this.table.query({ pk, prefix, after, limit });
      for (const item of page.items) records.push(decode(item, codec));
      after = page.next;
    } while (after !== undefined && records.length !== from.limit);
    return records;
  }

  begin(): Commit {
    return new Commit(this.table, randomId(this.random, 12));
  }

  /** A commit made in one go. */
  async write<T>(describe: (commit: Commit) => T): Promise<T> {
    const commit = this.begin();
    const result = describe(commit);
    await commit.apply();
    return result;
  }
}

/** Writes that happen together or not at all. */
export class Commit {
  private readonly writes: Write[] = [];
  private readonly listeners: (() => void)[] = [];

  constructor(
    private readonly table: Table,
    private readonly rev: string,
  ) {}

  /** Writes the record on condition that it is still `previous`, or still absent. */
  save<T>(ref: Ref<T>, previous: Stored<T> | undefined, value: T, expiresAtMs?: number): Stored<T> {
    return this.put(ref, value, previous ? { rev: previous.rev } : 'absent', expiresAtMs);
  }

  create<T>(ref: Ref<T>, value: T): Stored<T> {
    return this.save(ref, undefined, value);
  }

  update<T>(previous: Stored<T>, value: T, expiresAtMs?: number): Stored<T> {
    return this.put(previous.ref, value, { rev: previous.rev }, expiresAtMs);
  }

  /** For records that something else in the commit guards, or where the last write may win. */
  overwrite<T>(ref: Ref<T>, value: T, expiresAtMs?: number): Stored<T> {
    return this.put(ref, value, 'anything', expiresAtMs);
  }

  delete(previous: Stored<unknown>): void {
    this.writes.push({ kind: 'delete', key: previous.ref, expect: { rev: previous.rev } });
  }

  /** Deletes whatever is there, if anything. */
  clear(ref: Key): void {
    this.writes.push({ kind: 'delete', key: ref, expect: 'anything' });
  }

  check(ref: Key, expected: Stored<unknown> | undefined): void {
    this.writes.push({ kind: 'check', key: ref, expect: expected ? { rev: expected.rev } : 'absent' });
  }

  onApplied(listener: () => void): void {
    this.listeners.push(listener);
  }

  async apply(): Promise<void> {
    if (this.writes.length > 0 && (await this.table.commit(this.writes)) === 'conflict') throw new Conflict();
    for (const listener of this.listeners) listener();
  }

  private put<T>(ref: Ref<T>, value: T, expect: Expectation, expiresAtMs?: number): Stored<T> {
    const expiresAt = expiresAtMs === undefined ? undefined : Math.ceil(expiresAtMs / 1000);
    const item: Item = {
      pk: ref.pk,
      sk: ref.sk,
      rev: this.rev,
      data: JSON.stringify(ref.codec?.toStored(value) ?? value),
    };
    if (expiresAt !== undefined) item.expiresAt = expiresAt;
    this.writes.push({ kind: 'put', item, expect });
    return { ref, rev: this.rev, value };
  }
}

const MAX_ATTEMPTS = 12;

/** Repeats a read-decide-commit step while it conflicts: at once the first time, then for about three seconds. */
export async function retrying<T>(
  { clock, random }: { clock: Clock; random: Random },
  step: () => Promise<T>,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof Conflict) || attempt === MAX_ATTEMPTS) throw error;
      if (attempt > 1) await sleep(clock, random(backoff(attempt, 4, 1000)));
    }
  }
}
