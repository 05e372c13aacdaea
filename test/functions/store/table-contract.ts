import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_ITEM_BYTES, MAX_KEY_BYTES, sizeOf, TableLimitError } from '../../../functions/store/adapters/limits.ts';
import type { Change, Item, Query, Table, Write } from '../../../functions/store/table.ts';
import { eventually } from '../../support/lab/eventually.ts';

export interface TableUnderTest {
  table: Table;
  /** The whole change feed so far. */
  feed(): Promise<Change[]>;
}

export const item = (sk: string, rest: Partial<Item> = {}): Item => ({ pk: 'p', sk, rev: 'r1', data: '{}', ...rest });
export const put = (it: Item, expect: Write['expect'] = 'anything'): Write => ({ kind: 'put', item: it, expect });
export const key = (sk: string) => ({ pk: 'p', sk });

/** An item of exactly this size. */
export function itemOfSize(sk: string, bytes: number, rest: Partial<Item> = {}): Item {
  return item(sk, { ...rest, data: 'x'.repeat(bytes - sizeOf(item(sk, { ...rest, data: '' }))) });
}

async function pagesOf(table: Table, query: Query): Promise<string[][]> {
  const { items, next } = await table.query(query);
  return [items.map(({ sk }) => sk), ...(next === undefined ? [] : await pagesOf(table, { ...query, after: next }))];
}

/** What every `Table` must do. Each test is given an empty one. */
export function tableContract(open: () => Promise<TableUnderTest>): void {
  test('gives an item back as it was put', async () => {
    const { table } = await open();
    const items = [item('a', { data: '{"é":"😀\\u0000"}', expiresAt: 4_000_000_000 }), item('b', { data: '' })];
    for (const each of items) expect(await table.commit([put(each)])).toBe('committed');
    expect([await table.get(key('a')), await table.get(key('b'))]).toStrictEqual(items);
    expect(await table.get(key('c'))).toBeUndefined();
  });

  test('a scan gives every item once, in pages', async () => {
    const { table } = await open();
    const items = ['a', 'b', 'c', 'd', 'e'].map((sk, at) =>
      itemOfSize(sk, 390_000, { pk: `p${at % 2}`, expiresAt: 4e9 }),
    );
    await table.commit(items.map((each) => put(each)));
    const pages = [await table.scan()];
    while (pages.at(-1)?.next) pages.push(await table.scan(pages.at(-1)?.next));
    expect(pages.length).toBeGreaterThan(1);
    expect(pages.flatMap((page) => page.items.map(({ sk }) => sk)).sort()).toEqual(['a', 'b', 'c', 'd', 'e']);
  });

  test('a put replaces the whole item', async () => {
    const { table } = await open();
    await table.commit([put(item('a', { expiresAt: 4_000_000_000 }))]);
    await table.commit([put(item('a', { rev: 'r2' }))]);
    expect(await table.get(key('a'))).toStrictEqual(item('a', { rev: 'r2' }));
  });

  test.each([
    ['alone', []],
    ['in a transaction', [put(item('other'))]],
  ])('a write %s goes ahead only if its expectation holds', async (_, others) => {
    const { table } = await open();
    const cases = [
      [true, { rev: 'r1' }, true],
      [true, { rev: 'r0' }, false],
      [true, 'absent', false],
      [true, 'anything', true],
      [false, { rev: 'r1' }, false],
      [false, 'absent', true],
      [false, 'anything', true],
    ] as const;
    for (const kind of ['put', 'delete', 'check'] as const) {
      for (const [exists, expectation, holds] of cases) {
        if (kind === 'check' && expectation === 'anything') continue;
        const sk = JSON.stringify([kind, exists, expectation]);
        const before = exists ? item(sk) : undefined;
        if (before) await table.commit([put(before)]);
        const write = { kind, item: item(sk, { rev: 'r2' }), key: key(sk), expect: expectation };
        expect(await table.commit([write as Write, ...others]), sk).toBe(holds ? 'committed' : 'conflict');
        const after = { put: write.item, delete: undefined, check: before }[kind];
        expect(await table.get(key(sk)), sk).toEqual(holds ? after : before);
      }
    }
  });

  test('a commit is all or nothing', async () => {
    const { table } = await open();
    await table.commit([put(item('kept'))]);
    const writes = [put(item('new')), { kind: 'delete', key: key('kept'), expect: 'anything' }] as const;
    expect(await table.commit([...writes, put(item('last'), { rev: 'r0' })])).toBe('conflict');
    expect(await pagesOf(table, { pk: 'p' })).toEqual([['kept']]);
    expect(await table.commit([])).toBe('committed');
  });

  test('of racing commits that expect the same, one wins', async () => {
    const { table } = await open();
    const racers = ['a', 'b', 'c', 'd', 'e', 'f'];
    const outcomes = await Promise.all(
      racers.map((rev) => table.commit([put(item('lock', { rev }), 'absent'), put(item(`won-${rev}`))])),
    );
    const winners = racers.filter((_, index) => outcomes[index] === 'committed');
    expect(winners).toHaveLength(1);
    expect(await pagesOf(table, { pk: 'p' })).toEqual([['lock', `won-${winners[0]}`]]);
  });

  test('reads any number of keys, with repeats and gaps, in their order', async () => {
    const { table } = await open();
    const stored = Array.from({ length: 100 }, (_, index) => item(String(index * 2)));
    await table.commit(stored.map((each) => put(each)));
    const asked = Array.from({ length: 450 }, (_, index) => key(String((index * 7) % 230)));
    expect(await table.getMany(asked)).toEqual(asked.map(({ sk }) => stored.find((each) => each.sk === sk)));
    expect(await table.getMany([])).toEqual([]);
  });

  test('keeps partitions apart, whatever their keys hold', async () => {
    const { table } = await open();
    const keys = [
      { pk: 'a', sk: 'bc' },
      { pk: 'ab', sk: 'c' },
      { pk: 'a\0', sk: 'b' },
      { pk: 'a', sk: '\0b' },
    ];
    await table.commit(keys.map(({ pk, sk }) => put(item(sk, { pk }))));
    expect(await pagesOf(table, { pk: 'a' })).toEqual([['\0b', 'bc']]);
  });

  test('answers any query in the order of UTF-8 bytes', async () => {
    const { table } = await open();
    // In UTF-16 the last two sort the other way round.
    const letters = ['#', 'a', 'é', '\uff5e', '😀'];
    const stored = letters.flatMap((one) => [one, ...letters.map((two) => one + two)]);
    await table.commit(stored.map((sk) => put(item(sk))));
    const text = fc.option(fc.string({ unit: fc.constantFrom(...letters, 'b'), maxLength: 3 }), { nil: undefined });
    const limit = fc.option(fc.integer({ min: 3, max: 12 }), { nil: undefined });
    await fc.assert(
      fc.asyncProperty(fc.record({ prefix: text, after: text, limit }), async (query) => {
        const pages = await pagesOf(table, { pk: 'p', ...query });
        const isAfter = (sk: string) => Buffer.from(sk).compare(Buffer.from(query.after ?? '')) > 0;
        expect(pages.flat()).toEqual(stored.filter((sk) => sk.startsWith(query.prefix ?? '') && isAfter(sk)));
        for (const page of pages) expect(page.length).toBeLessThanOrEqual(query.limit ?? Infinity);
      }),
      { seed: 1, numRuns: 120 },
    );
  });

  test('ends a page at about 1 MB', async () => {
    const { table } = await open();
    const names = [...'abcdefg'];
    for (const sk of names) await table.commit([put(itemOfSize(sk, 300_000))]);
    const pages = await pagesOf(table, { pk: 'p' });
    expect(pages.flat()).toEqual(names);
    expect(Math.max(...pages.map((page) => page.length))).toBeLessThanOrEqual(4);
  });

  test('takes what is just within the limits', async () => {
    const { table } = await open();
    const pk = 'é'.repeat(MAX_KEY_BYTES.pk / 2);
    const largest = itemOfSize('s'.repeat(MAX_KEY_BYTES.sk), MAX_ITEM_BYTES, { pk, expiresAt: 4_000_000_001 });
    expect(await table.commit([put(largest)])).toBe('committed');
    expect(await table.get(largest)).toEqual(largest);
    expect(await pagesOf(table, { pk, prefix: largest.sk, after: largest.sk })).toEqual([[]]);
  });

  test('refuses what is past them, and writes nothing', async () => {
    const { table } = await open();
    const many = (count: number, bytes: number) =>
      Array.from({ length: count }, (_, n) => put(itemOfSize(`${n}`, bytes)));
    const commits: [Write[], RegExp][] = [
      [[put(itemOfSize('a', MAX_ITEM_BYTES + 1))], /an item holds at most/],
      [many(101, 50), /at most 100 writes/],
      [many(11, 400_000), /a commit holds at most 4194304 bytes/],
      [[put(item('a')), { kind: 'check', key: key('a'), expect: 'absent' }], /each item once/],
      [[put(item(''))], /sk must have 1 to/],
      [[put(item('é'.repeat(513)))], /sk must have 1 to/],
      [[put(item('a', { pk: 'p'.repeat(513) }))], /pk must have 1 to/],
      [[put(item('\ud800'))], /well-formed/],
      [[put(item('a', { expiresAt: 1.5 }))], /whole seconds/],
    ];
    for (const [writes, message] of commits) await expect(table.commit(writes)).rejects.toThrow(message);
    await expect(table.get(key(''))).rejects.toThrow(TableLimitError);
    await expect(table.getMany([key('')])).rejects.toThrow(TableLimitError);
    await expect(table.query({ pk: '' })).rejects.toThrow(TableLimitError);
    await expect(table.query({ pk: 'p', limit: 0 })).rejects.toThrow(TableLimitError);
    expect(await pagesOf(table, { pk: 'p' })).toEqual([[]]);
  });

  test('feeds each change with both images, and nothing for what changed nothing', async () => {
    const { table, feed } = await open();
    const [first, second] = [item('a'), item('a', { rev: 'r2', expiresAt: 4_000_000_000 })];
    await table.commit([put(first)]);
    await table.commit([put(first)]);
    await table.commit([put(item('a', { rev: 'lost' })), put(item('b'), { rev: 'r0' })]);
    await table.commit([put(second), { kind: 'check', key: key('b'), expect: 'absent' }]);
    await table.commit([{ kind: 'delete', key: key('b'), expect: 'anything' }]);
    await table.commit([{ kind: 'delete', key: key('a'), expect: { rev: 'r2' } }]);
    await eventually('the last change arrives', async () => expect((await feed()).length).toBeGreaterThanOrEqual(3));
    expect(await feed()).toStrictEqual([
      { key: key('a'), after: first },
      { key: key('a'), before: first, after: second },
      { key: key('a'), before: second },
    ]);
  });

  test("feeds one item's changes in order when its writers race", async () => {
    const { table, feed } = await open();
    await Promise.all(Array.from({ length: 20 }, (_, rev) => table.commit([put(item('a', { rev: `${rev}` }))])));
    await eventually('every change arrives', async () => expect(await feed()).toHaveLength(20));
    const changes = await feed();
    expect([...changes.map(({ before }) => before), await table.get(key('a'))]).toEqual([
      undefined,
      ...changes.map(({ after }) => after),
    ]);
  });
}
