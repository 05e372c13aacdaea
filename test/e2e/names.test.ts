import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { findProcess } from '../support/bench/usage.ts';
import { built, describeInLab, eventually, IMAGE, type Process } from '../support/lab/index.ts';
import { dnsLoad, serveDns } from '../support/lab/traffic.ts';
import { LiveCluster, type LiveNode } from '../support/live-cluster.ts';

const OUTSIDE = '192.0.2.80';
/** What systemd-resolved writes to its stub-resolv.conf. */
const STUB = 'nameserver 127.0.0.53\noptions edns0 trust-ad\nsearch .\n';
const LONG_NAME = 'A-name-that-takes-three-matches-to-spell';

describeInLab('the resolver', suite, ['nft']);

function suite() {
  let cluster: LiveCluster;
  let n1: LiveNode;
  let virtualIp: string;

  const resolverOf = ({ host }: LiveNode) => findProcess(host, 'resolve-names');
  const resolverEnds = (node: LiveNode) =>
    eventually('the resolver ends', () => expect(resolverOf(node)).rejects.toThrow('runs 0 processes'));
  const lookUp = (...names: string[]) => [
    'sh',
    '-c',
    `for name in ${names.join(' ')}; do echo $(nslookup -type=a $name. | sed -n '/^Name/,$s/^Address: //p' | grep . || echo none); done`,
  ];
  const fromPlain = ({ engine }: LiveNode, network: string, ...names: string[]) =>
    engine.docker.lines('run', '--rm', `--network=${network}`, IMAGE, ...lookUp(...names));
  const virtualIpOf = async (service: string) => {
    const format = '--format={{(index .Endpoint.VirtualIPs 0).Addr}}';
    return (await cluster.docker.run('service', 'inspect', format, service)).replace(/\/.*/, '');
  };

  async function lookups(name: string) {
    const [id] = await n1.containers('client');
    return dnsLoad(n1.host, await n1.engine.docker.run('inspect', '--format={{.State.Pid}}', id), name);
  }
  const answersOf = ({ stdout }: Process) => stdout.split('\n').slice(0, -1);
  async function twentyMore(load: Process) {
    const enough = answersOf(load).length + 20;
    await eventually('the lookups go on', () => expect(answersOf(load).length).toBeGreaterThan(enough));
  }

  beforeAll(async () => {
    // The first two have a stand-in for systemd-resolved, under the newest engine and the oldest.
    cluster = await LiveCluster.start('embedded', {
      engines: [
        { resolvConf: STUB },
        { resolvConf: STUB, version: 'system' },
        { resolvConf: 'nameserver 198.18.0.1\n' },
      ],
    });
    const { docker, nodes, lab } = cluster;
    [n1] = nodes;
    await serveDns(lab.hub, lab.hub.address, OUTSIDE);
    for (const { host } of nodes.slice(0, 2)) await serveDns(host, '127.0.0.53', OUTSIDE);
    await expect(resolverOf(n1)).rejects.toThrow('runs 0 processes');
    for (const name of ['front', 'back']) await docker.run('network', 'create', '-d', 'overlay', '--attachable', name);
    await cluster.createSleeper('client', '--network=front', '--mode=global');
    await cluster.createSleeper('web', `--network=name=front,alias=${LONG_NAME},alias=example.test,alias=both`);
    await cluster.createSleeper('db', '--network=name=back,alias=both');
    await Promise.all([cluster.untilReplicas('client', '3/3'), cluster.untilReplicas('web', '1/1')]);
    virtualIp = await virtualIpOf('web');
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  test.concurrent.each(['n1', 'n2', 'n3'])(
    'on %s, tasks and plain containers find services and the outside',
    async (name) => {
      const node = cluster.node(name);
      const [client] = await node.containers('client');
      const [task] = await eventually('a task finds both', async () => {
        const [first, ...rest] = await node.engine.docker.lines(
          'exec',
          client,
          ...lookUp('tasks.web', 'web', 'outside.test'),
        );
        expect([first === 'none', ...rest]).toEqual([false, virtualIp, OUTSIDE]);
        return [first];
      });
      const names = ['web', 'tasks.web', LONG_NAME, 'both', 'db', 'outside.test'];
      expect(await fromPlain(node, 'front', ...names)).toEqual([
        virtualIp,
        task,
        virtualIp,
        virtualIp,
        'none',
        OUTSIDE,
      ]);
      expect(await fromPlain(node, 'back', 'both', 'web')).toEqual([await virtualIpOf('db'), 'none']);
      // With no plain container there, the host's own lookups get the host's answers.
      expect(await node.host.run(['sh', '-c', 'busybox nslookup -type=a web. || true'])).toContain('NXDOMAIN');
    },
  );

  test("an alias does not capture the host's lookups, and a name on two networks is not guessed", async () => {
    const other = await n1.engine.docker.run('run', '--detach', '--network=back', IMAGE, 'sleep', '1d');
    expect(await fromPlain(n1, 'front', 'example.test', 'both', 'web')).toEqual([OUTSIDE, 'none', virtualIp]);
    await n1.engine.docker.run('rm', '--force', other);
  });

  test('no lookup fails while the agent is stopped, killed and upgraded, and the resolver is replaced', async () => {
    const loads = await Promise.all([lookups('web'), lookups('outside.test')]);
    const first = await resolverOf(n1);
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      await twentyMore(loads[0]);
      await n1.agent.stop(signal);
      await twentyMore(loads[0]);
      await n1.startAgent();
      await n1.agent.waitFor(/connected to the control plane/);
    }
    await twentyMore(loads[0]);
    expect(await resolverOf(n1)).toBe(first);

    const [node, script] = await built('starling-agent');
    const next = join(cluster.lab.dir, 'next.mjs');
    await copyFile(script, next);
    await n1.agent.stop();
    const flags = [`--data-dir=${n1.host.dir}/agent`, `--docker-host=${n1.engine.url}`];
    n1.agent = n1.host.spawn([node, next, ...flags]);
    await eventually('only the new one runs', async () =>
      expect(await resolverOf(n1)).toBe(await findProcess(n1.host, `${next}\0resolve-names`)),
    );
    // A lookup that was lost takes three seconds to fail.
    for (let second = 0; second < 4; second++) await twentyMore(loads[0]);
    await Promise.all(loads.map((load) => load.stop()));
    expect(loads.map((load) => [...new Set(answersOf(load))])).toEqual([[virtualIp], [OUTSIDE]]);
    expect(n1.agent.output).not.toContain('resolver');
  });

  test('a resolver that is killed is started again, on the ports that it had', async () => {
    const ports = async () => (await n1.host.run(['nft', 'list table ip starling'])).match(/dport 53 dnat to \S+/g);
    const [killed, before] = [await resolverOf(n1), await ports()];
    process.kill(Number(killed), 'SIGKILL');
    await n1.agent.waitFor(/the resolver has ended/);
    await eventually('another runs', async () => expect(await resolverOf(n1)).not.toBe(killed));
    expect(await fromPlain(n1, 'front', 'web')).toEqual([virtualIp]);
    expect(await ports()).toEqual(before);
  });

  test('it ends when its node is removed, and when the node has only ingress left', async () => {
    const { docker } = cluster;
    await docker.run('node', 'rm', '--force', 'n3');
    await cluster.createSleeper('published', '--publish=8080:80');
    await docker.run('service', 'rm', 'client', 'web', 'db');
    await docker.run('network', 'rm', 'front', 'back');
    await Promise.all(cluster.nodes.map(resolverEnds));
    expect(await n1.host.run(['nft', 'list table ip starling'])).toContain('dport 8080');
  });
}
