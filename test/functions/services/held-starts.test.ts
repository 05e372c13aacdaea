import { expect, test, vi } from 'vitest';
import { runner } from '../../../functions/app/controllers.ts';
import { endpointsOf, fingerprintOf } from '../../../functions/networks/endpoints.ts';
import { heldUntil } from '../../../functions/services/orchestrator/held-starts.ts';
import { simulate } from '../../support/sim/cluster.ts';

/** Half of each group's tasks are on a node that is slow to pull. */
async function halfStarted(replicas: number) {
  const cluster = await simulate({ nodes: 2 });
  cluster.node('n2').engine.setImage('app:1', { pullMs: 100_000 });
  const counted = async () => Number.parseInt(await cluster.docker.replicas('web'), 10);
  return { cluster, counted, create: () => cluster.docker.create('web', { replicas }) };
}

test("a service's first hundred slots are counted at once, and later ones soon, though others never start", async () => {
  const { cluster, counted, create } = await halfStarted(124);
  await create();
  expect([cluster.running().length, await counted()]).toEqual([62, 50]);
  await cluster.clock.advance(500);
  expect(await counted()).toBe(62);
});

test('the sweep counts them if the timer is lost', async () => {
  const { cluster, counted, create } = await halfStarted(124);
  vi.spyOn(cluster.queues, 'wake').mockResolvedValue();
  await create();
  await cluster.advance(1);
  expect(await counted()).toBe(50);
  await cluster.until(runner.performAll(cluster.context, [{ controller: 'sweep' }]));
  expect(await counted()).toBe(62);
});

test('an endpoint that must go is not held back with those that come', () => {
  const node = (id, lost?) => [id, { id, status: { lost }, description: {} }] as const;
  const task = (id, nodeId, runningAt?) => ({
    id,
    nodeId,
    runningAt,
    desired: 'running',
    status: { state: runningAt ? 'running' : 'preparing', addresses: { net: '10.0.0.1/24' } },
  });
  const revisionOf = () => ({ networks: [{ id: 'net', ingress: true }], template: {} });
  const viewWith = (lost?) => ({ spec: {}, nodes: new Map([node('a', lost), node('b')]), revisionOf, now: 3000 });
  const tasks = [task('old', 'a', 1), task('new', 'b', 2000), task('newer', 'b', 2500), task('slow', 'b')];
  const group = (running, view, members) => ({
    index: 1000,
    counts: { running },
    endpoints: fingerprintOf(endpointsOf(members, view.revisionOf, view.nodes)),
  });
  const before = group(1, viewWith(), tasks.slice(0, 1));
  const decide = (view, running) =>
    heldUntil(view, before as never, group(running, view, tasks) as never, tasks as never);
  expect(decide(viewWith(), 3)).toBe(7000);
  expect(decide(viewWith(true), 2)).toBeUndefined();
});
