import { expect, test } from 'vitest';
import { READ_ONLY_SOCKET } from '../../../core/protocol/features.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

const Labels = { 'starling.socket': 'read-only' };

test('adding the label replaces the tasks, and only an agent that obeys it gets one', async () => {
  const cluster = await simulate({ nodes: 2 });
  const [old, upgraded] = cluster.nodes;
  await upgraded.stop();
  upgraded.engine.features = [READ_ONLY_SOCKET];
  await upgraded.start();
  await cluster.docker.create('proxy', { Mode: { Global: {} } });
  await cluster.advance(10);
  expect(cluster.spread('proxy')).toEqual([1, 1]);

  await cluster.docker.update('proxy', (spec) => {
    Object.assign(spec, { Labels, UpdateConfig: { Parallelism: 0 } });
  });
  await cluster.advance(60);
  expect(cluster.running('proxy').map(({ task }) => [task.nodeId, task.spec.serviceLabels])).toEqual([
    // As in any update, a task serves until its replacement is ready.
    [old.id, {}],
    [upgraded.id, Labels],
  ]);
  const waiting = (await cluster.docker.get('/tasks')).filter(({ Status }) => Status.State === 'pending');
  expect(waiting.map(({ Status }) => Status.Err)).toEqual([expect.stringContaining('needs a newer starling-agent')]);
});

test('a misspelt or misplaced label is refused', async () => {
  const { docker } = await simulate({ nodes: 0 });
  for (const fields of [{ Labels: { 'starling.socket': 'ro' } }, { TaskTemplate: { ContainerSpec: { Labels } } }]) {
    expect((await docker.call('POST', '/services/create', serviceSpec('proxy', fields))).status).toBe(400);
  }
});
