import { expect, test } from 'vitest';
import { secureRandom } from '../../../core/util/ids.ts';
import { heartbeats } from '../../../functions/nodes/records.ts';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import { Store } from '../../../functions/store/store.ts';
import { HeldHeartbeats, SAVE_EVERY_MS, SMALL_FLEET } from '../../../infra/local/held-heartbeats.ts';
import { MemoryStorage } from '../../support/memory-storage.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';

const key = heartbeats(0).at('n0');

/** A fleet that has been heard once, and what a server that started now would find. */
async function fleetOf(nodes: number) {
  const [storage, clock] = [new MemoryStorage(), new VirtualClock()];
  const table = new HeldHeartbeats(storage, clock);
  const [store, disk] = [table, new EmbeddedTable(storage)].map((each) => new Store(each, secureRandom));
  const beat = (at: number, ref = key) => store.write((commit) => commit.overwrite(ref, { at, periodMs: 5000 }));
  for (let count = 0; count < nodes; count++) await beat(1, heartbeats(0).at(`n${count}`));
  return { clock, table, store, beat, saved: async () => (await disk.get(key))?.value.at };
}

test('a small fleet saves every heartbeat', async () => {
  const { beat, saved } = await fleetOf(SMALL_FLEET);
  await beat(2);
  expect(await saved()).toBe(2);
});

test('a large one saves one a minute and the last, and every read sees the latest', async () => {
  const { clock, table, store, beat, saved } = await fleetOf(SMALL_FLEET + 1);
  await beat(2);
  expect(await saved()).toBe(1);
  const reads = [await store.get(key), ...(await store.getMany([key])), (await store.list(heartbeats(0)))[0]];
  expect(reads.map(({ value }) => value.at)).toEqual([2, 2, 2]);

  await clock.advance(SAVE_EVERY_MS);
  await beat(3);
  await beat(4);
  expect(await saved()).toBe(3);
  await table.saveAll();
  expect(await saved()).toBe(4);
});

test('a removed heartbeat stays removed, and the next is saved', async () => {
  const { table, store, beat, saved } = await fleetOf(SMALL_FLEET + 2);
  await beat(2);
  await store.write((commit) => commit.clear(key));
  await table.saveAll();
  expect([await store.get(key), await saved()]).toEqual([undefined, undefined]);
  await beat(3);
  expect(await saved()).toBe(3);
});
