import { expect, test } from 'vitest';
import { SYSCTLS_OPTION } from '../../../core/engine/endpoint-options.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';
import { serviceSpec } from '../../support/sim/docker.ts';
import { simulateOverlays } from '../../support/sim/overlays.ts';

test.each([
  [{ Options: { colour: 'red' } }, /'colour' has no effect/],
  [{ Options: { 'com.docker.network.driver.overlay.vxlanid_list': '5000' } }, /chooses the VXLAN ID/],
  [{ Options: { 'com.docker.network.driver.mtu': '0', encrypted: 'yes' } }, /^$/],
  [{ IPAM: { Options: { 'com.docker.network.ipam.serial': 'true' } } }, /IPAM option .* has no effect/],
  [{ IPAM: { Config: [{ Subnet: '10.1.0.0/24' }, { Subnet: '10.2.0.0/24' }] } }, /only the first/],
])('a network with %j is made', async (fields, warning) => {
  const { docker } = await simulateOverlays({ nodes: 1 });
  const { Warning } = await docker.ok('POST', '/networks/create', { Name: 'net', Driver: 'overlay', ...fields });
  expect(Warning).toMatch(warning);
});

test.each([
  [{ Target: 'front', DriverOpts: { a: 'b' } }, /'a' has no effect/],
  [{ Target: 'front', Aliases: ['db-{{.Task.Slot}}'] }, /no template/],
  [
    { Target: 'host', DriverOpts: { [SYSCTLS_OPTION]: 'net.ipv4.conf.IFNAME.forwarding=1' } },
    /no interface of its own/,
  ],
  [{ Target: 'front', DriverOpts: { [SYSCTLS_OPTION]: 'net.ipv4.conf.IFNAME.forwarding=1' } }, /^tasks on n1 get no/],
])('a service on %j is made, with a warning', async (attachment, warning) => {
  const { cluster, docker, network } = await simulateOverlays({ nodes: 1 });
  await cluster.addNode({}, 'Worker', new FakeDataPlane());
  await network('front');
  const { Warnings } = await docker.ok('POST', '/services/create', serviceSpec('web', { Networks: [attachment] }));
  expect(Warnings).toEqual([expect.stringMatching(warning)]);
});

test('a service says where its ingress ports are taken, when it is written and when it is inspected', async () => {
  const { docker } = await simulateOverlays({ nodes: 3 }, [
    { TakenPorts: [{ Port: '22/tcp' }, { Port: '53/udp' }, { Port: '80/tcp' }] },
    { TakenPorts: [{ Port: '22/tcp', Addresses: [] }] },
    { TakenPorts: [{ Port: '22/tcp', Addresses: ['127.0.0.1'] }] },
  ]);
  const Ports = [
    { Name: 'git', PublishedPort: 22, TargetPort: 22 },
    { PublishedPort: 53, TargetPort: 53 },
    { PublishedPort: 80, TargetPort: 80, PublishMode: 'host' },
  ];
  const where = 'taken by another program on n1, n2 (on IPv6), n3 (at 127.0.0.1)';
  const Warnings = [expect.stringContaining(`port 22/tcp is ${where}`)];
  const spec = serviceSpec('web', { EndpointSpec: { Ports } });
  expect(await docker.ok('POST', '/services/create', spec)).toMatchObject({ Warnings });
  const { Endpoint, Spec, Version } = await docker.get('/services/web');
  expect(Endpoint.Ports.map(({ Name }) => Name)).toEqual([`git: ${where}`, undefined, undefined]);
  expect(Spec.EndpointSpec.Ports[0].Name).toBe('git');
  expect(await docker.ok('POST', `/services/web/update?version=${Version.Index}`, Spec)).toEqual({ Warnings });
});
