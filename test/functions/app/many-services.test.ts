// What one operation reads, writes and sends must not depend on how many other services there are.
import { expect, test, vi } from 'vitest';
import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import { sum } from '../../../core/util/collections.ts';
import { kindOf } from '../../../functions/store/partition.ts';
import type { Item } from '../../../functions/store/table.ts';
import { addStack, SERVICES_PER_STACK } from '../../support/many-services.ts';
import type { SimCluster } from '../../support/sim/cluster.ts';
import { withoutHeartbeats } from '../../support/sim/costs.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';
import { deploying, shop } from '../../support/sim/deployer.ts';

const OF_STACK = { label: [`${STACK_LABEL}=stack0`] };

/** Counts the state table's calls and items, with blocks of addresses apart, and the services in the views that nodes are sent. */
function meter(cluster: SimCluster) {
  const { state } = cluster.ports;
  const [get, getMany, query] = [vi.spyOn(state, 'get'), vi.spyOn(state, 'getMany'), vi.spyOn(state, 'query')];
  const commit = vi.spyOn(state, 'commit');
  const fetch = cluster.fetch.bind(cluster);
  let sent = 0;
  cluster.fetch = async (path, init) => {
    const reply = await fetch(path, init);
    if (/\/networks\/\w+(\?epoch.*)?$/.test(path)) sent += (await reply.clone().json()).services?.length ?? 0;
    return reply;
  };
  return async (action: () => Promise<unknown>) => {
    for (const spy of [get, getMany, query, commit]) spy.mockClear();
    sent = 0;
    await action();
    const listed: Item[] = query.mock.settledResults.flatMap(({ value }) => value.items);
    const blocks = listed.filter(({ pk }) => kindOf(pk) === 'blocks').length;
    return {
      calls: sum([get, getMany, query, commit], (spy) => spy.mock.calls.length),
      read: get.mock.calls.length + sum(getMany.mock.calls, ([keys]) => keys.length) + listed.length - blocks,
      blocks,
      written: sum(commit.mock.calls, ([writes]) => writes.length),
      sent,
    };
  };
}

async function costsAmong(services: number) {
  const cluster = await withoutHeartbeats(3, () => new FakeDataPlane());
  const { docker, clock } = cluster;
  const { deploy } = await deploying(cluster);
  for (let stack = 0; stack < services / SERVICES_PER_STACK; stack++) await addStack(docker, stack);
  await deploy(shop({ web: {} }));
  await cluster.advance(120);
  expect(cluster.running()).toHaveLength(3 * services + 1);
  const measure = meter(cluster);
  /** Starts just after a sweep, so that the next one is not counted. */
  const change = async (action: () => Promise<unknown>) => {
    await clock.advance(61_000 - (clock.now() % 60_000));
    return measure(() => action().then(() => cluster.advance(45)));
  };
  const published = { Ports: [{ PublishedPort: 80, TargetPort: 80 }] };
  const TaskTemplate = { Networks: [{ Target: 'stack0_default' }] };
  const ofOne = {
    inspect: await measure(() => docker.get('/services/stack0_s1')),
    servicePs: await measure(() => docker.tasks('stack0_s1')),
    stackPs: await measure(() => docker.get('/tasks', OF_STACK)),
    stackServices: await measure(() => docker.get(`/services?status=true&filters=${JSON.stringify(OF_STACK)}`)),
    progress: await measure(() => docker.get('/starling/stacks/stack0/progress')),
    update: await change(() => docker.setImage('stack0_s1', 'app:2')),
    updateInRelease: await change(() => docker.setImage('shop_web', 'app:2')),
    create: await change(() => docker.create('new', { replicas: 3, TaskTemplate, EndpointSpec: published })),
    remove: await change(() => docker.ok('DELETE', '/services/new')),
  };
  const ofAll = {
    list: await measure(() => docker.get('/services?status=true')),
    status: await measure(() => docker.get('/starling/diagnosis')),
    sweepAfterChanges: await measure(() => cluster.advance(60)),
    sweep: await measure(() => cluster.advance(60)),
  };
  return { ofOne, ofAll };
}

test('an operation on one service or stack costs the same among 80 services as among 40', async () => {
  const [few, many] = [await costsAmong(40), await costsAmong(80)];
  const addedFor = (costs: 'ofOne' | 'ofAll', name: string, count: string) =>
    (many[costs][name][count] - few[costs][name][count]) / 40;

  // A virtual IP is drawn from among a network's blocks, each of which holds eight addresses.
  expect(addedFor('ofOne', 'create', 'blocks')).toBeLessThanOrEqual(0.6);
  expect(many.ofOne).toEqual({ ...few.ofOne, create: { ...few.ofOne.create, blocks: many.ofOne.create.blocks } });
  expect(many.ofOne.stackPs).toMatchObject({ calls: 23, read: 62 });
  expect(many.ofOne.update.sent).toBeGreaterThan(0);
  expect(many.ofOne.update.written).toBeLessThanOrEqual(110);

  // What concerns every service costs at most this many calls and items for each further one.
  const most = { list: [0, 2], status: [0, 2], sweep: [1.7, 4.2], sweepAfterChanges: [2.7, 6.2] };
  for (const [name, [calls, read]] of Object.entries(most)) {
    expect(addedFor('ofAll', name, 'calls'), name).toBeLessThanOrEqual(calls);
    expect(addedFor('ofAll', name, 'read'), name).toBeLessThanOrEqual(read);
  }
  expect(many.ofAll.sweep).toMatchObject({ written: 0, sent: 0 });
});
