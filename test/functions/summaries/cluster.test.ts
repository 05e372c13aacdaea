import { expect, test } from 'vitest';
import type { Paged } from '../../../core/protocol/pages.ts';
import type { MapNode, NodeRow, NodeTask, Overview } from '../../../core/protocol/summaries/cluster.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { FakeMeter } from '../../support/sim/meter.ts';

const read = async <Reply>({ docker }: SimCluster, path: string) =>
  (await docker.get(`/starling/summaries/${path}`)) as Reply;
const mapOf = (cluster: SimCluster, query = '') => read<Paged<MapNode>>(cluster, `map?${query}`);

test('the overview gives the first ten diagnoses as they are, and counts the rest', async () => {
  const cluster = await simulate({ nodes: 1 });
  const TaskTemplate = { Placement: { Constraints: ['node.hostname==none'] } };
  for (let at = 1; at <= 12; at++) await cluster.docker.create(`stuck${at}`, { TaskTemplate });
  await cluster.advance(2);
  const { Diagnoses } = (await cluster.docker.get('/starling/diagnosis')) as Overview;
  const expected = { Healthy: false, Failing: 12, Omitted: 2, Diagnoses: Diagnoses.slice(0, 10) };
  expect(await read(cluster, 'overview')).toMatchObject(expected);
});

test('nodes are listed in order with their usage, and are found by label or state', async () => {
  const cluster = await simulate({ nodes: 0 });
  cluster.meterOf = () => new FakeMeter(cluster.clock);
  for (const Hostname of ['n10', 'n9', 'n2']) await cluster.addNode({ Hostname });
  await cluster.docker.updateNode('n9', { Labels: { zone: 'a' } });
  await cluster.docker.updateNode('n2', { Availability: 'drain' });
  await cluster.advance(60);
  const rows = async (query: string) => (await read<Paged<NodeRow>>(cluster, `nodes?${query}`)).Rows;
  const used = { NanoCPUs: { Used: 1.5e9 }, MemoryBytes: { Used: 3 * 2 ** 30 } };
  expect(await rows('')).toMatchObject([{ Name: 'n2' }, { Name: 'n9', ...used }, { Name: 'n10' }]);
  expect(await rows('search=zone%3Da')).toMatchObject([{ Name: 'n9' }]);
  expect(await rows('search=drained')).toMatchObject([{ Name: 'n2', State: 'drained' }]);
});

test('the map tells old tasks from new during a rollout, and a new label makes none old', async () => {
  const cluster = await simulate({ nodes: 1 });
  const { docker } = cluster;
  await docker.create('web', { replicas: 3, UpdateConfig: { Parallelism: 1, Delay: 60e9 } });
  await cluster.advance(2);
  async function outdatedAfter(change: (spec) => object) {
    const { Version, Spec } = await docker.get('/services/web');
    await docker.ok('POST', `/services/web/update?version=${Version.Index}`, { ...Spec, ...change(Spec) });
    await cluster.advance(10);
    return (await mapOf(cluster)).Rows[0].Tasks.map(({ Outdated }) => Outdated).sort();
  }
  expect(await outdatedAfter(() => ({ Labels: { team: 'a' } }))).toEqual([false, false, false]);
  const newImage = ({ TaskTemplate }) => ({ TaskTemplate: { ...TaskTemplate, ContainerSpec: { Image: 'app:2' } } });
  expect(await outdatedAfter(newImage)).toEqual([false, true, true]);
});

test("a search for a service maps only its tasks, and one for a node maps all of the node's", async () => {
  const cluster = await simulate({ nodes: 2 });
  await cluster.docker.create('web', { replicas: 2 });
  await cluster.docker.create('store', { TaskTemplate: { Placement: { Constraints: ['node.hostname==n2'] } } });
  await cluster.advance(2);
  expect((await mapOf(cluster, 'search=STORE')).Rows).toMatchObject([{ Name: 'n2', Tasks: [{ Name: 'store.1' }] }]);
  expect((await mapOf(cluster, 'search=n2')).Rows).toMatchObject([{ Name: 'n2', Tasks: [{}, {}] }]);
});

test('a crowded node makes the pages of the map short, and the last failure of a slot is never left out', async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web', { replicas: 210 });
  await cluster.advance(5);
  async function crash() {
    const { task } = cluster.running().find(({ name }) => name.startsWith('web.210.'));
    await cluster.exit({ ID: task.id, NodeID: task.nodeId }, 1);
    return task;
  }
  await crash();
  await cluster.advance(10);
  const task = await crash();
  const { Limit, Rows } = await mapOf(cluster);
  expect([Limit, Rows[0].Tasks.length, Rows[0].Omitted]).toEqual([3, 200, 11]);
  expect(
    Rows[0].Tasks.slice(-2)
      .map(({ Phase }) => Phase)
      .sort(),
  ).toEqual(['failed', 'starting']);
  const page = await read<Paged<NodeTask>>(cluster, 'nodes/n1/tasks?search=failed');
  expect(page.Rows).toMatchObject([{ ID: task.id, Name: 'web.210', Image: 'app:1' }]);
});
