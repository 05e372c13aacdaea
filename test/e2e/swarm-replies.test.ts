import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { clientOf as dockerodeOn } from '../support/bench/client.ts';
import { describeInLab, type Engine, eventually, IMAGE } from '../support/lab/index.ts';
import { LiveCluster, LiveNode } from '../support/live-cluster.ts';
import { type Difference, differences } from '../support/reply-differences.ts';
import { writeBack } from '../support/sim/docker.ts';
import { clientOf } from '../support/socket-client.ts';
import { repliesOf } from '../support/swarm-scenario.ts';

const ENGINE = { config: { labels: ['disk=ssd'], 'node-generic-resources': ['seat=a', 'card=a', 'card=b'] } };

/** The field is there on both sides, with one type. */
const OTHER_VALUES = [
  // No two clusters share these.
  /\.(Version\.Index|PID|time|timeNano|vxlanid_list|Hostname|JoinTokens\.\w+)$|^event\.node.*\.name$/,
  // Swarm lists a node's resources in no fixed order.
  /\.Description\.Resources\.GenericResources\./,
  // There is no Raft, so no leader, and no certificate to expire.
  /\.(Raft\.\w+|Leader|NodeCertExpiry)$/,
  // The control plane is no engine.
  /^info\.inspect\.\w+$|^version\./,
];

/** The field may also be on one side only. */
const OTHER_FIELDS = [
  // Starling's own additions, and what the older engines leave out.
  /\.Description\.(Agent|Networking|Policy|Engine\.Labels(\.starling\.agent\.version)?)$|^write\.waiting\.body\.Warnings$|^task\..*\.Runtime$|\.EnableIPv4$/,
  // There is no certificate authority.
  /\.TLSInfo\.\w+$/,
  // The default pool is another, and Swarm says less of its ingress network.
  /\.(DefaultAddrPool|SubnetSize)$|^task\.waiting\..*\.Network\.Spec\.(DriverConfiguration|IPAMOptions)\./,
  // Nodes give out addresses: a pending task has none, and the cluster does not count those in use.
  /^task\.waiting\..*\.Addresses$|^network\.\w+\.Status$/,
  // Swarm lists a host port a second time, for IPv6.
  /\.PortStatus\.Ports\.1$/,
  // Early releases of Engine 29 send this as null, by a slip.
  /\.Resources\.MemorySwappiness$/,
  // Later engines have dropped these, which older clients still read.
  /^info\.inspect\.(KernelMemory|BridgeNfIp6?tables)$/,
  // Swarm adds what the engine that answers knows of its own containers and parts.
  /^network\.given\.(Containers\.|Peers$)/,
  /^info\.inspect\.((?!Swarm\.)\w+\.|(Containerd|FirewallBackend|DiscoveredDevices|NRI|ProductLicense)$)/,
  /^version\.inspect\.Components\.([1-9]|0\.Details\.Module(Version)?)$/,
];

const isAllowed = ({ path, kind }: Difference) =>
  [...OTHER_FIELDS, ...(kind === 'value' ? OTHER_VALUES : [])].some((pattern) => pattern.test(path));

describeInLab("Swarm's clients", () => {
  let cluster: LiveCluster;
  let node: LiveNode;
  let swarm: Engine;
  let socketPath: string;

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 0 });
    const { lab, docker, server, controlPlane } = cluster;
    socketPath = join(lab.hub.dir, 'server', 'docker.sock');
    const engines = await Promise.all([lab.addEngine('n1', ENGINE), lab.addEngine('swarm', ENGINE)]);
    node = new LiveNode(engines[0], server, controlPlane.trust);
    swarm = engines[1];
    await node.startAgent(await docker.run('swarm', 'join-token', '--quiet', 'manager'));
    await swarm.docker.run('swarm', 'init', `--advertise-addr=${swarm.host.address}`);
    await cluster.untilNodesAre('Ready', ['n1']);
  });
  afterAll(() => cluster?.close());

  test('restart nothing by deploying a stack again, or by writing back what they read', async () => {
    const { docker, lab } = cluster;
    const client = clientOf(socketPath);
    const file = join(lab.hub.dir, 'stack.yml');
    const web = { image: IMAGE, command: 'sleep 1d', init: true, deploy: { restart_policy: { condition: 'any' } } };
    await writeFile(file, JSON.stringify({ version: '3.8', services: { web } }));
    const deploy = () => docker.run('stack', 'deploy', '--resolve-image=never', `--compose-file=${file}`, 'app');
    await deploy();
    const before = await eventually('it runs', async () => (await client.running('app_web'))[0].ID);

    for (const write of [
      deploy,
      () => docker.run('service', 'update', '--detach', '--label-add=a=b', 'app_web'),
      () => writeBack(client, '/services/app_web', '?insertDefaults=true'),
      deploy,
    ]) {
      await write();
      expect(await client.tasks('app_web', { '_up-to-date': ['true'] })).toMatchObject([{ ID: before }]);
    }
    await docker.run('stack', 'rm', 'app');
  });

  test('reserve a resource by name and force an update, through a library', async () => {
    const library = dockerodeOn(socketPath);
    const GenericResources = [{ NamedResourceSpec: { Kind: 'card', Value: 'b' } }];
    const ContainerSpec = { Image: IMAGE, Args: ['sleep', '1d'], Init: true };
    await clientOf(socketPath).create('named', {
      TaskTemplate: { ContainerSpec, Resources: { Reservations: { GenericResources } } },
    });
    const successorOf = (old?: string) =>
      eventually('a new container runs', async () => {
        const running = (await node.containers('named')).filter((id) => id !== old);
        expect(running).toHaveLength(1);
        return running[0];
      });
    const first = await successorOf();

    const service = library.getService('named');
    const { Spec, Version } = await service.inspect();
    Spec.TaskTemplate.ForceUpdate += 1;
    expect(await service.update({ ...Spec, version: Version.Index })).toEqual({ Warnings: null });
    expect(await node.engine.docker.lines('exec', await successorOf(first), 'env')).toContain('DOCKER_RESOURCE_CARD=b');
    await service.remove();

    const shown = await library.getNode('n1').inspect();
    await library.getNode('n1').update({ ...shown.Spec, version: shown.Version.Index });
  });

  test('get the replies that a real Swarm gives, field by field', async () => {
    const [theirs, ours] = await Promise.all([repliesOf(clientOf(swarm.socket)), repliesOf(clientOf(socketPath))]);
    const found = Object.keys(theirs).flatMap((name) => differences(name, theirs[name], ours[name]));
    expect(found.filter((each) => !isAllowed(each)).map((each) => JSON.stringify(each))).toEqual([]);
  });
});
