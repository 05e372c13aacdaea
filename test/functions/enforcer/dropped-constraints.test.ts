import { expect, test } from 'vitest';
import { simulate } from '../../support/sim/cluster.ts';

const constrain = (constraint) => (spec) =>
  Object.assign(spec.TaskTemplate, { Placement: { Constraints: constraint ? [constraint] : [] } });

/** Its tasks were made with a constraint that an update has replaced, and that their node has since ceased to meet. */
async function afterMovingTo(constraint: string) {
  const cluster = await simulate({ nodes: 1 });
  const { docker } = cluster;
  await docker.updateNode('n1', { Labels: { old: 'a', new: 'a' } });
  await docker.create('web', {
    replicas: 6,
    UpdateConfig: { Parallelism: 1, Order: 'start-first', FailureAction: 'rollback' },
    TaskTemplate: { Placement: { Constraints: ['node.labels.old==a'] } },
  });
  await docker.update('web', constrain(constraint));
  await docker.updateNode('n1', { Labels: { new: 'a' } });
  return cluster;
}

test.each(['node.labels.new==a', ''])(
  'updates that no node can take do not bring back a constraint that %j replaced',
  async (constraint) => {
    const cluster = await afterMovingTo(constraint);
    for (const typo of ['node.labels.new==b', 'node.labels.new==c']) {
      await cluster.docker.update('web', constrain(typo));
      await cluster.advance(61);
      expect([cluster.spread(), cluster.starts]).toEqual([[6], 6]);
    }
  },
);

test('during such an update, the constraint that replaced it is still enforced', async () => {
  const cluster = await afterMovingTo('node.labels.new==a');
  await cluster.docker.update('web', constrain('node.labels.new==b'));
  await cluster.docker.updateNode('n1', { Labels: {} });
  expect(cluster.spread()).toEqual([0]);
});
