// How long the API takes to plan a large stack, on a simulated cluster that has other work too.
import { expect, test } from 'vitest';
import { printTable, spread } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { simulateOverlays } from '../support/sim/overlays.ts';
import { apply, createFile, largeStack, planOf } from '../support/sim/planned-stack.ts';

const { services, nodes, others, rounds } = countFlags({ services: 100, nodes: 50, others: 200, rounds: 10 });
const TARGET_MS = 2000;

test('planning a stack', { timeout: 10 * 60_000 }, async () => {
  const { cluster } = await simulateOverlays({ nodes });
  const { docker } = cluster;
  for (let at = 0; at < others; at++) await docker.create(`other${at}`, { replicas: 2 });
  await createFile(docker, 'secret', 'key', 'one');

  const rows = [[`Milliseconds to plan ${services} services`, 'Median (least–most)']];
  async function measure(name: string, image: string, action: string): Promise<void> {
    const stack = largeStack(services, image);
    const times: number[] = [];
    for (let round = 0; round < rounds; round++) {
      const startedAt = performance.now();
      const { Steps, Errors } = await planOf(docker, stack);
      times.push(performance.now() - startedAt);
      expect(Errors).toEqual([]);
      expect(Steps.filter(({ Kind, Action }) => Kind === 'service' && Action === action)).toHaveLength(services);
    }
    rows.push([name, spread(times, 0)]);
    expect.soft(Math.max(...times)).toBeLessThan(TARGET_MS);
  }

  await measure('All are new', 'app:1', 'create');
  await apply(docker, largeStack(services, 'app:1'));
  await cluster.advance(10);
  await measure('None has changed', 'app:1', 'keep');
  await measure('All have a new image', 'app:2', 'update');
  printTable(rows);
});
