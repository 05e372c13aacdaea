import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { ENCRYPTION_PROGRAMS, EncryptedTasks } from '../support/encrypted-tasks.ts';
import { describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

// n1 and n2 are public, and n1 runs no task. n3, n4 and n5 are each behind a router, and all advertise 192.168.1.2.
const ROUTERS = {
  home: { nodes: ['n3'] },
  shop: { nodes: ['n4'] },
  mobile: { nodes: ['n5'], nat: 'port-randomising' as const },
};
const RELAYED = expect.stringMatching(/^by n[12]$/);

describeInLab('an encrypted network through NAT', () => {
  let cluster: LiveCluster;
  let tasks: EncryptedTasks;

  const label = (node: string, value: boolean) =>
    cluster.docker.run('node', 'update', `--label-add=starling.relay=${value}`, node);

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 5, routers: ROUTERS });
    await cluster.node('n3').host.run(['sh', '-c', 'echo 1 > /proc/sys/net/ipv4/conf/all/rp_filter']);
    // As ufw leaves a host on which only the documented ports are open.
    await cluster.node('n1').host.nft(`table inet own { chain input { type filter hook input priority 0; policy drop;
      ct state established,related accept; iifname lo accept; udp dport 4790 accept; }; }`);
    await label('n2', false);
    tasks = await EncryptedTasks.start(cluster, 'n1');
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  test('nodes meet directly where their routers allow it, and otherwise through a node that runs no task', async () => {
    expect(new Set(cluster.nodes.slice(2).map(({ host }) => host.address))).toEqual(new Set(['192.168.1.2']));
    const paths = await tasks.untilPaths({
      ...{ 'n2 n3': 'direct', 'n2 n4': 'direct', 'n2 n5': 'direct', 'n3 n4': 'direct' },
      ...{ 'n3 n5': 'by n1', 'n4 n5': 'by n1' },
    });
    for (const [one, other] of Object.keys(paths).map((pair) => pair.split(' '))) await tasks.exchange(one, other);
  });

  test('the relay sees only ciphertext, and forwards nothing else', async () => {
    const { host } = cluster.node('n1');
    const device = (await host.run(['ip', '-br', 'link'])).match(/^sl-wg\S+/m)?.[0] ?? 'none';
    const capture = host.spawn(['tcpdump', '-i', device, '-l', '--immediate-mode', '-nqA', '-c200', '-Z', 'root']);
    await capture.waitFor(/listening on/);
    await tasks.exchange('n3', 'n5');
    const seen = await capture.succeed();
    expect(seen).toMatch(/4790: UDP, length 1\d{3}/);
    expect(seen).not.toContain('top-secret');

    const addressOf = async (node: string) =>
      (await cluster.node(node).host.run(['ip', '-br', 'address'])).match(/249\.[\d.]+/)?.[0] ?? 'none';
    const n3 = cluster.node('n3').host;
    // Without its own rules, n3 is a node that tries to use the relay as a router.
    await n3.nft('flush chain inet starling-mesh output');
    const target = cluster.node('n5').host;
    await target.nft(
      `table ip own { chain seen { type filter hook prerouting priority 0; ip saddr ${await addressOf('n3')} icmp type echo-request counter; }; }`,
    );
    await n3.attempt(['busybox', 'ping', '-c1', '-W1', await addressOf('n5')]);
    expect(await target.run(['nft', 'list table ip own'])).toContain('packets 0 ');
  });

  test('paths outlast the agents and the control plane, and a restart or a firewall reload interrupts nothing', async () => {
    const pairs = [
      ['n3', 'n4'],
      ['n5', 'n4'],
    ];
    const stopped = ['n1', 'n4', 'n5'].map((name) => cluster.node(name));
    await tasks.expectSteady(pairs, async () => {
      await cluster.controlPlane.beginOutage();
      await Promise.all(stopped.map(({ agent }) => agent.stop('SIGKILL')));
    });
    await tasks.exchange('n4', 'n5');
    await tasks.expectSteady(pairs, async () => {
      for (const node of stopped) await node.startAgent();
      await cluster.controlPlane.endOutage();
      await label('n2', true);
      await cluster.node('n3').host.nft('delete table inet starling-mesh');
      await eventually('the rules are back', () => cluster.node('n3').host.nft('list table inet starling-mesh'));
      await tasks.untilPaths({ 'n3 n4': 'direct', 'n4 n5': RELAYED });
    });
  });

  test('a pair that is cut apart is relayed, and comes back at a new public address', async () => {
    const mend = await cluster.lab.block('home', 'shop');
    await tasks.untilReached('n3', 'n4');
    await tasks.exchange('n3', 'n4');
    await tasks.untilPaths({ 'n3 n4': RELAYED });
    await cluster.lab.router('shop').changeAddress();
    await mend();
    await eventually('n3 has found the new address', () =>
      expect(cluster.node('n3').agent.output).toContain(`${cluster.lab.router('shop').address}:4790`),
    );
    await tasks.untilPaths({ 'n2 n4': 'direct', 'n3 n4': 'direct', 'n4 n5': RELAYED });
  });

  test('large transfers cross a path of 1280 bytes, direct and relayed, with and without ICMP', async () => {
    await cluster.lab.router('home').narrow(1280, { icmp: false });
    await cluster.lab.router('shop').narrow(1280, { icmp: true });
    const pairs = ['n2 n3', 'n2 n4', 'n3 n4', 'n3 n5', 'n4 n5'].map((pair) => pair.split(' '));
    await Promise.all(pairs.map(([one, other]) => tasks.exchange(one, other)));
    await Promise.all(pairs.map(([one, other]) => tasks.untilReached(one, other, 4000)));
  });

  test('a public node publishes a service behind that path, to a client that hears no ICMP', async () => {
    const { hub } = cluster.lab;
    await hub.nft('table ip deaf { chain input { type filter hook input priority 0; ip protocol icmp drop; }; }');
    await cluster.starling.run('network', 'encrypt-ingress', '--yes');
    const flags = ['--detach', '--no-resolve-image', '--init', '--constraint=node.hostname==n3', '--publish=7007:7'];
    const counter = 'nc -ll -p 7 -e sh -c "head -c 1000000 | wc -c"';
    await cluster.docker.run('service', 'create', '--name=count', ...flags, IMAGE, 'sh', '-c', counter);
    const upload = `head -c 1000000 /dev/zero | timeout 10 busybox nc ${cluster.node('n2').host.address} 7007`;
    // An agent's connection from before the path was narrowed stalls, and is given up after 30 s.
    await eventually(
      'an upload arrives whole',
      async () => expect(await hub.run(['sh', '-c', upload])).toBe('1000000'),
      90_000,
    );
  });

  test('relayed nodes survive the loss of their relay, with no control plane', async () => {
    const paths = await tasks.untilPaths({ 'n3 n5': RELAYED });
    await cluster.controlPlane.beginOutage();
    await cluster.node(paths['n3 n5'].replace('by ', '')).host.cutOff();
    await tasks.untilReached('n3', 'n5');
    await tasks.exchange('n3', 'n5');
  });
}, [...ENCRYPTION_PROGRAMS, 'tcpdump']);
