import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { built, type DockerCli, describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { httpGet, httpLoad, serveUdp, udpFlows } from '../support/lab/traffic.ts';
import { BACKENDS, type Backend, LiveCluster, type LiveNode } from '../support/live-cluster.ts';

const PROGRAMS = ['nft', 'conntrack', 'wg', 'wireguard-go', 'tcpdump'];

/** Serves the task's host name on port 80, and writes to /tmp/heard what it is sent on port 7. */
const SERVER = 'hostname > /tmp/index.html; nc -ll -p 7 -e tee -a /tmp/heard & exec httpd -f -h /tmp';

for (const backend of BACKENDS) {
  const programs = backend === 'aws' ? [...PROGRAMS, 'java'] : PROGRAMS;
  describeInLab(`networks on the ${backend} backend`, () => suite(backend), programs);
}

interface Running {
  node: LiveNode;
  id: string;
  hostname: string;
  pid: string;
  addresses: string[];
}

function suite(backend: Backend) {
  let cluster: LiveCluster;
  let docker: DockerCli;
  let web: Running[];
  /** On n1, and on `front` alone. */
  let client: Running;

  const network = (name: string, subnet: string, ...flags: string[]) =>
    docker.run('network', 'create', '--driver=overlay', `--subnet=${subnet}`, ...flags, name);
  const create = (name: string, ...flags: string[]) => {
    const brisk = ['--detach', '--no-resolve-image', '--init', '--restart-delay=0s', '--update-monitor=1s'];
    return docker.run('service', 'create', `--name=${name}`, ...brisk, ...flags, IMAGE, 'sh', '-c', SERVER);
  };
  const on = (name: string) => `--constraint=node.hostname==${name}`;
  const sh = ({ node, id }: Running, script: string) => node.engine.docker.run('exec', id, 'sh', '-c', script);
  const addressIn = ({ addresses }: Running, prefix: string) => addresses.find((it) => it.startsWith(prefix)) ?? 'none';
  const hostnames = (tasks: Running[]) => tasks.map(({ hostname }) => hostname).sort();
  const ingressUrls = (port: number) => cluster.nodes.map(({ host }) => `http://${host.address}:${port}`);
  const fetchFrom = async (task: Running, host: string, times = 1) =>
    (await sh(task, `for _ in $(seq ${times}); do timeout 15 wget -qO- ${host} || exit; done`)).split('\n').sort();
  const resolve = async (task: Running, name: string) =>
    (await sh(task, `nslookup -type=a ${name}. | sed -n '/^Name/,$s/^Address: //p'`))
      .split('\n')
      .filter(Boolean)
      .sort();
  /** Those of the addresses that answer. */
  const pinged = (task: Running, addresses: string[]) =>
    sh(task, `for to in ${addresses.join(' ')}; do ping -c1 -W1 $to >/dev/null 2>&1 && echo $to & done; wait`);

  async function running(service: string, counts: number[]): Promise<Running[]> {
    const format =
      '--format={{.Config.Hostname}} {{.State.Pid}}{{range .NetworkSettings.Networks}} {{.IPAddress}}{{end}}';
    const spread = await cluster.untilSpread(service, counts);
    const tasks = cluster.nodes.flatMap((node, at) =>
      spread[at].map(async (id) => {
        const [hostname, pid, ...addresses] = (await node.engine.docker.run('inspect', format, id)).split(' ');
        return { node, id, hostname, pid, addresses };
      }),
    );
    return Promise.all(tasks);
  }

  beforeAll(async () => {
    cluster = await LiveCluster.start(backend);
    docker = cluster.docker;
    // Hosts differ. n3 is as Docker 27 and later leave one, with no br_netfilter, and n2 checks reverse paths strictly.
    const set = (node: string, path: string, value: number) =>
      cluster.node(node).host.run(['sh', '-c', `[ ! -e ${path} ] || echo ${value} > ${path}`]);
    await set('n3', '/proc/sys/net/bridge/bridge-nf-call-iptables', 0);
    await set('n2', '/proc/sys/net/ipv4/conf/all/rp_filter', 1);
    await network('front', '10.71.0.0/24', '--attachable');
    await create('web', '--mode=global', '--network=name=front,alias=Site', '--publish=8080:80');
    await create('client', '--network=front', on('n1'));
    [web, [client]] = await Promise.all([running('web', [1, 1, 1]), running('client', [1, 0, 0])]).catch((error) => {
      console.error(cluster.lab.logs());
      throw error;
    });
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  test('tasks find each other by name across hosts, and a virtual IP takes them in turn', async () => {
    const addresses = web.map((task) => addressIn(task, '10.71.')).sort();
    await eventually('all are listed', async () => expect(await resolve(client, 'tasks.web')).toEqual(addresses));
    const virtualIps = await docker.run('service', 'inspect', '--format={{json .Endpoint.VirtualIPs}}', 'web');
    const [virtualIp] = await resolve(client, 'WEB');
    expect(virtualIps).toContain(`"${virtualIp}/24"`);
    expect(await resolve(client, 'site')).toEqual([virtualIp]);
    // A task is also balanced to itself.
    for (const task of [client, web[1], web[2]]) {
      await eventually('each answers', async () => expect(await fetchFrom(task, 'web', 3)).toEqual(hostnames(web)));
    }
    // The largest packet that the link allows arrives whole.
    expect(await sh(client, 'cat /sys/class/net/eth0/mtu')).toBe('1450');
    await sh(client, `ping -c1 -W15 -s1422 ${addressIn(web[2], '10.71.')}`);
  });

  test('the nodes probe each other', async () => {
    // On a busy machine, an emulated function may start too late for a node to answer in time.
    const report = await eventually('all answer', () => cluster.starling.run('network', 'check', 'front'), 90_000);
    expect(report).toContain('network front: 3 of 3 paths work.');
    expect(report).toMatch(/^n1 +n3 +direct +[\d.]+ ms +1450$/m);
  });

  test('a published port answers on every node, on loopback and from a container', async () => {
    const { host } = cluster.node('n2');
    const asked = [
      ...ingressUrls(8080).map((url) => [cluster.lab.hub, url] as const),
      [host, 'http://127.0.0.1:8080'] as const,
    ];
    for (const [from, url] of asked) {
      await eventually(`${url} reaches each task`, async () =>
        expect((await httpGet(from, [url, url, url])).sort()).toEqual(hostnames(web)),
      );
    }
    for (const task of [client, web[0], web[2]]) {
      expect(new Set(await fetchFrom(task, `${task.node.host.address}:8080`, 6))).toEqual(new Set(hostnames(web)));
    }
  });

  test('a start-first update under load drops no request', async () => {
    const connection = 'echo before > /tmp/said; tail -f /tmp/said | nc client 7';
    const held = client.node.engine.docker.spawn('exec', client.id, 'sh', '-c', connection);
    await held.waitFor(/before/);
    const load = httpLoad(cluster.lab.hub, ingressUrls(8080));
    const loop = 'until [ -e /tmp/stop ]; do timeout 15 wget -qO- web || echo failed; usleep 25000; done';
    const inside = client.node.engine.docker.spawn('exec', client.id, 'sh', '-c', loop);
    const balanced = () => web[1].node.host.run(['nft', 'list set bridge starling balanced']);
    await eventually('n2 sees that n1 balances to its task', async () =>
      expect(await balanced()).toContain(`${addressIn(web[1], '10.71.')} `),
    );
    const flags = ['--no-resolve-image', '--detach', '--update-order=start-first', '--update-parallelism=0'];
    // Without a check, a task counts as running before its server listens.
    const check = ['--health-cmd=wget -qO- 127.0.0.1', '--health-interval=1s', '--health-retries=100'];
    await docker.run('service', 'update', ...flags, ...check, 'web');
    const before = web;
    const haveStopped = async () => {
      const ids = (await cluster.containers('web')).flat();
      expect(before.filter(({ id }) => ids.includes(id))).toEqual([]);
    };
    // A task that is still called may take half a minute to withdraw.
    await eventually('the old tasks have stopped', haveStopped, 90_000);
    web = await running('web', [1, 1, 1]);
    await sh(client, 'touch /tmp/stop; echo after >> /tmp/said');
    // The connection to a virtual IP has outlasted every reload of the rules.
    await held.waitFor(/after/);
    for (const { stdout } of await Promise.all([load.stop(), inside.finish()])) {
      expect([...new Set(stdout.trim().split('\n'))].sort()).toEqual(hostnames([...before, ...web]));
    }
  });

  // The control plane's part in the rest is the same on both backends.
  if (backend === 'aws') return;

  test.concurrent('networks are isolated, a task may be on several, and an internal one has no way out', async () => {
    await network('back', '10.72.0.0/24', '--internal');
    await create('store', '--network=back', '--endpoint-mode=dnsrr', '--replicas=2', '--constraint=node.hostname!=n3');
    await create('api', '--network=back', '--network=front', on('n2'));
    const [store, [api]] = await Promise.all([running('store', [1, 1, 0]), running('api', [0, 1, 0])]);
    const stores = store.map((task) => addressIn(task, '10.72.')).sort();

    await eventually('dnsrr lists the tasks', async () => expect(await resolve(api, 'store')).toEqual(stores));
    await eventually('api is reached on both', async () => {
      for (const task of [client, store[0]]) expect(await fetchFrom(task, 'api')).toEqual([api.hostname]);
    });
    expect(await Promise.all([resolve(client, 'store'), resolve(store[0], 'web')])).toEqual([[], []]);

    const outside = cluster.lab.hub.address;
    const [virtualIp] = await resolve(store[0], 'api');
    const neighbours = web.slice(1).flatMap(({ addresses }) => addresses.filter((it) => !it.startsWith('10.71.')));
    const sameHost = web[0].addresses.filter((it) => !it.startsWith('10.71.'));
    expect(neighbours).toHaveLength(2);
    expect(
      await Promise.all([
        pinged(client, [...stores, virtualIp, ...sameHost, outside]),
        pinged(store[0], [...client.addresses, outside, addressIn(api, '10.72.')]),
        pinged(web[0], [...neighbours, outside]),
        pinged(api, [outside]),
      ]),
    ).toEqual([outside, addressIn(api, '10.72.'), outside, outside]);
  });

  test.concurrent('a task is neither listed nor balanced to until it is healthy', async () => {
    const check = ['--health-cmd=test -e /tmp/well', '--health-interval=500ms', '--health-start-period=5m'];
    await create('slow', '--network=front', '--publish=8081:80', on('n3'), ...check);
    const [slow] = await running('slow', [0, 0, 1]);
    await eventually('its name is known', async () => expect(await resolve(client, 'slow')).toHaveLength(1));
    expect(await resolve(client, 'tasks.slow')).toEqual([]);
    await eventually('its virtual IP refuses', async () =>
      expect(await sh(client, 'timeout 3 wget -qO- slow 2>&1 || true')).toMatch(/Connection refused/),
    );
    expect(new Set(await httpGet(cluster.lab.hub, ingressUrls(8081)))).toEqual(new Set(['failed: ECONNREFUSED']));

    // It shares a host and the ingress network with this task of another service.
    const onIngress = slow.addresses.filter((it) => !it.startsWith('10.71.'));
    expect(await pinged(web[2], [...onIngress, addressIn(slow, '10.71.')])).toBe(addressIn(slow, '10.71.'));

    await sh(slow, 'touch /tmp/well');
    await eventually('it serves', async () => expect(await fetchFrom(client, 'tasks.slow')).toEqual([slow.hostname]));
  });

  test.concurrent('a withdrawn task is not stopped at once while it is still called', async () => {
    await create('fading', '--network=front', on('n2'));
    const [fading] = await running('fading', [0, 1, 0]);
    const loop = `while timeout 15 wget -qO- ${addressIn(fading, '10.71.')}; do usleep 100000; done`;
    await eventually('it serves', async () => expect(await fetchFrom(client, 'fading')).toEqual([fading.hostname]));
    const caller = client.node.engine.docker.spawn('exec', client.id, 'sh', '-c', loop);
    await caller.waitFor(new RegExp(fading.hostname));
    const removedAt = Date.now();
    await docker.run('service', 'rm', 'fading');
    await fading.node.engine.docker.attempt('wait', fading.id);
    // One that nobody calls goes after two seconds.
    expect(Date.now() - removedAt).toBeGreaterThan(5_000);
  });

  test.concurrent('a UDP port answers on every node, and a steady flow follows a task that is replaced', async () => {
    const addresses = cluster.nodes.map(({ host }) => host.address);
    // The flows begin before the port is published, and never pause.
    const flows = udpFlows(cluster.lab.hub, addresses, 5300);
    await create('echo', '--publish=5300:53/udp', on('n2'));
    for (const round of ['first', 'second']) {
      const [echo] = await running('echo', [0, 1, 0]);
      await serveUdp(echo.node.host, echo.pid, 53, round);
      for (const address of addresses) await flows.waitFor(new RegExp(`${address} ${round}`), 30_000);
      expect(await echo.node.host.run(['nft', 'list set bridge starling balanced'])).toContain(`${echo.addresses[0]} `);
      if (round === 'first') await echo.node.engine.docker.run('rm', '--force', echo.id);
    }
    await flows.stop();
  });

  test.concurrent('a plain container joins an attachable network, and a service can use the host’s', async () => {
    const { engine, host } = cluster.node('n3');
    const format = '--format={{(index .IPAM.Config 0).Gateway}}';
    // The lab's hosts have no resolver. names.test.ts gives them one, and needs no `--dns`.
    const flags = [`--dns=${await engine.docker.run('network', 'inspect', format, 'front')}`];
    const plain = ['run', '--rm', '--network=front', ...flags, IMAGE, 'sh', '-c', 'wget -qO- client && hostname -i'];
    const first = await engine.docker.lines(...plain);
    expect(first).toEqual([client.hostname, expect.stringMatching(/^10\.71\.0\./)]);
    // It was given the same address, so that was freed.
    expect(await engine.docker.lines(...plain)).toEqual(first);

    await create('bare', '--network=host', on('n3'));
    await eventually('it serves on the host', async () =>
      expect(await httpGet(cluster.lab.hub, [`http://${host.address}`])).toEqual(['n3']),
    );
  });

  test.concurrent('a tunnel packet from a host that is not a node is dropped', async () => {
    const { host, engine } = cluster.node('n1');
    const option = '--format={{index .Options "com.docker.network.bridge.name"}}';
    const vni = (await engine.docker.run('network', 'inspect', option, 'front')).replace(/\D/g, '');
    const stranger = await cluster.lab.addHost('stranger');
    // It takes the network's gateway, the one address that no node or task is given.
    const tunnel = `link add vx type vxlan id ${vni} dstport 4789 remote ${host.address}`;
    await stranger.run(['ip', '-batch', '-'], {
      input: `${tunnel}\naddress add 10.71.0.1/24 dev vx\nlink set vx up\n`,
    });
    const ping = async () => (await stranger.attempt(['busybox', 'ping', '-c1', '-W1', client.addresses[0]])).code;
    expect(await ping()).toBe(1);

    await eventually('the same packet passes when it is let in', async () => {
      await host.run(['nft', `insert rule ip starling input ip saddr ${stranger.address} accept`]);
      expect(await ping()).toBe(0);
    });
  });

  /** Its tasks on n1 and n2 hold one encrypted connection open from here to the end. */
  let safe: Running[];
  let firstKey: string;
  const say = async (words: string) => {
    await sh(safe[0], `echo ${words} >> /tmp/said`);
    await eventually(`${words} arrives`, async () => expect(await sh(safe[1], 'cat /tmp/heard')).toContain(words));
  };
  const showKey = `wg show "$(ip -br link | grep -o '^sl-wg[^ ]*')" preshared-keys | cut -f2`;
  const keys = () => Promise.all(safe.map(({ node }) => node.host.run(['sh', '-c', showKey])));

  test.concurrent('a capture shows what crosses a plain network, and not what crosses an encrypted one', async () => {
    await network('vault', '10.73.0.0/24', '--opt=encrypted');
    await create('safe', '--network=vault', '--network=front', '--mode=global', '--constraint=node.hostname!=n3');
    safe = await running('safe', [1, 1, 0]);
    const [here, there] = safe;
    const vault = addressIn(there, '10.73.');
    await eventually('a full packet crosses', () => sh(here, `ping -c1 -W1 -s1362 ${vault}`));
    const capture = here.node.host.spawn([
      'tcpdump',
      '-i',
      'eth0',
      '-l',
      '--immediate-mode',
      '-nA',
      '-Z',
      'root',
      'udp',
    ]);
    await capture.waitFor(/listening on/);

    here.node.engine.docker.spawn('exec', here.id, 'sh', '-c', `touch /tmp/said; tail -f /tmp/said | nc ${vault} 7`);
    await say('top-secret');
    // The new key takes a while to come into force, and a later test looks for it.
    [firstKey] = await keys();
    await cluster.starling.run('rotate-network-keys');

    await eventually('plain text is captured', async () => {
      await sh(here, `echo postcard | timeout 1 nc ${addressIn(there, '10.71.')} 7 || true`);
      expect(capture.stdout).toContain('postcard');
    });
    expect((await capture.stop()).stdout).not.toContain('secret');
  });

  test('with the control plane away, an agent rebuilds what the host has lost', async () => {
    const { node } = client;
    await cluster.controlPlane.beginOutage();
    await node.agent.stop('SIGKILL');
    expect(await httpGet(cluster.lab.hub, [ingressUrls(8080)[0]])).toEqual([expect.toBeOneOf(hostnames(web))]);
    await say('with-no-agent');
    const loss =
      "nft delete table ip starling; for vx in $(ip -br link | grep -o '^sl-vx[0-9]*'); do ip link del $vx; done";
    await node.host.run(['sh', '-ec', loss]);
    await node.startAgent();
    await eventually('names, virtual IPs and ingress work', async () => {
      const [url] = ingressUrls(8080);
      expect(await fetchFrom(client, 'web', 3)).toEqual(hostnames(web));
      expect((await httpGet(cluster.lab.hub, [url, url, url])).sort()).toEqual(hostnames(web));
    });
    await cluster.controlPlane.endOutage();
  });

  test("a network that is pruned from a node's engine is put back", async () => {
    const { engine } = cluster.node('n2');
    const engineId = () => engine.docker.run('network', 'inspect', '--format={{.Id}}', 'spare');
    await network('spare', '10.79.0.0/24', '--attachable');
    const before = await eventually('n2 carries it', engineId);
    await engine.docker.run('network', 'prune', '--force');
    expect(await eventually('n2 carries it again', engineId)).not.toBe(before);
  });

  test('both ends change keys under an open connection', async () => {
    await eventually('they have the same new key', async () => {
      const [one, other] = await keys();
      expect([one === firstKey, one === other]).toEqual([false, true]);
    });
    await say('with-the-new-key');
  });

  test('removal waits for a busy network, and then leaves no device or rule', async () => {
    const { engine } = cluster.node('n3');
    const squatter = await engine.docker.run('run', '--detach', '--network=front', IMAGE, 'sleep', '1d');
    const traces = ({ host }: LiveNode) =>
      host.run(['sh', '-c', '(ip link; ip rule; nft list tables; iptables -S) | grep -E "sl-|starling|14789" || true']);
    await docker.run('service', 'rm', ...(await docker.lines('service', 'ls', '--quiet')));
    await docker.run('network', 'prune', '--force');
    for (const node of cluster.nodes.slice(0, 2)) {
      await eventually(`${node.name} is clean`, async () => expect(await traces(node)).toBe(''));
    }
    expect(await traces(cluster.node('n3'))).toContain('sl-vx');
    await engine.docker.run('rm', '--force', squatter);
    await eventually('n3 is clean', async () => expect(await traces(cluster.node('n3'))).toBe(''));
    for (const node of cluster.nodes) {
      expect(await node.engine.docker.lines('network', 'ls', '--quiet', '--filter=type=custom')).toEqual([]);
    }
  });

  test('a node without the privilege says so, and runs the tasks that need no overlay', async () => {
    const node = cluster.node('n3');
    await node.agent.stop();
    const flags = [`--data-dir=${node.host.dir}/agent`, `--docker-host=${node.engine.url}`];
    node.host.spawn(['setpriv', '--bounding-set=-net_admin', ...(await built('starling-agent')), ...flags]);
    await Promise.all([create('plain', on('n3')), create('published', on('n3'), '--publish=80')]);
    await cluster.untilSpread('plain', [0, 0, 1]);
    await eventually('the other task says why it waits', async () =>
      expect(await docker.run('service', 'ps', '--no-trunc', '--format={{.Error}}', 'published')).toContain('as root'),
    );
    expect(await docker.run('node', 'inspect', '--format={{.Status.Message}}', 'n3')).toContain('as root');
  });
}
