import { expect, test } from 'vitest';
import { spendBudget } from '../../../functions/services/orchestrator/budget.ts';
import { taskKey } from '../../../functions/tasks/records.ts';
import { simulate } from '../../support/sim/cluster.ts';

test.each([
  ['update', 'an update', ({ docker }) => docker.setImage('web', 'app:2')],
  ['restart', 'a crash', (cluster, task) => cluster.exit(task, 1)],
  ['drain', 'a drain', ({ docker }, task) => docker.updateNode(task.NodeID, { Availability: 'drain' })],
  ['eviction', 'a new label', ({ docker }, task) => docker.updateNode(task.NodeID, { Labels: { bad: 'yes' } })],
  ['eviction', "a node's loss", (cluster, task) => cluster.node(task.NodeID).powerOff()],
])('the reason is %s after %s', async (reason, _, disturb) => {
  const cluster = await simulate();
  const reasonOf = async ({ ID }) => (await cluster.context.store.get(taskKey(ID))).value.reason;
  await cluster.docker.create('web', { TaskTemplate: { Placement: { Constraints: ['node.labels.bad!=yes'] } } });
  await cluster.advance(1);
  const [first] = await cluster.docker.running('web');
  await disturb(cluster, first);
  await cluster.advance(120);
  expect(await Promise.all((await cluster.docker.tasks('web')).map(reasonOf))).toEqual([undefined, reason]);
});

test.each([
  [0, [4, 2, 3]],
  [3, [4, 2]],
  [2, [4]],
  [1, []],
])('with one permit out, a budget of %i grants %j', (limit, granted) => {
  const groups = [
    { rollout: { permits: [1] }, status: { disrupted: [], outdated: [2, 3] } },
    { rollout: { permits: [] }, status: { disrupted: [4], outdated: [] } },
  ];
  expect(spendBudget(groups, limit)).toEqual({ outstanding: 4, granted });
});
