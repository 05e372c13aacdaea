import { expect, test } from 'vitest';
import { changeNode } from '../../../functions/nodes/node-changes.ts';
import { withPush } from '../../../functions/nodes/pushes.ts';
import { simulate } from '../../support/sim/cluster.ts';

const name = 'app:1';

async function pushing() {
  const cluster = await simulate({ nodes: 2 });
  const begin = (host, fingerprint) =>
    changeNode(cluster.context, cluster.node(host).id, (node) => ({
      ...node,
      pushes: withPush(node, { name, fingerprint, at: cluster.clock.now() }),
    }));
  const claim = async (host, fingerprint) => {
    const { engine } = cluster.node(host);
    engine.description = { ...engine.description, PushedImages: { [name]: fingerprint } };
    await cluster.advance(31);
  };
  const push = (host, fingerprint) => begin(host, fingerprint).then(() => claim(host, fingerprint));
  let services = 0;
  /** Which nodes get the tasks of a new service. */
  const spread = async (fields = {}) => {
    const service = `s${services++}`;
    await cluster.docker.create(service, { Mode: { Global: {} }, ...fields });
    await cluster.advance(1);
    return cluster.spread(service);
  };
  return { cluster, begin, claim, push, spread };
}

test('tasks go only where the last push is, and those that waited start when it arrives', async () => {
  const { cluster, push, spread } = await pushing();
  await push('n1', 'a');
  expect(await spread({ image: 'docker.io/library/app:1' })).toEqual([1, 0]);
  expect(await spread({ Mode: { Replicated: { Replicas: 4 } } })).toEqual([4, 0]);
  const errors = (await cluster.docker.get('/tasks')).flatMap(({ Status }) => Status.Err ?? []);
  expect(errors).toEqual([
    expect.stringContaining('pushed image missing or out of date on 1 node: run starling push app:1'),
  ]);

  await push('n2', 'a');
  await cluster.addNode();
  expect(cluster.spread('s0')).toEqual([1, 1, 0]);
  await push('n2', 'b');
  expect(await spread()).toEqual([0, 1, 0]);
  expect(cluster.spread('s0')).toEqual([1, 1, 0]);
  await push('n1', 'a');
  expect(await spread()).toEqual([1, 0, 0]);
});

test("neither a push that never arrives nor a node's own word changes where tasks go", async () => {
  const { begin, claim, push, spread } = await pushing();
  await claim('n1', 'its own');
  expect(await spread()).toEqual([1, 1]);
  await push('n2', 'a');
  await begin('n1', 'b');
  await begin('n2', 'b');
  expect(await spread()).toEqual([0, 1]);
});

test('a digest, another tag and force_pull are left to the registry, which is not asked about the pushed name', async () => {
  const { cluster, push, spread } = await pushing();
  await push('n1', 'a');
  const TaskTemplate = { ContainerSpec: { Labels: { 'starling.docker.force_pull': 'true' } } };
  for (const fields of [{ image: `app:1@sha256:${'a'.repeat(64)}` }, { image: 'app:2' }, { TaskTemplate }]) {
    expect(await spread(fields)).toEqual([1, 1]);
  }
  const reply = await cluster.docker.call('GET', '/distribution/docker.io/library/app:1/json');
  expect(reply).toMatchObject({ status: 404, body: { message: expect.stringContaining('was pushed') } });
});

test('a push is refused for another architecture, and by an agent that is too old', async () => {
  const { cluster } = await pushing();
  const push = (Architecture) =>
    cluster.docker.call('POST', '/starling/push', {
      Node: cluster.node('n1').id,
      Name: name,
      Image: { Id: `sha256:${'a'.repeat(64)}`, Fingerprint: 'a', Platform: { OS: 'linux', Architecture } },
    });
  expect(await push('arm64')).toMatchObject({ status: 400, body: { message: expect.stringContaining('--platform') } });
  expect(await push('amd64')).toMatchObject({ status: 501 });
});
