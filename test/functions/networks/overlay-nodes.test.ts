import { describe, expect, test } from 'vitest';
import { MAX_ENDPOINTS_PER_VIEW } from '../../../core/protocol/networks.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { publicKeyOf } from '../../support/sim/data-plane.ts';
import { simulateOverlays } from '../../support/sim/overlays.ts';

const subnet = (Subnet, more = {}) => ({ IPAM: { Config: [{ Subnet, ...more }] } });
const on = (Target, template = {}) => ({ TaskTemplate: { Networks: [{ Target }], ...template } });
const addressesIn = (lease) => [lease.address, ...lease.blocks.flatMap(({ addresses }) => addresses)];
const endpointsIn = (view) => view.services.flatMap(({ endpoints }) => endpoints.map(({ taskId }) => taskId)).sort();
const idsOf = (tasks) => tasks.map(({ ID }) => ID).sort();

describe('leases', () => {
  test.each([
    ['10.1.0.0/24', 20, 150],
    ['10.1.0.0/28', 3, 9],
  ])('%s on %i nodes gives %i tasks different addresses', async (cidr, nodes, replicas) => {
    const { cluster, docker, tenants, network } = await simulateOverlays({ nodes, rivals: 2 });
    const id = await network('net', subnet(cidr));
    await docker.create('web', { replicas, ...on('net') });
    await cluster.advance(5);
    expect(await docker.replicas('web')).toBe(`${replicas}/${replicas}`);
    const view = await tenants[0].view(id);
    const [{ virtualIp, endpoints }] = view.services;
    const all = [
      view.lease.address,
      virtualIp,
      ...view.peers.map((it) => it.overlayAddress),
      ...endpoints.map((it) => it.address),
    ];
    expect(new Set([...all, '10.1.0.0', '10.1.0.1', '10.1.0.255']).size).toBe(replicas + nodes + 1 + 3);
  });

  test('keep to the IP range, and clear of the gateway, auxiliary addresses and engines', async () => {
    const { tenants, network } = await simulateOverlays({ nodes: 2 });
    const config = { IPRange: '10.1.0.16/28', Gateway: '10.1.0.20', AuxiliaryAddresses: { printer: '10.1.0.27' } };
    const id = await network('net', { Attachable: true, ...subnet('10.1.0.0/24', config) });
    await tenants[1].lease(id);
    const leases = [await tenants[0].lease(id, 100), await tenants[1].lease(id)];
    const hosts = leases.flatMap((lease) => {
      const [, first] = /(\d+)\/31$/.exec(lease.engineRange);
      return [Number(first), Number(first) + 1, ...addressesIn(lease).map((address) => Number(address.split('.')[3]))];
    });
    expect(hosts.sort()).toEqual([16, 17, 18, 19, 21, 22, 23, 24, 25, 26, 28, 29, 30, 31]);
  });

  test("a full subnet is the task's error, and refuses nodes and virtual IPs", async () => {
    const { cluster, docker, network } = await simulateOverlays({ nodes: 1 });
    await network('tiny', subnet('10.1.0.0/29'));
    await docker.create('web', { replicas: 4, ...on('tiny') });
    await cluster.advance(1);
    expect(await docker.replicas('web')).toBe('3/4');
    const full = 'network tiny has no free address left in 10.1.0.0/29';
    expect((await docker.tasks('web')).map(({ Status }) => Status.Err).join()).toContain(full);
    await expect(docker.create('more', on('tiny'))).rejects.toThrow(full);
    await docker.create('more', { replicas: 0, ...on('tiny'), EndpointSpec: { Mode: 'dnsrr' } });
  });

  test('are for nodes that need the network', async () => {
    const { tenants, network } = await simulateOverlays({ nodes: 1 });
    const id = await network('net');
    const refusal = async (...call) => (await tenants[0].call(...call)).body.code;
    expect(await refusal('PUT', `/networks/${id}/lease`, { addresses: 1 })).toBe('network-not-needed');
    expect(await refusal('GET', `/networks/${id}`)).toBe('network-not-leased');
    expect(await refusal('PUT', '/networks/nonsense/lease', { addresses: 1 })).toBe('network-gone');
  });

  test('grow and shrink by more than a commit holds, and a late repeat takes nothing away', async () => {
    const { tenants, network } = await simulateOverlays({ nodes: 1 });
    const [tenant] = tenants;
    const id = await network('net', { Attachable: true });
    const large = await tenant.lease(id, 2000);
    expect(new Set(addressesIn(large)).size).toBeGreaterThan(2000);
    expect(await tenant.lease(id, 2000)).toEqual(large);

    const giveBack = { revision: large.revision, blocks: large.blocks.map(({ index }) => index) };
    expect(await tenant.lease(id, 0, giveBack)).toMatchObject({ address: large.address, blocks: [large.blocks[0]] });
    const again = await tenant.lease(id, 2000);
    expect(await tenant.lease(id, 0, giveBack)).toEqual(again);
    const late = await tenant.call('DELETE', `/networks/${id}/lease?revision=${large.revision}`);
    expect(late.body).toEqual({ lease: again });
    await tenant.leave(id);
    expect((await tenant.call('GET', `/networks/${id}`)).status).toBe(409);
  });

  test('outlast a removed network and a down node, and then leave no record', async () => {
    const { cluster, docker, tenants, network } = await simulateOverlays({ nodes: 2 });
    const id = await network('net');
    const port = { TargetPort: 80, PublishedPort: 80, PublishMode: 'host' };
    await docker.create('web', { replicas: 2, ...on('net'), EndpointSpec: { Ports: [port] } });
    await cluster.advance(1);
    await docker.ok('DELETE', '/services/web');
    await docker.ok('DELETE', '/networks/net');
    await cluster.advance(1);
    tenants[1].node.isCutOff = true;
    await cluster.advance(60);
    expect(await tenants[0].view(id)).toMatchObject({ removed: true, peers: [{ nodeId: tenants[1].node.id }] });

    await tenants[0].leave(id);
    await docker.ok('DELETE', '/nodes/n2');
    await cluster.advance(1);
    const kinds = /(network|blocks|leases|attachments|endpoints|port)/;
    expect(cluster.storedKeys().filter((key) => kinds.test(key))).toEqual([expect.stringMatching(/network-registry/)]);
  });
});

describe('views', () => {
  test('list running, healthy, wanted tasks on nodes that are not lost', async () => {
    const { cluster, docker, tenants, network } = await simulateOverlays();
    cluster.defineImage('app:1', { healthMs: 3000, stopMs: 5000 });
    const id = await network('net');
    await docker.create('web', { replicas: 4, ...on('net') });
    await cluster.advance(1);
    expect(endpointsIn(await tenants[0].view(id))).toEqual([]);
    await cluster.advance(3);
    expect(endpointsIn(await tenants[0].view(id))).toHaveLength(4);

    await docker.scale('web', 3);
    await cluster.advance(0);
    expect(cluster.running()).toHaveLength(4);
    expect(endpointsIn(await tenants[0].view(id))).toEqual(idsOf(await docker.running('web')));

    tenants[2].node.isCutOff = true;
    await cluster.advance(40);
    const { endpoints } = (await tenants[0].view(id)).services[0];
    expect(endpoints.map(({ nodeId }) => nodeId === tenants[2].node.id)).toEqual([false, false, false]);
  });

  test('a start-first update swaps the endpoints in one step, while the old task still runs', async () => {
    const { cluster, docker, tenants, network } = await simulateOverlays({ nodes: 1, rivals: 1 });
    cluster.defineImage('app:1', { stopMs: 2000 });
    cluster.defineImage('app:2', { healthMs: 1000 });
    const id = await network('net');
    await docker.create('web', { ...on('net'), UpdateConfig: { Order: 'start-first' } });
    await cluster.advance(1);
    const offered = [];
    cluster.ports.state.onChange((changes) => {
      for (const { key, after } of changes) {
        if (key.pk.startsWith('endpoints#'))
          offered.push([after && JSON.parse(after.data)[id].length, cluster.running().length]);
      }
    });
    await docker.setImage('web', 'app:2');
    await cluster.advance(10);
    expect(offered).toEqual([[1, 2]]);
    expect(endpointsIn(await tenants[0].view(id))).toEqual(idsOf(await docker.running('web')));
  });

  test('only the holders of a lease are told, and every node of a common network', async () => {
    const { cluster, docker, tenants, network } = await simulateOverlays();
    const id = await network('net');
    await docker.create('web', { replicas: 2, ...on('net', { Placement: { Constraints: ['node.hostname!=n3'] } }) });
    await cluster.advance(2);
    const { version } = await tenants[0].view(id);
    expect(tenants.map(({ heard }) => heard.at(-1)?.version)).toEqual([version, version, undefined]);

    const open = await network('open', { Attachable: true });
    await docker.create('edge', {
      replicas: 0,
      TaskTemplate: { ContainerSpec: { Labels: { 'starling.docker.port_map': '{"http":8000}' } } },
      EndpointSpec: { Ports: [{ Name: 'http', TargetPort: 80 }] },
    });
    await cluster.advance(1);
    const ingress = (await docker.get('/networks/ingress')).Id;
    const directory = await tenants[2].directory();
    expect(directory.common.sort()).toEqual([open, ingress].sort());
    expect(tenants[2].heard.at(-1)).toEqual({ protocol: 1, kind: 'network', epoch: 1, version: directory.version });
    await tenants[2].lease(ingress);
    expect((await tenants[2].view(ingress)).services[0].ports).toEqual([
      { protocol: 'tcp', published: 30000, target: 8000 },
    ]);

    await docker.ok('DELETE', '/services/edge');
    expect((await tenants[2].directory()).common).toEqual([open]);
  });

  test('a heartbeat names the versions, and the sweep makes up for a lost change', async () => {
    const { cluster, docker, tenants, network } = await simulateOverlays({ nodes: 1 });
    const [tenant] = tenants;
    const id = await network('net', { Attachable: true });
    await tenant.lease(id);
    await cluster.advance(1);
    const before = await tenant.view(id);
    cluster.dropsChanges = true;
    await docker.create('web', { replicas: 0, ...on('net') });
    cluster.dropsChanges = false;
    expect(await tenant.view(id)).toEqual(before);

    const sweep = () => cluster.until(runner.performAll(cluster.context, [{ controller: 'sweep', everything: true }]));
    await sweep();
    await sweep();
    expect(await tenant.view(id)).toMatchObject({ version: before.version + 1, services: [{ name: 'web' }] });
    const { body } = await tenant.call('POST', `/heartbeat?network=${id}`);
    expect(body.networks).toEqual({ directory: 1, view: { id, version: before.version + 1 } });
  });

  test('leave out an address that is not in the subnet', async () => {
    const { cluster, docker, tenants, network } = await simulateOverlays({ nodes: 1 });
    const id = await network('net');
    await docker.create('web', { replicas: 2, ...on('net') });
    await cluster.advance(1);
    const [good, stray] = await docker.running('web');
    const status = { state: 'running', message: 'started', timestamp: 0, addresses: { [id]: '198.51.100.7/19' } };
    await tenants[0].call('POST', '/statuses', { statuses: [{ taskId: stray.ID, status }] });
    await cluster.advance(1);
    expect(endpointsIn(await tenants[0].view(id))).toEqual([good.ID]);
  });

  test("peers hear of a node's new key", async () => {
    const { cluster, tenants, network } = await simulateOverlays({ nodes: 2 });
    const id = await network('net', { Attachable: true, Options: { encrypted: '' } });
    for (const tenant of tenants) await tenant.lease(id);
    await cluster.advance(1);
    const before = await tenants[0].view(id);
    const { engine, address } = tenants[1].node;
    engine.description.Networking.PublicKey = publicKeyOf(9);
    await tenants[1].call('PUT', '/description', { address, description: engine.description });
    await cluster.advance(1);
    expect(tenants[0].heard.at(-1).version).toBeGreaterThan(before.version);
    expect((await tenants[0].view(id)).peers).toMatchObject([{ address, publicKey: publicKeyOf(9) }]);
  });

  test('messages, views and the cost of replacing a task do not grow with the service', async () => {
    const costs = [];
    for (const replicas of [50, 400]) {
      const { cluster, docker, tenants, network } = await simulateOverlays({ nodes: 10 });
      tenants.forEach(({ node }, at) => {
        node.engine.setImage('app:1', { pullMs: 1 + 37 * at });
      });
      const id = await network('net');
      await docker.create('web', { replicas, ...on('net', { RestartPolicy: { Delay: 0 } }) });
      await cluster.advance(3);
      expect(tenants[0].heard.length).toBeLessThanOrEqual(6);
      const views = await Promise.all(tenants.map((tenant) => tenant.view(id)));
      expect(endpointsIn(views[0])).toHaveLength(Math.min(replicas, MAX_ENDPOINTS_PER_VIEW));
      expect(new Set(views.flatMap(endpointsIn)).size).toBe(replicas);

      const victim = (await docker.running('web'))[30];
      const { usage } = cluster.ports.state;
      const before = { ...usage };
      await cluster.exit(victim, 1);
      await cluster.advance(0.5);
      for (const tenant of tenants) expect(endpointsIn(await tenant.view(id))).not.toContain(victim.ID);
      costs.push({ reads: usage.readUnits - before.readUnits, writes: usage.writeUnits - before.writeUnits });
    }
    expect(costs[1].reads).toBeLessThanOrEqual(costs[0].reads * 1.2);
    expect(costs[1].writes).toBeLessThanOrEqual(costs[0].writes * 1.2);
  });
});

describe('keys', () => {
  test('are handed out ahead of time, never stored, and replaced on request', async () => {
    const { cluster, docker, tenants, network } = await simulateOverlays({ nodes: 2 });
    expect((await tenants[0].directory()).keys).toEqual([]);
    await network('net', { Options: { encrypted: '' } });
    const { keys, now } = await tenants[0].directory();
    expect(keys.map(({ serial, notBefore }) => [serial, notBefore > now])).toEqual([
      [1, false],
      [2, true],
    ]);
    expect((await tenants[1].directory()).keys).toEqual(keys);
    expect(JSON.stringify([await cluster.context.cluster.read(), tenants[0].heard])).not.toContain(keys[0].secret);

    const { EffectiveAt } = await docker.ok('POST', '/starling/network-keys/rotate');
    const rotated = await tenants[0].directory();
    expect(rotated.keys).toMatchObject([keys[0], { serial: 3, notBefore: Date.parse(EffectiveAt) }]);
    expect(rotated.keys[1].secret).not.toBe(keys[1].secret);
    expect(tenants[1].heard.at(-1).version).toBe(rotated.version);

    await cluster.advance(90);
    const later = await tenants[0].directory();
    expect(later.keys).toMatchObject([rotated.keys[1], { serial: 4 }]);
    expect(later.keys[1].notBefore - later.now).toBeGreaterThan(11 * 3_600_000);
  });
});
