import { describe, expect, test } from 'vitest';
import { NEWS_LIFE_MS } from '../../../functions/nodes/ledger-news.ts';
import { paperFleet, placementCosts } from '../../support/sim/placement-costs.ts';

describe.each(['embedded', 'lambda'] as const)('on a warm %s process', (backend) => {
  test('a task costs no more looks at nodes, or reads, in a fleet five times the size', async () => {
    const [small, large] = [await placementCosts(120, backend), await placementCosts(600, backend)];
    for (const [name, { looks, reads }] of Object.entries(small)) {
      expect.soft(large[name].looks, name).toBeLessThanOrEqual(looks * 1.3);
      expect.soft(large[name].reads, name).toBeLessThanOrEqual(reads * 1.3);
    }
  });

  test('room that another process frees goes to a waiting task at once', async () => {
    const { docker, nodes, costOf, end } = await paperFleet(120, backend);
    const TaskTemplate = {
      Placement: { Constraints: [`node.id==${nodes[0].id}`] },
      Resources: { Reservations: { MemoryBytes: 6 * 2 ** 30 } },
    };
    for (const name of ['first', 'second']) await costOf(() => docker.create(name, { TaskTemplate }));
    const [[first], [second]] = [await docker.tasks('first'), await docker.tasks('second')];
    expect(second.Status.Err).toBe(
      'no suitable node (scheduling constraints not satisfied on 119 nodes; 1 node not available for new tasks; insufficient resources on 1 node)',
    );
    await costOf(() => docker.scale('first', 0));
    await costOf(() => end(first, 'shutdown'), 0);
    expect(await docker.tasks('second')).toMatchObject([{ NodeID: nodes[0].id }]);
  });
});

test('a process that has been away for longer than the news lasts reads every ledger', async () => {
  const { docker, costOf } = await paperFleet(400, 'lambda');
  const soon = await costOf(() => docker.create('soon'));
  const late = await costOf(() => docker.create('late'), NEWS_LIFE_MS);
  expect(late.reads - soon.reads).toBeGreaterThan(15);
});
