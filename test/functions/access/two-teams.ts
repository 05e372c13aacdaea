import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';
import { FakeStorage } from '../../support/sim/storage.ts';

export const labelsOf = (stack: string) => ({ [STACK_LABEL]: stack });
export const fileSpec = (stack: string, name: string) => ({
  Name: `${stack}_${name}`,
  Labels: labelsOf(stack),
  Data: 'eA==',
});
export const volumeSpec = (stack: string, name: string) => ({
  Name: `${stack}_${name}`,
  Labels: labelsOf(stack),
  Driver: 'disks',
  ClusterVolumeSpec: { AccessMode: { Scope: 'single', Sharing: 'none', MountVolume: {} } },
});

/** The stacks `shop` and `bank`, each with one of everything and both on the network `proxy`. Tokens are for `shop`. */
export async function twoTeams() {
  const cluster = await simulate({ nodes: 0 });
  const { docker } = cluster;
  const node = await cluster.addNode({}, 'Manager', new FakeDataPlane());
  await node.addCsiPlugin(new FakeStorage(), {});
  const proxy = (await docker.ok('POST', '/networks/create', { Name: 'proxy', Driver: 'overlay' })).Id;

  const deploy = async (stack: string, PublishedPort: number, Subnet: string) => {
    const Labels = labelsOf(stack);
    const network = { Name: `${stack}_default`, Labels, Driver: 'overlay', IPAM: { Config: [{ Subnet }] } };
    const ids = {
      network: (await docker.ok('POST', '/networks/create', network)).Id,
      secret: (await docker.ok('POST', '/secrets/create', fileSpec(stack, 'key'))).ID,
      config: (await docker.ok('POST', '/configs/create', fileSpec(stack, 'conf'))).ID,
      volume: (await docker.ok('POST', '/volumes/create', volumeSpec(stack, 'data'))).ClusterVolume.ID,
      job: await docker.create(`${stack}_job`, { Labels, Mode: { ReplicatedJob: {} } }),
      service: await docker.create(`${stack}_web`, {
        Labels,
        TaskTemplate: { Networks: [{ Target: proxy }] },
        EndpointSpec: { Ports: [{ TargetPort: 80, PublishedPort }] },
      }),
    };
    await cluster.advance(2);
    const [task] = await docker.running(`${stack}_web`);
    return { stack, ...ids, task: task.ID, container: task.Status.ContainerStatus.ContainerID };
  };
  const shop = await deploy('shop', 8001, '172.30.1.0/24');
  const bank = await deploy('bank', 8002, '172.30.2.0/24');

  const client = async (Name: string, Role: string, limits = {}) =>
    cluster.clientWith((await docker.ok('POST', '/starling/tokens', { Name, Role, ...limits })).Token);
  const scope = { Stacks: ['shop'], Networks: ['proxy'] };
  const clients = {
    socket: docker,
    admin: await client('admin', 'admin'),
    manager: cluster.clientWith(node.secret),
    viewer: await client('viewer', 'viewer'),
    deployer: await client('deployer', 'deployer', scope),
    'stack viewer': await client('stack-viewer', 'viewer', scope),
  };
  return { cluster, shop, bank, proxy, ...clients, clients };
}
