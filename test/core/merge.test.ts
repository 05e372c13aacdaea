import fc from 'fast-check';
import { expect, test } from 'vitest';
import { chunks } from '../../core/util/collections.ts';
import { mergeInOrder } from '../../core/util/merge.ts';

async function merged(runs: string[][], size: number) {
  async function* source(run: string[], from: number) {
    for (const batch of chunks(run, size)) yield* [[], batch.map((key) => ({ key, from }))];
  }
  const items: { key: string; from: number }[] = [];
  for await (const batch of mergeInOrder(runs.map(source), ({ key }) => key)) items.push(...batch);
  return items;
}

const runs = fc.array(fc.array(fc.constantFrom(...'abcdef')), { maxLength: 6 });
const size = fc.integer({ min: 1, max: 4 });

test('sorted runs come out sorted, and the pieces of a line, which share its time, stay together', () =>
  fc.assert(
    fc.asyncProperty(runs, size, async (given, batch) => {
      const items = await merged(
        given.map((run) => run.toSorted()),
        batch,
      );
      expect(items.map(({ key }) => key)).toEqual(given.flat().sort());
      const turns = items.map(({ key, from }) => key + from).filter((turn, at, all) => turn !== all[at - 1]);
      expect(new Set(turns).size).toBe(turns.length);
    }),
    { seed: 1 },
  ));

test('a run that is out of order loses nothing, and keeps its own order', () =>
  fc.assert(
    fc.asyncProperty(runs, size, async (given, batch) => {
      const items = await merged(given, batch);
      expect(given.map((_, at) => items.filter(({ from }) => from === at).map(({ key }) => key))).toEqual(given);
    }),
    { seed: 1 },
  ));
