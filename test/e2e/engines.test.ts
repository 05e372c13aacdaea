import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { LIKE_29, loadNftablesRules } from '../support/lab/docker-29.ts';
import { built, DockerCli, describeInLab, eventually, Registry } from '../support/lab/index.ts';
import { httpGet } from '../support/lab/traffic.ts';
import { LiveCluster, type LiveNode } from '../support/live-cluster.ts';

const NAMES = ['n1', 'n2', 'n3', 'n4'];

describeInLab('a cluster of mixed engines', suite, ['nft', 'docker-registry'], ['26', '28']);

function suite() {
  let cluster: LiveCluster;
  let like29: LiveNode;

  const sh = async (node: LiveNode, service: string, script: string) =>
    node.engine.docker.run('exec', ...(await node.containers(service)), 'sh', '-c', script);
  const fourTimes = async (node: LiveNode, service: string, url: string) =>
    (await sh(node, service, `for _ in 1 2 3 4; do timeout 5 wget -qO- ${url} || exit; done`)).split('\n').sort();
  const check = async ({ host, engine }: LiveNode) => {
    const flags = [`--data-dir=${host.dir}/agent`, `--docker-host=${engine.url}`, `--advertise-addr=${host.address}`];
    const report = await host.run([...(await built('starling-agent')), 'check', ...flags]);
    return report.split('\n').filter((line) => /^(warn|FAIL) +Docker/.test(line));
  };

  beforeAll(async () => {
    const closedByDefault = { 'default-network-opts': { bridge: { 'com.docker.network.bridge.enable_icc': 'false' } } };
    cluster = await LiveCluster.start('embedded', {
      size: 4,
      engines: [
        LIKE_29,
        { version: '28', imageStore: 'classic', config: closedByDefault },
        { version: '26', imageStore: 'containerd' },
        { version: 'system', imageStore: 'classic' },
      ],
    });
    like29 = cluster.node('n1');
    const { docker } = cluster;
    const registry = await Registry.start(cluster.lab);
    const { image, digest } = await registry.push(cluster.node('n4').engine, 'web:1');
    await docker.run('network', 'create', '--driver=overlay', '--subnet=10.71.0.0/24', 'front');
    await docker.run('network', 'create', '--driver=overlay', '--internal', 'back');
    await docker.runWith({ input: 'hush' }, 'secret', 'create', 'word', '-');
    await docker.run(
      ...['service', 'create', '--name=web', '--detach', '--no-resolve-image', '--init', '--mode=global'],
      ...['--network=front', '--network=back', '--publish=8080:80', '--secret=word', '--env=NODE={{.Node.Hostname}}'],
      ...['--mount=type=bind,src=/var/run/docker.sock,dst=/var/run/docker.sock', `${image}@${digest}`, 'sh', '-c'],
      'echo $NODE | tee /tmp/index.html; cat /run/secrets/word; echo; exec httpd -f -h /tmp',
    );
    await cluster.createSleeper('client', '--mode=global', '--network=front');
    await cluster.createSleeper('hermit', '--mode=global', '--network=back');
    for (const service of ['web', 'client', 'hermit']) await cluster.untilReplicas(service, '4/4');
    await loadNftablesRules(like29.engine);
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  test('each engine pulls the same digest, gives the task its secret and shows its log', async () => {
    const versions = await cluster.docker.lines('node', 'ls', '--format={{.EngineVersion}}');
    expect(versions.slice(0, 3).map((version) => version.split('.')[0])).toEqual(['28', '28', '26']);
    const drivers = cluster.nodes.slice(0, 3).map(({ engine }) => engine.docker.run('info', '--format={{.Driver}}'));
    expect(await Promise.all(drivers)).toEqual(['overlayfs', 'overlay2', 'overlayfs']);
    const logged = await cluster.docker.lines('service', 'logs', '--raw', 'web');
    expect(logged.sort()).toEqual([...NAMES.map(() => 'hush'), ...NAMES]);
  });

  test('a virtual IP reaches every engine from every engine, on an internal network too', async () => {
    for (const node of cluster.nodes) {
      for (const service of ['client', 'hermit']) {
        await eventually(`${service} on ${node.name} reaches each`, async () =>
          expect(await fourTimes(node, service, 'web')).toEqual(NAMES),
        );
      }
    }
  });

  test('a published port reaches every engine through every engine, from outside, loopback and a task', async () => {
    for (const node of cluster.nodes) {
      const url = `http://${node.host.address}:8080`;
      await eventually(`${url} reaches each`, async () => {
        expect((await httpGet(cluster.lab.hub, Array(4).fill(url))).sort()).toEqual(NAMES);
        expect((await httpGet(node.host, Array(4).fill('http://127.0.0.1:8080'))).sort()).toEqual(NAMES);
        expect(await fourTimes(node, 'client', url)).toEqual(NAMES);
      });
    }
  });

  test('tasks reach out, and a neighbour with a route reaches none, even on the ingress network', async () => {
    const { hub } = cluster.lab;
    for (const node of cluster.nodes) {
      await sh(node, 'client', `ping -c1 -W5 ${hub.address}`);
      const format = '--format={{range .NetworkSettings.Networks}}{{println .IPAddress}}{{end}}';
      const addresses = await node.engine.docker.lines('inspect', format, ...(await node.containers('web')));
      expect(addresses).toHaveLength(3);
      const tries = addresses.map(async (address) => {
        await hub.run(['ip', 'route', 'add', address, 'via', node.host.address]);
        return (await hub.attempt(['timeout', '1', 'busybox', 'wget', '-qO-', address])).stdout;
      });
      expect(await Promise.all(tries)).toEqual(['', '', '']);
    }
  });

  test("Docker 29's nftables rules would close a published port, but for the ingress network's gateway mode", async () => {
    const ask = ['timeout', '2', 'busybox', 'wget', '-qO-', `http://${like29.host.address}:8080`];
    await loadNftablesRules(like29.engine, { heedsGatewayMode: false });
    expect((await cluster.lab.hub.attempt(ask)).stdout).toBe('');
    await loadNftablesRules(like29.engine);
    await eventually('it is open again', async () => expect(NAMES).toContain(await cluster.lab.hub.run(ask)));
  });

  test("a client that is too old for the engine still has the cluster, through the manager's socket", async () => {
    const pid = await like29.engine.docker.run(
      'inspect',
      '--format={{.State.Pid}}',
      ...(await like29.containers('web')),
    );
    const old = (DOCKER_HOST: string) => new DockerCli(like29.host, { DOCKER_HOST, DOCKER_API_VERSION: '1.41' });
    expect((await old(like29.engine.url).attempt('ps')).stderr).toMatch(/Minimum supported API version is 1\.44/);
    const inside = old(`unix:///proc/${pid}/root/var/run/docker.sock`);
    expect(await inside.lines('service', 'ls', '--format={{.Name}}')).toEqual(['client', 'hermit', 'web']);
    expect(await inside.lines('network', 'ls', '--format={{.Name}}')).toContain('front');
  });

  test('starling-agent check passes each engine, but for the one that manages no firewall', async () => {
    const faults = await Promise.all(cluster.nodes.map(check));
    expect(faults).toEqual([[expect.stringContaining('iptables shows none of its rules')], [], [], []]);
  });

  test('an engine is upgraded under its agent, and its tasks come back on the networks that it had', async () => {
    const node = cluster.node('n4');
    await node.engine.stop();
    await node.engine.start({ version: '28' });
    await eventually('the node tells its new version', async () =>
      expect(await cluster.docker.run('node', 'ls', '--filter=name=n4', '--format={{.EngineVersion}}')).toMatch(
        /^28\./,
      ),
    );
    await eventually('its tasks are reached, and reach the others', async () => {
      expect((await httpGet(cluster.lab.hub, Array(4).fill(`http://${node.host.address}:8080`))).sort()).toEqual(NAMES);
      for (const service of ['client', 'hermit']) expect(await fourTimes(node, service, 'web')).toEqual(NAMES);
    });
  });
}
