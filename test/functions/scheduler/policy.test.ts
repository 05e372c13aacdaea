import { describe, expect, test } from 'vitest';
import { DEFAULT_CAPABILITIES } from '../../../core/driver/capabilities.ts';
import { DEFAULT_POLICY } from '../../../core/driver/policy.ts';
import { optionLabels } from '../../support/option-labels.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

const STRICT = { ...DEFAULT_POLICY, Volumes: false, AllowDevices: ['/dev/tty*'] };
const OPEN = { ...DEFAULT_POLICY, AllowPrivileged: true, AllowCaps: ['ALL'] };

const running = (ContainerSpec: object) => ({ TaskTemplate: { ContainerSpec } });
const options = (values: object) => ({ Labels: optionLabels(values) });
const localVolume = (Options: object) => ({
  Mounts: [{ Type: 'volume', Source: 'data', Target: '/data', VolumeOptions: { DriverConfig: { Options } } }],
});
const statuses = async (cluster: SimCluster) => (await cluster.docker.tasks('web')).map(({ Status }) => Status);

describe('a task waits for a node that allows it', () => {
  test.each([
    ['privileged "true" needs allow_privileged: true', options({ privileged: true })],
    ['pid_mode "host" needs allow_privileged: true', options({ pid_mode: 'host' })],
    ['ipc_mode "container:db" needs allow_privileged: true', options({ ipc_mode: 'container:db' })],
    ['userns_mode "host" needs allow_privileged: true', options({ userns_mode: 'host' })],
    [
      'security_opt "seccomp=unconfined" needs allow_privileged: true',
      options({ security_opt: ['seccomp:unconfined'] }),
    ],
    ['security_opt "label=disable" needs allow_privileged: true', options({ security_opt: ['label=disable'] })],
    [
      'Privileges.Seccomp.Mode "unconfined" needs allow_privileged: true',
      { Privileges: { Seccomp: { Mode: 'unconfined' } } },
    ],
    [
      'Privileges.AppArmor.Mode "disabled" needs allow_privileged: true',
      { Privileges: { AppArmor: { Mode: 'disabled' } } },
    ],
    [
      'Privileges.SELinuxContext.Type "spc_t" needs allow_privileged: true',
      { Privileges: { SELinuxContext: { Type: 'spc_t' } } },
    ],
    [
      'cap_add "NET_ADMIN", "BPF" needs allow_caps: [DEFAULT, NET_ADMIN, BPF]',
      { CapabilityAdd: ['cap_net_admin', 'KILL', 'BPF'] },
    ],
    ['cap_add "ALL" needs allow_caps: [ALL]', { CapabilityAdd: ['all'] }],
    [
      'devices "/dev/tty/../sda" needs a pattern that matches it in allow_devices',
      options({ devices: [{ host_path: '/dev/tty/../sda' }] }),
    ],
    [
      'bind mount "/run/docker.sock" needs volumes.enabled: true',
      { Mounts: [{ Source: '/run/docker.sock', Target: '/s' }] },
    ],
    ['bind mount "/etc" needs volumes.enabled: true', options({ volumes: ['/etc:/e:ro'] })],
    [
      'bind mount "/srv" needs volumes.enabled: true',
      options({ mounts: [{ type: 'bind', source: '/srv', target: '/s' }] }),
    ],
    ['volume_driver "ebs" needs volumes.enabled: true', options({ volume_driver: 'ebs' })],
    [
      'local volume "data" with device "/etc" needs volumes.enabled: true',
      localVolume({ type: 'none', o: 'bind', device: '/etc' }),
    ],
    [
      'local volume "data" with device "/srv" needs volumes.enabled: true',
      localVolume({ type: 'nfs', o: 'ro,rbind', device: '/srv' }),
    ],
    [
      'local volume "data" with device "overlay" needs volumes.enabled: true',
      localVolume({ type: 'overlay', o: 'lowerdir=/a:/b', device: 'overlay' }),
    ],
  ])('%s', async (refusal, container) => {
    const cluster = await simulate({ nodes: [{ Policy: STRICT }] });
    await cluster.docker.create('web', { replicas: 2, ...running(container) });
    const pending = { State: 'pending', Err: `no suitable node (refused by the policy of 1 node: ${refusal})` };
    expect(await statuses(cluster)).toMatchObject([pending, pending]);
    await cluster.addNode({ Policy: OPEN });
    expect(cluster.spread('web')).toEqual([0, 2]);
  });
});

test.each([
  options({ privileged: false, ipc_mode: 'shareable', security_opt: ['no-new-privileges'], volumes: ['data:/data'] }),
  options({ devices: [{ host_path: '/dev/ttyS0' }] }),
  { CapabilityAdd: ['CAP_CHOWN'], Mounts: [{ Type: 'tmpfs', Target: '/tmp' }] },
  localVolume({ type: 'nfs', o: 'addr=10.0.0.9', device: ':/export' }),
])('a strict node runs %j', async (container) => {
  const cluster = await simulate({ nodes: [{ Policy: STRICT }] });
  await cluster.docker.create('web', running(container));
  expect(cluster.spread('web')).toEqual([1]);
});

test('a default capability that the node does not allow must be dropped', async () => {
  const AllowCaps = DEFAULT_CAPABILITIES.filter((name) => name !== 'NET_RAW');
  const cluster = await simulate({ nodes: [{ Policy: { ...DEFAULT_POLICY, AllowCaps } }] });
  await cluster.docker.create('web');
  expect((await statuses(cluster))[0].Err).toContain(
    'default capability "NET_RAW" needs cap_drop or a place in allow_caps',
  );
  await cluster.docker.create('careful', running({ CapabilityDrop: ['CAP_NET_RAW'] }));
  expect(cluster.spread('careful')).toEqual([1]);
});

test('a waiting task runs once its node comes back with a policy that allows it', async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web', running(options({ privileged: true })));
  expect(cluster.spread('web')).toEqual([0]);
  const node = cluster.node('n1');
  await node.stop();
  node.engine.description.Policy = OPEN;
  await node.start();
  expect(cluster.spread('web')).toEqual([1]);
  expect((await cluster.docker.get('/nodes/n1')).Description.Policy).toEqual(OPEN);
});

test('a bad option is a 400, on create and on update', async () => {
  const { docker } = await simulate({ nodes: 1 });
  const reply = await docker.call('POST', '/services/create', serviceSpec('web', running(options({ shm: '1g' }))));
  expect(reply).toMatchObject({ status: 400, body: { message: expect.stringContaining('starling.docker.shm_size?') } });
  await docker.create('web');
  const update = docker.update('web', (spec) =>
    Object.assign(spec.TaskTemplate.ContainerSpec, options({ uts_mode: 'x' })),
  );
  await expect(update).rejects.toThrow(/400 .*uts_mode: expected one of host/);
});

test('port_map sends published ports, by name or by number, to other ports of the container', async () => {
  const cluster = await simulate({ nodes: 1 });
  const Ports = [{ Name: 'http', PublishedPort: 80 }, { PublishedPort: 443 }, { PublishedPort: 22 }].map((port) => ({
    ...port,
    PublishMode: 'host',
    TargetPort: 1,
  }));
  await cluster.docker.create('web', {
    ...running(options({ port_map: { http: 8080, 443: 8443 } })),
    EndpointSpec: { Ports },
  });
  expect(cluster.running('web')[0].task.spec.ports.map(({ TargetPort }) => TargetPort)).toEqual([8080, 8443, 1]);
});

test('port_map applies to ingress, and network_mode clashes with it and with an overlay', async () => {
  const { docker } = await simulate({ nodes: 1 });
  const EndpointSpec = { Ports: [{ Name: 'http', PublishedPort: 80, TargetPort: 1 }] };
  await docker.create('web', { ...running(options({ port_map: { http: 8080 } })), EndpointSpec });
  expect((await docker.get('/services/web')).Endpoint.Ports).toMatchObject([{ PublishedPort: 80, TargetPort: 8080 }]);

  const { TaskTemplate } = running(options({ network_mode: 'lan' }));
  await docker.ok('POST', '/networks/create', { Name: 'front', Driver: 'overlay' });
  await expect(docker.create('a', { TaskTemplate, EndpointSpec })).rejects.toThrow(/400 .*through ingress/);
  const attached = { TaskTemplate: { ...TaskTemplate, Networks: [{ Target: 'front' }] } };
  await expect(docker.create('b', attached)).rejects.toThrow(/400 .*the service's Networks/);
});

describe('while its engine is unreachable', () => {
  async function setReachable(cluster: SimCluster, isReachable: boolean) {
    cluster.node('n1').engine.isReachable = isReachable;
    await cluster.clock.settle();
  }

  test('a node keeps its tasks and gets no new ones', async () => {
    const cluster = await simulate({ nodes: 2 });
    await cluster.docker.create('web', { replicas: 2 });
    await setReachable(cluster, false);
    await cluster.docker.scale('web', 4);
    await cluster.docker.create('everywhere', { Mode: { Global: {} } });
    await cluster.advance(60);
    expect([cluster.spread('web'), cluster.spread('everywhere')]).toEqual([
      [1, 3],
      [0, 1],
    ]);
    expect((await cluster.docker.get('/nodes/n1')).Status).toMatchObject({
      State: 'ready',
      Message: 'cannot reach Docker',
    });

    await setReachable(cluster, true);
    expect(cluster.spread('everywhere')).toEqual([1, 1]);
    expect((await cluster.docker.get('/nodes/n1')).Status.Message).toBeUndefined();
  });

  test('a task says so, also if the engine was down before the agent started', async () => {
    const cluster = await simulate({ nodes: 1 });
    await cluster.node('n1').stop();
    await setReachable(cluster, false);
    await cluster.node('n1').start();
    await cluster.docker.create('web');
    expect(await statuses(cluster)).toMatchObject([{ Err: 'no suitable node (Docker engine unreachable on 1 node)' }]);
    await setReachable(cluster, true);
    expect(cluster.spread('web')).toEqual([1]);
  });
});
