import { expect, test } from 'vitest';
import { AGENT_API } from '../../../core/protocol/agent.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';

async function start() {
  const cluster = await simulate({ nodes: 0 });
  const host = new FakeDataPlane();
  const node = await cluster.addNode({}, 'Worker', host);
  const { Id } = await cluster.docker.ok('POST', '/networks/create', { Name: 'net', Driver: 'overlay' });
  const create = (name: string) => cluster.docker.create(name, { TaskTemplate: { Networks: [{ Target: Id }] } });
  const headers = { Authorization: `Bearer ${node.secret}` };
  const view = async (query = '') => (await cluster.fetch(`${AGENT_API}/networks/${Id}${query}`, { headers })).json();
  for (const name of ['web', 'db']) await create(name);
  await cluster.advance(2);
  return { cluster, docker: cluster.docker, host, node, create, view };
}

test('a view that is kept up by its changes equals the whole one, even after a lost change', async () => {
  const { cluster, docker, host, create, view } = await start();
  const unheard = async () => {
    cluster.dropsChanges = true;
    await docker.ok('DELETE', '/services/db');
    cluster.dropsChanges = false;
    await cluster.advance(60);
  };
  const remove = () => docker.ok('DELETE', '/services/cache');
  for (const change of [() => create('cache'), () => docker.scale('web', 30), remove, unheard]) {
    await change();
    await cluster.advance(5);
    expect(host.state.views[0].services).toEqual((await view()).services.sort((a, b) => (a.id < b.id ? -1 : 1)));
  }
  expect(host.state.views[0].services.map(({ name }) => name)).toEqual(['web']);
});

test('a version that is of another epoch, forgotten or yet to come gets every service', async () => {
  const { view } = await start();
  const { epoch, version, services } = await view();
  expect(await view(`?epoch=${epoch}&since=${version}`)).toMatchObject({ changed: [], services: [] });
  for (const query of [`epoch=${epoch + 1}&since=${version}`, `epoch=${epoch}&since=-1`, `epoch=${epoch}&since=999`]) {
    const reply = await view(`?${query}`);
    expect([reply.changed, reply.services]).toEqual([undefined, services]);
  }
});

test('an agent does not build on the view that it finds on disk', async () => {
  const { cluster, docker, host, node } = await start();
  await node.stop();
  node.disk.documents.set('networks', node.disk.documents.get('networks').replace('"name":"db"', '"name":"stale"'));
  await node.start();
  await docker.scale('web', 2);
  await cluster.advance(5);
  expect(host.state.views[0].services.map(({ name }) => name).sort()).toEqual(['db', 'web']);
});
