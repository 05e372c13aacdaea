import { sleep } from '../../../core/util/clock.ts';
import { identityOf } from '../../../functions/store/adapters/limits.ts';
import {
  type Item,
  type Key,
  keyOf,
  type Page,
  type Query,
  type Table,
  type Write,
} from '../../../functions/store/table.ts';
import { InjectedFault, type Weather } from './weather.ts';

const LONGEST_COMMIT_MS = 40;

/** An item of a transaction that is under way. Until `visibleAt`, readers see it as it was. */
interface InFlight {
  key: Key;
  before: Item | undefined;
  visibleAt: number;
}

/** A table at its worst within DynamoDB's promises: slow, torn reads, clashing transactions, and lost replies. */
export class FaultyTable implements Table {
  readonly #inFlight = new Map<string, InFlight>();

  constructor(
    private readonly table: Table,
    private readonly weather: Weather,
  ) {}

  /** How long until a committed item can be read, and so can appear in the stream. */
  hiddenForMs(key: Key): number {
    return Math.max(0, (this.#inFlight.get(identityOf(key))?.visibleAt ?? 0) - this.weather.clock.now());
  }

  async get(key: Key): Promise<Item | undefined> {
    return (await this.getMany([key]))[0];
  }

  async getMany(keys: Key[]): Promise<(Item | undefined)[]> {
    await this.weather.lag(8, 100);
    const items = await this.table.getMany(keys);
    return keys.map((key, at) => (this.hiddenForMs(key) > 0 ? this.#inFlight.get(identityOf(key))?.before : items[at]));
  }

  /** Pages are short, so that a listing is spread over time as a long one would be. */
  async query(query: Query): Promise<Page> {
    await this.weather.lag(8, 100);
    const { pk, prefix = '', after = '' } = query;
    const limit = this.weather.strikes(4) ? Math.min(query.limit ?? 4, 4) : query.limit;
    const { items, next } = await this.table.query({ ...query, limit });
    const inPage = ({ pk: partition, sk }: Key) =>
      partition === pk && sk.startsWith(prefix) && sk > after && (next === undefined || sk <= next);
    const old = [...this.#inFlight.values()].filter(({ key }) => inPage(key) && this.hiddenForMs(key) > 0);
    const seen = [
      ...items.filter((item) => this.hiddenForMs(item) === 0),
      ...old.flatMap(({ before }) => before ?? []),
    ];
    seen.sort((a, b) => (a.sk < b.sk ? -1 : 1));
    const page = seen.slice(0, limit);
    return { items: page, next: page.length < seen.length ? page.at(-1)?.sk : next };
  }

  scan(after?: Key): Promise<{ items: Item[]; next?: Key }> {
    return this.table.scan(after);
  }

  async commit(writes: Write[]): Promise<'committed' | 'conflict'> {
    const { weather } = this;
    await weather.lag(4, 300);
    if (weather.strikes(40)) throw new InjectedFault('killed before a write');
    const keys = writes.map(keyOf);
    if (keys.some((key) => this.#inFlight.has(identityOf(key)))) return 'conflict';

    const isSlow = writes.length > 1 && weather.strikes(2);
    const flights = keys.map((key): InFlight => ({ key, before: undefined, visibleAt: 0 }));
    for (const flight of flights) this.#inFlight.set(identityOf(flight.key), flight);
    for (const flight of isSlow ? flights : []) {
      flight.before = await this.table.get(flight.key);
      flight.visibleAt = weather.clock.now() + weather.random(LONGEST_COMMIT_MS);
    }
    const result = await this.table.commit(writes);
    if (isSlow) await sleep(weather.clock, LONGEST_COMMIT_MS);
    for (const key of keys) this.#inFlight.delete(identityOf(key));

    if (weather.strikes(40)) throw new InjectedFault('the reply to a write was lost');
    return result;
  }
}
