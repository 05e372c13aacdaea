import type { Clock } from '../../core/util/clock.ts';
import { chunks } from '../../core/util/collections.ts';
import { EmbeddedTable } from '../../functions/store/adapters/embedded-table.ts';
import type { Storage } from '../../functions/store/adapters/storage.ts';
import { kindOf } from '../../functions/store/partition.ts';
import type { Item, Key, Page, Query, Write } from '../../functions/store/table.ts';
import { keyOf, MAX_WRITES_PER_COMMIT } from '../../functions/store/table.ts';

/** Up to this many nodes, saving every heartbeat costs little, and spares them the state `unknown` after a crash. */
export const SMALL_FLEET = 200;
export const SAVE_EVERY_MS = 60_000;

const isHeartbeat = ({ pk }: Key): boolean => kindOf(pk) === 'heartbeats';

/**
 * The auxiliary table of a server, which saves only one heartbeat a minute for each node of a large fleet, and holds the
 * rest in memory. No verdict rests on one that a crash has lost: a server that starts gives every node a grace.
 */
export class HeldHeartbeats extends EmbeddedTable {
  /** By node. Each also has an item in the storage, so a query finds its key. */
  readonly #latest = new Map<string, { item: Item; savedAt: number }>();

  constructor(
    storage: Storage,
    private readonly clock: Clock,
  ) {
    super(storage);
  }

  override async get(key: Key): Promise<Item | undefined> {
    const stored = await super.get(key);
    return stored && this.#newest(stored);
  }

  override async getMany(keys: Key[]): Promise<(Item | undefined)[]> {
    return (await super.getMany(keys)).map((stored) => stored && this.#newest(stored));
  }

  override async query(query: Query): Promise<Page> {
    const page = await super.query(query);
    return { ...page, items: page.items.map((stored) => this.#newest(stored)) };
  }

  override async commit(writes: Write[]): Promise<'committed' | 'conflict'> {
    const [only] = writes;
    if (writes.length === 1 && only?.kind === 'put' && only.expect === 'anything' && isHeartbeat(only.item)) {
      await this.#hear(only.item);
      return 'committed';
    }
    for (const key of writes.map(keyOf).filter(isHeartbeat)) this.#latest.delete(key.sk);
    return super.commit(writes);
  }

  /** For a server that is stopping, so that a quick restart shows no node as unknown. */
  async saveAll(): Promise<void> {
    if (this.#latest.size <= SMALL_FLEET) return;
    const writes = [...this.#latest.values()].map(({ item }): Write => ({ kind: 'put', item, expect: 'anything' }));
    await Promise.all(chunks(writes, MAX_WRITES_PER_COMMIT).map((some) => super.commit(some)));
  }

  async #hear(item: Item): Promise<void> {
    const now = this.clock.now();
    const latest = this.#latest.get(item.sk) ?? { item, savedAt: Number.NEGATIVE_INFINITY };
    latest.item = item;
    this.#latest.set(item.sk, latest);
    if (this.#latest.size > SMALL_FLEET && Math.abs(now - latest.savedAt) < SAVE_EVERY_MS) return;
    await super.commit([{ kind: 'put', item, expect: 'anything' }]);
    latest.savedAt = now;
  }

  #newest(stored: Item): Item {
    return (isHeartbeat(stored) && this.#latest.get(stored.sk)?.item) || stored;
  }
}
