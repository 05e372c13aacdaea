import { expect, test } from 'vitest';
import { MOST_NODES_IN_FULL } from '../../../core/protocol/network-check.ts';
import { groupBy } from '../../../core/util/collections.ts';
import { choosePairs, MOST_NODES, MOST_PAIRS, type Pair } from '../../../functions/paths/pairs.ts';

const nodes = (count: number) => Array.from({ length: count }, (_, at) => `n${at}`);
const partnersIn = (pairs: Pair[]) => [...groupBy(pairs.flat(), (id) => id).values()].map(({ length }) => length);
const keys = (pairs: Pair[]) => pairs.map((pair) => pair.toSorted().join());
/** As when the first node's port is closed. */
const star = (ids: string[]) => ids.slice(1).map((id): Pair => [ids[0], id]);

test('a small network has every pair probed once', () => {
  for (let size = 0; size <= MOST_NODES_IN_FULL; size++) {
    for (const failed of [[], star(nodes(size))]) {
      const pairs = choosePairs(nodes(size), { seed: 'a', pairs: failed });
      expect([pairs.length, new Set(keys(pairs)).size]).toEqual(Array(2).fill(Math.abs((size * (size - 1)) / 2)));
      expect(pairs.filter(([a, b]) => a === b)).toEqual([]);
    }
  }
});

test.for([21, 22, 50, 99, 100, 101, 1000])(
  'a sample of %i nodes is bounded, and leaves none of its own out',
  (size) => {
    for (const failed of [[], star(nodes(size))]) {
      const pairs = choosePairs(nodes(size), { seed: 'a', pairs: failed });
      const partners = partnersIn(pairs);
      expect(pairs.length).toBeLessThanOrEqual(MOST_PAIRS);
      expect(partners).toHaveLength(Math.min(size, MOST_NODES));
      expect(Math.min(...partners)).toBeGreaterThanOrEqual(2);
      expect(Math.max(...partners)).toBeLessThanOrEqual(MOST_NODES_IN_FULL);
    }
  },
);

test('a sample holds what failed and what is preferred, and otherwise changes with the seed', () => {
  const wishes = {
    nodes: ['n7', 'n900', 'gone'],
    pairs: [
      ['n3', 'n500'],
      ['n4', 'gone'],
    ] as Pair[],
  };
  const [first, second] = ['a', 'b'].map((seed) => choosePairs(nodes(1000), { ...wishes, seed }));
  for (const pairs of [first, second]) {
    expect(keys(pairs)).toContain('n3,n500');
    expect(pairs.flat()).toEqual(expect.arrayContaining(['n7', 'n900']));
    expect(pairs.flat()).not.toContain('gone');
  }
  expect(new Set([...first, ...second].flat()).size).toBeGreaterThan(150);
});
