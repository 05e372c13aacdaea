import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { describeInLab, eventually, type Host, IMAGE } from '../support/lab/index.ts';
import { httpGet, httpLoad, serveUdp, udpFlows } from '../support/lab/traffic.ts';
import { LiveCluster, type LiveNode } from '../support/live-cluster.ts';

/** Listens on IPv4 alone, and answers /cgi-bin/who with its host name and its client's address. */
const SERVER = `mkdir -p /tmp/cgi-bin; cd /tmp; head -c 300000 /dev/zero | tr '\\0' x > large
  printf '%s\\n' '#!/bin/sh' 'printf "Content-Type: text/plain\\r\\n\\r\\n$(hostname) $REMOTE_ADDR"' > cgi-bin/who
  chmod +x cgi-bin/who
  exec httpd -f -p 0.0.0.0:80`;

/** The range is reserved for documentation. */
const ipv6Of = ({ address }: Host) => `2001:db8::${address.split('.')[3]}`;
const who = (address: string, port: number) =>
  `http://${address.includes(':') ? `[${address}]` : address}:${port}/cgi-bin/who`;
const REFUSED = 'failed: ECONNREFUSED';

describeInLab('ingress', suite, ['nft', 'conntrack', 'wg', 'wireguard-go']);

function suite() {
  let cluster: LiveCluster;
  let hub: Host;
  let [n1, n2, n3]: LiveNode[] = [];

  const create = (name: string, ...flags: string[]) => {
    const brisk = ['--detach', '--no-resolve-image', '--init', '--restart-delay=0s', '--update-monitor=1s'];
    const named = [`--name=${name}`, '--hostname={{.Node.Hostname}}'];
    return cluster.docker.run('service', 'create', ...named, ...brisk, ...flags, IMAGE, 'sh', '-c', SERVER);
  };
  const update = (...args: string[]) =>
    cluster.docker.run('service', 'update', '--detach', '--no-resolve-image', ...args);
  const sysctl = ({ host }: LiveNode, path: string, value: number) =>
    host.run(['sh', '-c', `echo ${value} > /proc/sys/net/${path}`]);
  const until = (from: Host, answers: Record<string, unknown>) =>
    eventually(`${Object.keys(answers)} answer`, async () =>
      expect(await httpGet(from, Object.keys(answers))).toEqual(Object.values(answers)),
    );
  /** The task on this node answered, and saw an address of the ingress network's. */
  const hidden = (node: string) => expect.stringMatching(new RegExp(`^${node} 10\\.`));
  const pidOf = async (node: LiveNode, service: string) =>
    node.engine.docker.run('inspect', '--format={{.State.Pid}}', ...(await node.containers(service)));

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { routers: { home: { nodes: ['n3'] } } });
    hub = cluster.lab.hub;
    [n1, n2, n3] = cluster.nodes;
    await hub.run(['ip', 'address', 'add', `${ipv6Of(hub)}/64`, 'dev', 'bridge0', 'nodad']);
    for (const { host } of [n1, n2])
      await host.run(['ip', 'address', 'add', `${ipv6Of(host)}/64`, 'dev', 'eth0', 'nodad']);
    await sysctl(n1, 'ipv4/conf/all/rp_filter', 1);
    await sysctl(n3, 'ipv6/conf/all/disable_ipv6', 1);
    // By its name, `front` gives the tasks their default route. `closed` would, if it were not internal.
    await cluster.docker.run('network', 'create', '--driver=overlay', '--attachable', 'front');
    await cluster.docker.run('network', 'create', '--driver=overlay', '--attachable', '--internal', 'closed');
    const strict = ['--sysctl=net.ipv4.conf.all.rp_filter=1', '--label=starling.ingress=local'];
    const onN1 = ['--constraint=node.hostname==n1', ...strict, '--network=closed'];
    const check = ['--health-cmd=wget -qO- 127.0.0.1/cgi-bin/who', '--health-interval=500ms', '--health-retries=100'];
    await create('web', ...onN1, ...check, '--network=front', '--publish=8080:80', '--publish=5353:53/udp');
    await create('inner', ...onN1, '--publish=8081:80');
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  test('a local port keeps the address of its client, whatever networks the task is on', async () => {
    await until(hub, {
      [who(n1.host.address, 8080)]: `n1 ${hub.address}`,
      [who(n1.host.address, 8081)]: `n1 ${hub.address}`,
      [who(n2.host.address, 8080)]: REFUSED,
    });
    await until(n1.host, { [who('127.0.0.1', 8080)]: hidden('n1'), [who(n1.host.address, 8080)]: hidden('n1') });
    const [task] = await n1.containers('web');
    expect(await n1.engine.docker.run('exec', task, 'wget', '-qO-', who(n1.host.address, 8080))).toEqual(hidden('n1'));
  });

  test('a start-first update stays on the node, and loses no request in either family', async () => {
    await until(hub, { [who(ipv6Of(n1.host), 8080)]: hidden('n1') });
    const [old] = await n1.containers('web');
    const load = httpLoad(hub, [who(n1.host.address, 8080), who(ipv6Of(n1.host), 8080)]);
    // Without the label, the replacement would go to an emptier node.
    await update('--constraint-rm=node.hostname==n1', '--update-order=start-first', '--force', 'web');
    await eventually('the old task has stopped', async () => expect(await n1.containers('web')).not.toContain(old));
    const answers = new Set((await load.stop()).stdout.trim().split('\n'));
    expect([...answers].sort()).toEqual([hidden('n1'), `n1 ${hub.address}`]);
    await cluster.untilSpread('web', [1, 0, 0]);
  });

  test('the label changes on a live service, and ports answer on IPv6', async () => {
    const before = await cluster.containers('web');
    await serveUdp(n1.host, await pidOf(n1, 'web'), 53, 'pong');
    // These flows begin while n2 refuses the port.
    const flows = [udpFlows(hub, [n1.host.address], 5353), udpFlows(hub, [ipv6Of(n2.host)], 5353)];
    await flows[0].waitFor(/pong/);
    await until(hub, { [who(ipv6Of(n2.host), 8080)]: REFUSED });

    await update('--label-rm=starling.ingress', 'web');
    const addresses = [n1.host.address, n2.host.address, ipv6Of(n1.host), ipv6Of(n2.host)];
    await until(hub, Object.fromEntries(addresses.map((address) => [who(address, 8080), hidden('n1')])));
    await until(n2.host, { [who('::1', 8080)]: hidden('n1') });
    await flows[1].waitFor(/pong/);
    await Promise.all(flows.map((flow) => flow.stop()));
    expect(await cluster.containers('web')).toEqual(before);
    expect(await n2.host.run(['cat', '/proc/sys/net/ipv6/conf/all/forwarding'])).toBe('0');
  });

  test('IPv6 outlasts the agent, and a program can take the port there alone', async () => {
    await n2.agent.stop('SIGKILL');
    expect(await httpGet(hub, [who(ipv6Of(n2.host), 8080)])).toEqual([hidden('n1')]);
    const script = `require('http').createServer((_, reply) => reply.end('mine')).listen({ port: 8080, host: '::', ipv6Only: true })`;
    const program = n2.host.spawn([process.execPath, '--eval', script]);
    await n2.startAgent();
    await until(hub, { [who(ipv6Of(n2.host), 8080)]: 'mine', [who(n2.host.address, 8080)]: hidden('n1') });
    await program.stop();
  });

  test('once ingress is encrypted, a public node publishes a service that runs behind NAT', async () => {
    await cluster.docker.run('service', 'rm', 'web', 'inner');
    await create('home', '--constraint=node.hostname==n3', '--publish=8083:80');
    await until(n3.host, { [who('127.0.0.1', 8083)]: hidden('n3') });
    expect(await n3.host.run(['nft', 'list', 'tables'])).not.toContain('ip6 starling');
    await expect(cluster.docker.runWith({ input: 'y\n' }, 'network', 'rm', 'ingress')).rejects.toThrow(
      'encrypt-ingress',
    );
    await cluster.starling.run('network', 'encrypt-ingress', '--yes');
    // Nothing can pass in the clear from here on.
    await n1.host.nft('table ip shut { chain out { type filter hook output priority 0; udp dport 4789 drop; }; }');
    await until(hub, { [who(n1.host.address, 8083)]: hidden('n3'), [who(ipv6Of(n2.host), 8083)]: hidden('n3') });
    const [large] = await httpGet(hub, [`http://${n1.host.address}:8083/large`]);
    expect(large.length).toBe(300_000);
  });

  test('nodes that advertise IPv6 carry a plain overlay, and a node of the other family is named', async () => {
    await cluster.docker.run('service', 'rm', 'home');
    for (const node of [n1, n2]) {
      await node.agent.stop();
      await node.startAgent(undefined, `--advertise-addr=${ipv6Of(node.host).toUpperCase().replace('::', ':0::0')}`);
    }
    await eventually('the nodes show their addresses', async () =>
      expect(await cluster.docker.lines('node', 'inspect', '--format={{.Status.Addr}}', 'n1', 'n2')).toEqual(
        [n1, n2].map(({ host }) => ipv6Of(host)),
      ),
    );
    await cluster.docker.run('network', 'create', '--driver=overlay', 'six');
    // `front` began on IPv4, and its tasks keep that MTU.
    await create('older', '--network=front', '--constraint=node.hostname==n1');
    await create('far', '--network=six', '--constraint=node.hostname==n1');
    await create('near', '--network=six', '--constraint=node.hostname==n2');
    const [, [task]] = await cluster.untilSpread('near', [0, 1, 0]);
    const sh = (script: string) => n2.engine.docker.run('exec', task, 'sh', '-c', script);
    expect(await sh('cat /sys/class/net/eth0/mtu')).toBe('1430');
    await eventually('a large reply arrives', async () =>
      expect(await sh('wget -qO- far/large | wc -c')).toBe('300000'),
    );
    const plain = await n2.engine.docker.run('run', '--detach', '--init', '--network=front', IMAGE, 'sleep', '1d');
    const [[older]] = await cluster.untilSpread('older', [1, 0, 0]);
    const address = await n1.engine.docker.run('exec', older, 'hostname', '-i');
    await eventually('a large reply arrives on the older network', async () =>
      expect(
        await n2.engine.docker.run('exec', plain, 'sh', '-c', `timeout 5 wget -qO- ${address}/large | wc -c`),
      ).toBe('300000'),
    );
    const { stderr } = await cluster.docker.attempt('service', 'update', '--detach', 'far');
    expect(stderr).toContain('does not join the nodes that advertise IPv6 (n1, n2)');
  });
}
