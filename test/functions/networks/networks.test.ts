import { describe, expect, test } from 'vitest';
import { IFNAME_OPTION, SYSCTLS_OPTION } from '../../../core/engine/endpoint-options.ts';
import { parseAddressPool } from '../../../functions/networks/address-pool.ts';
import { serviceSpec } from '../../support/sim/docker.ts';
import { simulateOverlays } from '../../support/sim/overlays.ts';

const subnet = (Subnet, more = {}) => ({ IPAM: { Config: [{ Subnet, ...more }] } });
const on = (...names) => ({ TaskTemplate: { Networks: names.map((Target) => ({ Target })) } });
const publishing = (...Ports) => ({ EndpointSpec: { Ports } });
const names = (list) => list.map(({ Name }) => Name).sort();

describe('docker network', () => {
  test('creates, lists, inspects and removes', async () => {
    const { docker, network } = await simulateOverlays();
    const id = await network('Front', { Labels: { tier: 'web' }, Internal: true, Options: { encrypted: '' } });
    await network('back');
    for (const reference of [id, 'front', id.slice(0, 12)]) {
      expect(await docker.get(`/networks/${reference}?scope=swarm`)).toMatchObject({
        Id: id,
        Name: 'Front',
        Scope: 'swarm',
        Driver: 'overlay',
        Internal: true,
        IPAM: { Config: [{ Subnet: '10.192.0.0/19', Gateway: '10.192.0.1' }] },
        Options: { encrypted: '' },
      });
    }
    expect((await docker.get('/networks/back')).IPAM.Config[0].Subnet).toBe('10.192.32.0/19');
    expect((await docker.call('GET', '/networks/back?scope=local')).status).toBe(404);

    await docker.create('web', on('back'));
    const listed = async (filters) => names(await docker.get('/networks', filters));
    expect(await listed({ scope: ['swarm'] })).toEqual(['Front', 'back', 'host', 'ingress']);
    expect(await listed({ label: ['tier=web'] })).toEqual(['Front']);
    expect(await listed({ name: ['ac', '^ront'] })).toEqual(['back']);
    expect(await listed({ driver: ['overlay'], dangling: ['true'] })).toEqual(['Front', 'ingress']);
    expect(await listed({ type: ['builtin'] })).toEqual(['host']);

    expect((await docker.call('DELETE', '/networks/front')).status).toBe(204);
    expect((await docker.call('GET', `/networks/${id}`)).status).toBe(404);
    expect((await docker.call('DELETE', '/networks/host')).status).toBe(403);
    expect(await docker.call('DELETE', '/networks/back')).toMatchObject({
      status: 400,
      body: { message: expect.stringContaining('in use by service web') },
    });
  });

  test.each([
    [{ Name: 'TAKEN' }, 409, 'already exists'],
    [{ Name: 'ingress' }, 409, 'already exists'],
    [{ Name: 'bridge' }, 403, 'pre-defined'],
    [{ Name: 'a.b' }, 400, 'DNS name'],
    [{ Driver: 'bridge' }, 501, '--driver overlay'],
    [{ Scope: 'local' }, 400, 'scope'],
    [{ EnableIPv6: true }, 501, 'IPv4 only'],
    [{ ConfigOnly: true }, 400, 'ConfigOnly'],
    [{ Ingress: true }, 409, 'remove it first'],
    [{ IPAM: { Driver: 'other' } }, 501, 'IPAM'],
    [{ Options: { encryption: 'true' } }, 400, 'would encrypt nothing'],
    [{ Options: { encrypted: 'maybe' } }, 400, 'true or false'],
    [{ Options: { 'com.docker.network.driver.mtu': '12' } }, 400, 'from 576'],
    [subnet('fd00::/64'), 400, 'IPv4 only'],
    [subnet('10.1.2.3/24'), 400, 'use 10.1.2.0/24'],
    [subnet('10.1.2.0/31'), 400, 'prefix length'],
    [subnet('127.0.0.0/24'), 400, 'private range'],
    [subnet('10.9.0.0/16'), 400, 'overlaps 10.9.9.0/24 of network taken'],
    [subnet('192.0.2.0/24'), 400, 'the address of node n'],
    [subnet('10.1.0.0/24', { Gateway: '10.2.0.1' }), 400, 'not an address within'],
    [subnet('10.1.0.0/24', { IPRange: '10.1.0.0/16' }), 400, 'not within'],
  ])('refuses %j', async (fields, status, message) => {
    const { docker, network } = await simulateOverlays({ nodes: 1 });
    await network('taken', subnet('10.9.9.0/24'));
    const reply = await docker.call('POST', '/networks/create', { Name: 'net', Driver: 'overlay', ...fields });
    expect(reply).toMatchObject({ status, body: { message: expect.stringContaining(message) } });
  });

  test("draws from the operator's pool, around the nodes, until it is empty", async () => {
    const { cluster, docker, network } = await simulateOverlays();
    cluster.context.settings.addressPool = parseAddressPool('192.0.2.0/24, 172.30.0.0/25', '25');
    expect((await docker.get('/info')).Swarm.Cluster).toMatchObject({
      DefaultAddrPool: ['192.0.2.0/24', '172.30.0.0/25'],
      SubnetSize: 25,
    });
    const drawn = async (name) => (await docker.get(`/networks/${await network(name)}`)).IPAM.Config[0].Subnet;
    expect([await drawn('a'), await drawn('b')]).toEqual(['172.30.0.0/25', '192.0.2.128/25']);
    await expect(network('c')).rejects.toThrow('has no /25 left');
    await docker.ok('DELETE', '/networks/a');
    expect(await drawn('c')).toBe('172.30.0.0/25');
    expect(() => parseAddressPool('10.0.0.0/24')).toThrow('from 24 to 29');
    expect(() => parseAddressPool('ten')).toThrow('not a subnet');
  });

  test('networks that are created together get different subnets and VNIs', async () => {
    const { docker, network } = await simulateOverlays({ rivals: 2 });
    await Promise.all([...'abcdef'].map((name) => network(name)));
    const made = (await docker.get('/networks')).filter(({ IPAM }) => IPAM.Config.length > 0);
    expect(new Set(made.map(({ IPAM }) => IPAM.Config[0].Subnet)).size).toBe(6);
    expect(new Set(made.map(({ Options }) => JSON.stringify(Options))).size).toBe(6);
  });

  test('prunes what is unused and matches', async () => {
    const { cluster, docker, network } = await simulateOverlays({ nodes: 1 });
    await Promise.all([network('old'), network('used'), network('kept', { Labels: { keep: '' } })]);
    await docker.create('web', on('used'));
    await cluster.advance(100);
    await network('new');
    const prune = async (filters) =>
      (await docker.ok('POST', `/networks/prune?filters=${JSON.stringify(filters)}`)).NetworksDeleted.sort();
    expect(await prune({ until: ['1m30s'], 'label!': ['keep'] })).toEqual(['old']);
    await expect(prune({ until: ['soon'] })).rejects.toThrow('invalid until');
    expect(await prune({})).toEqual(['kept', 'new']);
  });

  test('the ingress network can be replaced while no port is published', async () => {
    const { docker, network } = await simulateOverlays();
    await docker.ok('DELETE', '/networks/ingress');
    await expect(docker.create('web', publishing({ TargetPort: 80 }))).rejects.toThrow('no ingress network');
    const id = await network('edge', { Ingress: true, ...subnet('10.11.0.0/16') });
    await docker.create('web', publishing({ TargetPort: 80 }));
    expect((await docker.get('/services/web')).Endpoint.VirtualIPs).toEqual([{ NetworkID: id, Addr: '10.11.0.2/16' }]);
    expect((await docker.call('DELETE', '/networks/edge')).status).toBe(400);
  });
});

describe("a service's networks", () => {
  test('are stored by ID, and show on its tasks as Traefik and Prometheus read them', async () => {
    const { cluster, docker, network } = await simulateOverlays();
    const id = await network('front', { Labels: { tier: 'web' } });
    await docker.create('web', {
      Networks: [{ Target: 'front', Aliases: ['www'] }],
      ...publishing({ TargetPort: 80, PublishedPort: 8080 }),
    });
    await cluster.advance(1);
    const { Spec, Endpoint } = await docker.get('/services/web');
    expect(Spec.TaskTemplate.Networks).toEqual([{ Target: id, Aliases: ['www'] }]);
    expect(Spec.EndpointSpec.Mode).toBe('vip');
    expect(Endpoint.Ports).toEqual([{ Protocol: 'tcp', PublishMode: 'ingress', TargetPort: 80, PublishedPort: 8080 }]);
    expect(Endpoint.VirtualIPs).toContainEqual({ NetworkID: id, Addr: '10.192.0.2/19' });
    const [task] = await docker.running('web');
    expect(task.NetworksAttachments).toMatchObject([
      {
        Network: { Spec: { Name: 'ingress', Ingress: true } },
        Addresses: [expect.stringMatching(/^10\.193\..*\/16$/)],
      },
      {
        Network: {
          ID: id,
          Spec: { Name: 'front', Labels: { tier: 'web' } },
          IPAMOptions: { Configs: [{ Subnet: '10.192.0.0/19' }] },
        },
        Addresses: [expect.stringMatching(/^10\.192\..*\/19$/)],
      },
    ]);
    expect(await docker.get('/networks/front?verbose=true')).toMatchObject({
      Peers: [{ IP: cluster.node(task.NodeID).address }],
      Services: { web: { VIP: '10.192.0.2', Tasks: [{ Name: `web.1.${task.ID}` }] } },
    });
  });

  test.each([
    [on('missing'), 500, 'network missing not found'],
    [on('front', 'FRONT'), 400, 'named twice'],
    [on('ingress'), 400, 'explicitly attached'],
    [on('host', 'front'), 400, 'on no other'],
    [{ ...on('host'), ...publishing({ TargetPort: 80 }) }, 400, 'no ingress port'],
    [{ Networks: [{ Target: 'front', Aliases: ['a'.repeat(254)] }] }, 400, '253 bytes'],
    [
      { Networks: [{ Target: 'front', DriverOpts: { [SYSCTLS_OPTION]: 'net.ipv4.conf.eth0.forwarding=1' } }] },
      400,
      'the word IFNAME',
    ],
    [
      { Networks: [{ Target: 'front', DriverOpts: { [SYSCTLS_OPTION]: 'net.ipv4.conf.IFNAME.a/b=1' } }] },
      400,
      'the word IFNAME',
    ],
    [{ Networks: [{ Target: 'front', DriverOpts: { [IFNAME_OPTION]: 'a/b' } }] }, 400, 'cannot name an interface'],
    [{ EndpointSpec: { Mode: 'dnsrr', Ports: [{ TargetPort: 80 }] } }, 400, 'dnsrr'],
    [publishing({ TargetPort: 80, Protocol: 'sctp' }), 501, 'mode=host'],
  ])('refuses %j', async (fields, status, message) => {
    const { docker, network } = await simulateOverlays({ nodes: 1 });
    await network('front');
    const reply = await docker.call('POST', '/services/create', serviceSpec('web', fields));
    expect(reply).toMatchObject({ status, body: { message: expect.stringContaining(message) } });
  });

  test('a service can swap as many networks as it may have, in one update', async () => {
    const { docker, network } = await simulateOverlays({ nodes: 1 });
    const all = [...'abcdefghijklmnopqrst'];
    for (const name of all) await network(name);
    await expect(docker.create('web', on(...all.slice(0, 11)))).rejects.toThrow('up to 10 networks');
    await docker.create('web', on(...all.slice(0, 10)));
    await docker.update('web', (spec) => {
      Object.assign(spec.TaskTemplate, on(...all.slice(10)).TaskTemplate);
      Object.assign(spec, publishing({ TargetPort: 80 }));
    });
    expect((await docker.get('/services/web')).Endpoint.VirtualIPs).toHaveLength(11);
  });

  test('only nodes that can carry a network get its tasks, and the host network needs nothing', async () => {
    const { cluster, docker, network } = await simulateOverlays({ nodes: 2 }, [
      { Overlay: false, Encryption: false },
      { Encryption: false, Missing: 'install wireguard-go' },
    ]);
    await network('plain');
    await network('secret', { Options: { encrypted: 'true' } });
    await docker.create('a', { replicas: 2, ...on('plain') });
    await docker.create('b', on('secret'));
    await docker.create('c', { replicas: 2, ...on('host') });
    await cluster.advance(1);
    expect([cluster.spread('a'), cluster.spread('c')]).toEqual([
      [0, 2],
      [1, 1],
    ]);
    expect((await docker.tasks('b'))[0].Status.Err).toBe(
      'no suitable node (overlay networks unavailable on 1 node; network encryption unavailable on 1 node: install wireguard-go)',
    );
    expect((await docker.get('/nodes/n2')).Status).toMatchObject({ State: 'ready', Message: 'install wireguard-go' });
  });

  test('of a removal and a service that names the network, exactly one wins', async () => {
    const { docker, network } = await simulateOverlays({ nodes: 1 });
    const outcomes = new Set();
    for (let lag = 0; lag < 200; lag += 10) {
      const name = `race${lag}`;
      await network(name);
      const remove = async () => {
        for (let turn = 0; turn < lag; turn++) await Promise.resolve();
        return docker.call('DELETE', `/networks/${name}`);
      };
      const spec = serviceSpec(name, { replicas: 0, ...on(name) });
      const replies = await Promise.all([docker.call('POST', '/services/create', spec), remove()]);
      outcomes.add(replies.map(({ status }) => (status < 300 ? 'done' : 'refused')).join());
    }
    expect(outcomes).toEqual(new Set(['done,refused', 'refused,done']));
  });

  test('a stack deployed again restarts nothing, and can be removed and deployed at once', async () => {
    const { cluster, docker, network } = await simulateOverlays();
    cluster.defineImage('app:1', { stopMs: 5000 });
    const fields = { replicas: 3, ...on('app_default'), ...publishing({ TargetPort: 80, PublishedPort: 80 }) };
    const deploy = async () => {
      await network('app_default', subnet('10.5.0.0/24'));
      await docker.create('app_web', fields);
      await cluster.advance(1);
    };
    await deploy();
    const { Version, Endpoint } = await docker.get('/services/app_web');
    await docker.ok('POST', `/services/app_web/update?version=${Version.Index}`, serviceSpec('app_web', fields));
    await cluster.advance(10);
    expect(cluster.starts).toBe(3);
    expect((await docker.get('/services/app_web')).Endpoint).toEqual(Endpoint);

    await docker.ok('DELETE', '/services/app_web');
    await docker.ok('DELETE', '/networks/app_default');
    await expect(network('other', subnet('10.5.0.0/16'))).rejects.toThrow('some nodes still hold');
    await deploy();
    expect(await docker.replicas('app_web')).toBe('3/3');
  });
});

describe('published ports', () => {
  const portsOf = async (docker, name) =>
    (await docker.get(`/services/${name}`)).Endpoint.Ports.map((port) => `${port.PublishedPort}/${port.Protocol}`);

  test('are drawn, kept across updates, and freed', async () => {
    const { docker } = await simulateOverlays();
    await docker.create('fixed', publishing({ TargetPort: 1, PublishedPort: 30001, PublishMode: 'host' }));
    await docker.create('a', publishing({ TargetPort: 80 }, { TargetPort: 81 }, { TargetPort: 53, Protocol: 'udp' }));
    expect(await portsOf(docker, 'a')).toEqual(['30000/tcp', '30002/tcp', '30000/udp']);
    await docker.update('a', (spec) => Object.assign(spec, publishing({ TargetPort: 81 })));
    expect(await portsOf(docker, 'a')).toEqual(['30002/tcp']);
    expect((await docker.get('/services/a')).Spec.EndpointSpec.Ports).toEqual([
      { TargetPort: 81, Protocol: 'tcp', PublishMode: 'ingress' },
    ]);
    await docker.ok('DELETE', '/services/a');
    await docker.create('b', publishing({ TargetPort: 80 }, { TargetPort: 81 }));
    expect(await portsOf(docker, 'b')).toEqual(['30000/tcp', '30002/tcp']);
  });

  test.each([
    ['ingress', 'ingress', 'as an ingress port'],
    ['ingress', 'host', 'as an ingress port'],
    ['host', 'ingress', 'as a host-published port'],
  ])('%s clashes with %s', async (first, second, ending) => {
    const { docker } = await simulateOverlays();
    const port = (PublishMode, Protocol = 'tcp') =>
      publishing({ TargetPort: 1, PublishedPort: 80, PublishMode, Protocol });
    const id = await docker.create('a', port(first));
    await expect(docker.create('b', port(second))).rejects.toThrow(
      `port '80' is already in use by service 'a' (${id}) ${ending}`,
    );
    await docker.create('b', port(second, 'udp'));
  });

  test('racing services share neither a port nor a virtual IP', async () => {
    const { docker } = await simulateOverlays({ rivals: 2 });
    const wanting = (PublishedPort) => (name) => docker.create(name, publishing({ TargetPort: 1, PublishedPort }));
    await Promise.allSettled([...[...'abc'].map(wanting(80)), ...[...'defg'].map(wanting(0))]);
    const endpoints = (await docker.get('/services')).map(({ Endpoint }) => Endpoint);
    expect(endpoints.map(({ Ports }) => Ports[0].PublishedPort).sort()).toEqual([30000, 30001, 30002, 30003, 80]);
    expect(new Set(endpoints.map(({ VirtualIPs }) => VirtualIPs[0].Addr)).size).toBe(5);
  });

  test.each([
    [false, 'rollback_completed', '80/tcp'],
    [true, 'paused', '81/tcp'],
  ])('a failed update takes its old port back unless another service has it (%s)', async (isTaken, State, port) => {
    const { cluster, docker } = await simulateOverlays();
    cluster.defineImage('bad:1', { exitCode: 1, runMs: 2000 });
    const at = (PublishedPort) => publishing({ TargetPort: 1, PublishedPort });
    await docker.create('web', { ...at(80), UpdateConfig: { FailureAction: 'rollback', Parallelism: 1 } });
    await docker.update('web', (spec) => {
      Object.assign(spec, at(81));
      spec.TaskTemplate.ContainerSpec.Image = 'bad:1';
    });
    if (isTaken) await docker.create('other', at(80));
    await cluster.advance(20);
    expect(await docker.updateStatus('web')).toMatchObject({ State });
    expect(await portsOf(docker, 'web')).toEqual([port]);
    if (isTaken) await expect(docker.rollBack('web')).rejects.toThrow("in use by service 'other'");
  });
});
