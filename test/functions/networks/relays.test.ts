import { expect, test } from 'vitest';
import { nodeNumber } from '../../../core/protocol/mesh.ts';
import { planMesh } from '../../../functions/networks/mesh.ts';
import type { Node } from '../../../functions/nodes/records.ts';
import { firstVersion } from '../../../functions/store/versioned.ts';
import { publicKeyOf } from '../../support/sim/data-plane.ts';
import { simulateOverlays } from '../../support/sim/overlays.ts';

function nodeOf(
  at: number,
  { address = `10.0.0.${at}`, relay = '', isDown = false, key = publicKeyOf(at) } = {},
): Node {
  const description = {
    Hostname: `n${at}`,
    Platform: {},
    Resources: {},
    Engine: { EngineVersion: '', Labels: {}, Plugins: [] },
    Networking: { Overlay: true, Encryption: true, PublicKey: key, Mesh: {} },
  };
  const spec = { Labels: { 'starling.relay': relay } };
  return {
    ...firstVersion(`n${at}`, at),
    address,
    status: { state: isDown ? 'down' : 'ready', since: 0 },
    spec,
    description,
  };
}

const idsOf = ({ relays }: ReturnType<typeof planMesh>) => relays.map((relay) => relay?.nodeId);

test('relays are the labelled nodes, then the public, then the oldest, and each keeps its place', () => {
  const nodes = [1, 2, 3, 4, 5, 6].map((at) => nodeOf(at, { relay: at === 1 ? 'false' : '' }));
  nodes.push(nodeOf(7, { address: '203.0.113.7' }), nodeOf(8, { relay: 'true' }));
  const first = planMesh(nodes, undefined);
  expect(idsOf(first)).toEqual(['n8', 'n7', 'n2', 'n3', 'n4']);
  const second = planMesh(nodes.with(1, nodeOf(2, { isDown: true })), first);
  expect(idsOf(second)).toEqual(['n8', 'n7', 'n5', 'n3', 'n4']);
  expect(planMesh(nodes, second)).toEqual(second);
  expect(planMesh(nodes.slice(0, 2), second).relays).toEqual([]);
});

test('nodes whose keys give one number are told apart, and none is renumbered twice', () => {
  const keys = [
    [0, 0, 1, 1],
    [0, 0, 1, 2],
    [0, 0, 1, 3],
    [0, 0, 2, 4],
  ].map((start) => Buffer.concat([Buffer.from(start)], 32).toString('base64'));
  const nodes = keys.map((key, at) => nodeOf(at, { key }));
  const mesh = planMesh(nodes, undefined);
  expect(keys.map((key) => nodeNumber(key, mesh.renumbered))).toEqual([2, 4, 5, 3]);
  expect(planMesh(nodes.slice(2), mesh).renumbered).toEqual({ [keys[2]]: 5 });
});

test('relays are named only while a network is encrypted, and they alone are told of every node', async () => {
  const { cluster, docker, tenants, network } = await simulateOverlays({ nodes: 4 }, [
    { Mesh: {} },
    { Mesh: {} },
    { Mesh: {} },
  ]);
  const meshes = async () => {
    await cluster.clock.advance(5000);
    return Promise.all(tenants.map(async (tenant) => (await tenant.directory()).mesh));
  };
  expect(await meshes()).toEqual([undefined, undefined, undefined, undefined]);
  const id = await network('safe', { Options: { encrypted: '' } });
  expect((await meshes()).map((mesh) => mesh?.clients?.length)).toEqual([3, 3, 3, undefined]);

  const { ID, Spec, Version } = await docker.get(`/nodes/${tenants[1].node.id}`);
  await docker.ok('POST', `/nodes/${ID}/update?version=${Version.Index}`, {
    ...Spec,
    Labels: { 'starling.relay': 'false' },
  });
  expect((await meshes()).map((mesh) => mesh?.clients?.length)).toEqual([3, undefined, 3, undefined]);

  await docker.ok('DELETE', `/networks/${id}`);
  expect(await meshes()).toEqual([undefined, undefined, undefined, undefined]);
});

test('an idle cluster that has relays writes no state', async () => {
  const { cluster, tenants, network } = await simulateOverlays({ nodes: 3 }, [
    { Mesh: {} },
    { Mesh: {} },
    { Mesh: {} },
  ]);
  const id = await network('safe', { Options: { encrypted: '' }, Attachable: true });
  for (const tenant of tenants) await tenant.lease(id);
  await cluster.advance(130);
  expect((await tenants[0].view(id)).peers).toMatchObject([{ mesh: {} }, { mesh: {} }]);
  const { usage } = cluster.ports.state;
  const before = usage.writeUnits;
  await cluster.advance(300);
  expect(usage.writeUnits).toBe(before);
});
