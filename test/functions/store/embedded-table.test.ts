import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import { openLmdb } from '../../../functions/store/adapters/lmdb-storage.ts';
import type { Storage } from '../../../functions/store/adapters/storage.ts';
import type { Change } from '../../../functions/store/table.ts';
import { MemoryStorage } from '../../support/memory-storage.ts';
import { item, itemOfSize, key, put, tableContract } from './table-contract.ts';

async function newFolder() {
  const folder = await mkdtemp(join(tmpdir(), 'starling.lmdb-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  return folder;
}

async function newLmdb() {
  const storages = openLmdb(await newFolder());
  onTestFinished(() => storages.close());
  return storages.state;
}

describe.each<[string, () => Promise<Storage>]>([
  ['memory', async () => new MemoryStorage()],
  ['LMDB', newLmdb],
])('the embedded table in %s', (_, newStorage) => {
  async function open() {
    const storage = await newStorage();
    const table = new EmbeddedTable(storage);
    const changes: Change[] = [];
    table.onChange((more) => changes.push(...more));
    return { table, storage, feed: async () => changes };
  }

  tableContract(open);

  test('removes what has expired, going by the latest expiry of each item', async () => {
    const { table, feed } = await open();
    await table.commit([...'abcd'].map((sk) => put(item(sk, { expiresAt: 100 }))));
    await table.commit([put(item('b', { expiresAt: 300 })), put(item('c'))]);
    await table.commit([{ kind: 'delete', key: key('d'), expect: 'anything' }]);
    const earlier = (await feed()).length;
    await table.removeExpired(200_000);
    expect((await table.query({ pk: 'p' })).items.map(({ sk }) => sk)).toEqual(['b', 'c']);
    expect((await feed()).slice(earlier)).toEqual([{ key: key('a'), before: item('a', { expiresAt: 100 }) }]);
  });

  test('removes any number of expired items, and reads no others', async () => {
    const { table, storage } = await open();
    for (let batch = 0; batch < 12; batch++) {
      await table.commit(Array.from({ length: 100 }, (_, n) => put(item(`${batch}/${n}`, { expiresAt: 100 }))));
    }
    const reads = vi.spyOn(storage, 'get');
    await table.removeExpired(99_000);
    expect(reads).not.toHaveBeenCalled();
    await table.removeExpired(101_000);
    expect(await table.query({ pk: 'p' })).toEqual({ items: [] });
  });

  test("counts units by DynamoDB's rules", async () => {
    const { table } = await open();
    const billFor = async (call: () => Promise<unknown>) => {
      const { readUnits, writeUnits } = table.usage;
      await call();
      return [table.usage.readUnits - readUnits, table.usage.writeUnits - writeUnits];
    };
    expect(await billFor(() => table.commit([put(itemOfSize('a', 1024))]))).toEqual([0, 1]);
    expect(await billFor(() => table.commit([put(itemOfSize('b', 4097)), put(item('c'))]))).toEqual([0, 12]);
    expect(await billFor(() => table.commit([put(item('b'), 'absent')]))).toEqual([0, 5]);
    expect(await billFor(() => table.commit([{ kind: 'check', key: key('a'), expect: 'absent' }]))).toEqual([1, 0]);
    expect(await billFor(() => table.getMany([...'aabz'].map(key)))).toEqual([4, 0]);
    expect(await billFor(() => table.query({ pk: 'p' }))).toEqual([2, 0]);
    expect(await billFor(() => table.query({ pk: 'empty' }))).toEqual([1, 0]);
    expect(await billFor(() => table.commit([]))).toEqual([0, 0]);
  });
});

test('closing LMDB keeps a commit that is under way, and refuses any later one', async () => {
  const folder = await newFolder();
  const before = openLmdb(folder);
  const write = (name: string) => before.state.transact((writer) => writer.put(Buffer.from(name), name));
  const [early, closing] = [write('early'), before.close()];
  await expect(write('during')).rejects.toThrow('the server is stopping');
  await Promise.all([early, closing]);
  await expect(write('after')).rejects.toThrow('the server is stopping');
  const after = openLmdb(folder);
  onTestFinished(() => after.close());
  expect(['early', 'during'].map((name) => after.state.get(Buffer.from(name)))).toEqual(['early', undefined]);
});

test('LMDB keeps the two tables apart, and both across a restart', async () => {
  const folder = await newFolder();
  const before = openLmdb(folder);
  await new EmbeddedTable(before.state).commit([put(item('state'))]);
  await new EmbeddedTable(before.auxiliary).commit([put(item('chatter'))]);
  await before.close();
  const after = openLmdb(folder);
  onTestFinished(() => after.close());
  expect(await new EmbeddedTable(after.state).query({ pk: 'p' })).toEqual({ items: [item('state')] });
  expect(await new EmbeddedTable(after.auxiliary).query({ pk: 'p' })).toEqual({ items: [item('chatter')] });
});
