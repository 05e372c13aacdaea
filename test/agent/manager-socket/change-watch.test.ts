import { expect, test } from 'vitest';
import { isWatched } from '../../../agent/manager-socket/change-watch.ts';
import { NotAManager } from '../../../agent/manager-socket/cluster-api.ts';
import { KEPT_FOR_MS } from '../../../agent/manager-socket/read-cache.ts';
import { jsonOf } from '../../../agent/manager-socket/replies.ts';
import { managerOf } from '../../support/sim/manager.ts';
import { simulateOverlays } from '../../support/sim/overlays.ts';
import { traefikReads } from '../../support/traefik-reads.ts';

/** A manager's socket whose client has polled a quiet cluster for a while. */
async function polled() {
  const { cluster, docker, network } = await simulateOverlays({ nodes: 3 });
  await docker.updateNode('n1', { Role: 'manager' });
  await network('front');
  await docker.create('web', { replicas: 3, Networks: [{ Target: 'front' }] });
  await cluster.advance(10);
  const { api, paths } = managerOf(cluster, cluster.node('n1'));
  const reads = await traefikReads(docker);
  const refresh = async (afterSeconds = 15) => {
    await cluster.advance(afterSeconds);
    paths.length = 0;
    return cluster.until(Promise.all(reads.map(async (path) => jsonOf(await api.read(path)))));
  };
  const truth = () => Promise.all(reads.map((path) => docker.get(path)));
  await refresh();
  await refresh();
  return { cluster, docker, network, api, paths, refresh, truth };
}

test('a refresh is one call while nothing changes, and any change shows in two seconds', async () => {
  const { cluster, docker, network, paths, refresh, truth } = await polled();
  for (const change of [
    () => docker.scale('web', 4),
    () => docker.updateNode('n2', { Labels: { zone: 'a' } }),
    () => network('back'),
    async () => cluster.exit((await docker.get('/tasks'))[0], 1),
  ]) {
    const before = await refresh();
    expect(before).toEqual(await truth());
    expect(paths).toHaveLength(1);
    await change();
    expect(await refresh(2)).toEqual(await truth());
    expect(await truth()).not.toEqual(before);
    await refresh();
    await refresh();
  }
});

test("a container's own write is read back at once, with no event to go by", async () => {
  const { cluster, api, refresh, truth } = await polled();
  await refresh();
  cluster.dropsChanges = true;
  const body = Buffer.from(JSON.stringify({ Name: 'back', Driver: 'overlay' }));
  expect(await api.write({ method: 'POST', path: '/networks/create', body })).toMatchObject({ status: 201 });
  expect(await refresh(0)).toEqual(await truth());
});

test('a change whose event is lost shows in three minutes', async () => {
  const { cluster, docker, refresh, truth } = await polled();
  cluster.dropsChanges = true;
  await docker.updateNode('n2', { Labels: { zone: 'a' } });
  expect(await refresh()).not.toEqual(await truth());
  for (let ms = 30_000; ms < KEPT_FOR_MS; ms += 15_000) await refresh();
  expect(await refresh()).toEqual(await truth());
});

test('a demotion ends kept answers in two seconds, with no event to go by', async () => {
  const { cluster, docker, refresh } = await polled();
  await refresh();
  cluster.dropsChanges = true;
  await docker.updateNode('n1', { Role: 'worker' });
  await expect(refresh(2)).rejects.toBeInstanceOf(NotAManager);
});

test.each([
  ['/v1.44/tasks?filters=%7B%7D', true],
  ['/nodes/n1', true],
  ['/services?status=true', false],
  ['/networks/front', false],
  ['/volumes', false],
  ['/swarm', false],
])('whether events vouch for %s', (path, expected) => expect(isWatched(path)).toBe(expected));
