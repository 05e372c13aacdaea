// What Swarm accepts, though it is unusual or means something else here.
import { expect, test } from 'vitest';
import { simulate } from '../../support/sim/cluster.ts';
import { serviceSpec, writeBack } from '../../support/sim/docker.ts';

const gpu = (Value) => ({ NamedResourceSpec: { Kind: 'gpu', Value } });
const reserving = (...GenericResources) => ({ TaskTemplate: { Resources: { Reservations: { GenericResources } } } });
const offering = (...GenericResources) => ({ Resources: { GenericResources } });

async function updateSwarm(docker, spec, query = '') {
  const { Version } = await docker.get('/swarm');
  await docker.ok('POST', `/swarm/update?version=${Version.Index}${query}`, spec);
}

test('a generic resource that is asked for by name is found, held and handed on', async () => {
  const cluster = await simulate({ nodes: [offering(gpu('a')), offering(gpu('b/1'), gpu('c'))] });
  const { docker } = cluster;
  const anyGpu = { DiscreteResourceSpec: { Kind: 'gpu', Value: 1 } };
  const granted = (name) => cluster.running(name).map(({ task }) => task.genericResources);

  await docker.create('first', reserving(anyGpu, gpu('b/1')));
  expect(cluster.spread('first')).toEqual([0, 1]);
  expect(granted('first')).toEqual([[gpu('b/1'), gpu('c')]]);

  await docker.create('second', reserving(gpu('b/1')));
  expect((await docker.tasks('second'))[0].Status.Err).toBe('no suitable node (insufficient resources on 2 nodes)');

  await docker.ok('DELETE', '/services/first');
  await cluster.advance(10);
  await docker.setImage('second', 'app:2');
  await cluster.advance(10);
  expect(await docker.running('second')).toMatchObject([
    { Spec: { ContainerSpec: { Image: 'app:2' } }, GenericResources: [gpu('b/1')] },
  ]);
});

test("the swarm's default log driver goes to new tasks of services that name none, and restarts nothing", async () => {
  const Plugins = ['local', 'syslog'].map((Name) => ({ Type: 'Log', Name }));
  const cluster = await simulate({ nodes: [{ Engine: { EngineVersion: '29.0.0', Labels: {}, Plugins } }] });
  const { docker } = cluster;
  const drivers = (name) => cluster.running(name).map(({ task }) => task.spec.template.LogDriver?.Name);
  await docker.create('old');
  await updateSwarm(docker, { TaskDefaults: { LogDriver: { Name: 'local' } } });
  await writeBack(docker, '/swarm');
  await updateSwarm(docker, { Labels: { a: 'b' } });

  await docker.create('new');
  await docker.create('own', { TaskTemplate: { LogDriver: { Name: 'syslog' } } });
  await docker.scale('old', 2);
  await cluster.advance(10);
  expect(['old', 'new', 'own'].map(drivers)).toEqual([[undefined, 'local'], ['local'], ['syslog']]);

  await updateSwarm(docker, { TaskDefaults: {} });
  await docker.scale('new', 2);
  await cluster.advance(10);
  expect(drivers('new')).toEqual(['local', undefined]);
});

test("Raft's settings are shown again, and `docker info` warns while there are any", async () => {
  const { docker } = await simulate({ nodes: 0 });
  await writeBack(docker, '/swarm');
  expect((await docker.get('/info')).Warnings).toEqual([]);
  await updateSwarm(docker, { Raft: { SnapshotInterval: 5 } });
  expect(await docker.get('/info')).toMatchObject({
    Swarm: { Cluster: { Spec: { Raft: { SnapshotInterval: 5 } } } },
    Warnings: [expect.stringContaining('Raft settings have no effect')],
  });
  await updateSwarm(docker, { Raft: {} });
  expect((await docker.get('/info')).Warnings).toEqual([]);
});

test("a token is rotated as Docker's Python library asks for it", async () => {
  const { docker } = await simulate({ nodes: 0 });
  const before = (await docker.get('/swarm')).JoinTokens;
  const flags = '&rotateWorkerToken=True&rotateManagerToken=False&rotateManagerUnlockKey=True';
  await updateSwarm(docker, { CAConfig: { NodeCertExpiry: 7776e12 } }, flags);
  const after = (await docker.get('/swarm')).JoinTokens;
  expect([after.Worker === before.Worker, after.Manager === before.Manager]).toEqual([false, true]);
});

test('enumerations are read in any letter case where Swarm does so, and an empty filter is none', async () => {
  const { docker } = await simulate({ nodes: 1 });
  await docker.create('web', {
    EndpointSpec: { Ports: [{ TargetPort: 53, Protocol: 'UDP', PublishMode: 'Host' }] },
    TaskTemplate: { ContainerSpec: { Mounts: [{ Type: 'TMPFS', Target: '/a' }] } },
  });
  expect((await docker.get('/services/web')).Spec).toMatchObject({
    EndpointSpec: { Ports: [{ Protocol: 'udp', PublishMode: 'host' }] },
    TaskTemplate: { ContainerSpec: { Mounts: [{ Type: 'tmpfs' }] } },
  });
  await docker.updateNode('n1', JSON.parse('{"Role":"Manager","Availability":"PAUSE"}'));
  expect(await docker.get('/nodes', { role: [''] })).toMatchObject([
    { Spec: { Role: 'manager', Availability: 'pause' } },
  ]);
});

test('a cluster mount may say NoCopy, which it is anyway, and no other option', async () => {
  const { docker } = await simulate({ nodes: 0 });
  const create = async (VolumeOptions) => {
    const Mounts = [{ Type: 'cluster', Source: 'data', Target: '/data', VolumeOptions }];
    const spec = serviceSpec('web', { TaskTemplate: { ContainerSpec: { Mounts } } });
    return (await docker.call('POST', '/services/create', spec)).status;
  };
  expect([await create({ Subpath: 'a' }), await create({ NoCopy: true })]).toEqual([400, 201]);
});
