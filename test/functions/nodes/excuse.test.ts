import { expect, test } from 'vitest';
import { simulate } from '../../support/sim/cluster.ts';

async function silentNode() {
  const cluster = await simulate({ nodes: 3 });
  await cluster.docker.create('web', { replicas: 3 });
  await cluster.advance(5);
  await cluster.docker.ok('POST', '/starling/nodes/n1/excuse', { Seconds: 120 });
  await cluster.nodes[0].stop();
  await cluster.advance(100);
  return { cluster, state: async () => (await cluster.docker.get('/nodes/n1')).Status.State };
}

test('an excused node keeps its tasks while it is silent, until the time is up', async () => {
  const { cluster, state } = await silentNode();
  expect([await state(), cluster.spread()]).toEqual(['ready', [1, 1, 1]]);
  await cluster.advance(45);
  expect([await state(), cluster.running('web').length]).toEqual(['down', 4]);
});

test('an excuse can be ended early, and lasts an hour at most', async () => {
  const { cluster, state } = await silentNode();
  await expect(cluster.docker.ok('POST', '/starling/nodes/n1/excuse', { Seconds: 3601 })).rejects.toThrow(/3600/);
  await cluster.docker.ok('POST', '/starling/nodes/n1/excuse', { Seconds: 0 });
  await cluster.advance(15);
  expect(await state()).toBe('down');
});
