import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import type { NetworkCheck } from '../../core/protocol/network-check.ts';
import { describeInLab, eventually } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

describeInLab('starling network check', () => {
  let cluster: LiveCluster;

  const check = async (...args: string[]) => {
    const { code, stdout } = await cluster.starling.attempt('network', 'check', '--json', ...args);
    const checks: NetworkCheck[] = JSON.parse(stdout);
    const rows = checks.flatMap(({ Name, Pairs }) =>
      Pairs.map(({ Nodes: [a, b], Path, MTU = '-' }) => `${Name} ${a.Name} ${b.Name} ${Path} ${MTU}`),
    );
    return { code, checks, rows };
  };

  /** Gives the node a firewall of its own, until the test ends or the result is called. */
  async function filter(node: string, hook: string, ...rules: string[]) {
    const { host } = cluster.node(node);
    await host.nft(`table ip own { chain rules { type filter hook ${hook}; ${rules.join('; ')}; }; }`);
    const lift = () => host.nft('add table ip own; delete table ip own');
    onTestFinished(lift);
    return lift;
  }

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded');
    const { docker } = cluster;
    await docker.run('network', 'create', '--driver=overlay', '--internal', 'back');
    await docker.run('network', 'create', '--driver=overlay', '--opt=encrypted', 'safe');
    await docker.run('network', 'create', '--driver=overlay', 'unused');
    // It publishes the very port that probes are sent to.
    await cluster.createSleeper('web', '--mode=global', '--network=back', '--network=safe', '--publish=9:80');
    await cluster.untilReplicas('web', '3/3');
    await eventually('every path works', async () => expect((await check()).code).toBe(0));
  });
  afterAll(() => cluster?.close());

  test('every overlay in use is checked, though a host drops all that comes from its containers', async () => {
    await filter('n2', 'input priority 0', 'ct state established,related accept', 'iifname "sl-br*" drop');
    const { code, rows, checks } = await check();
    const all = (network: string, mtu: number) =>
      ['n1 n2', 'n1 n3', 'n2 n3'].map((pair) => `${network} ${pair} direct ${mtu}`);
    expect([code, rows]).toEqual([0, [...all('back', 1450), ...all('ingress', 1450), ...all('safe', 1390)]]);
    for (const { RoundTripMs } of checks.flatMap(({ Pairs }) => Pairs)) expect(RoundTripMs).toBeGreaterThan(0);
  });

  test('`why` names the node whose port is closed, until it is opened', async () => {
    const from = cluster.node('n1').host.address;
    const open = await filter('n2', 'input priority 0', `ip saddr ${from} udp dport 4789 drop`);
    const why = await cluster.starling.attempt('why', 'web');
    expect(why.code).toBe(1);
    expect(why.stdout).toContain('n1 and n2 cannot reach each other on the network back.');
    expect(why.stdout).toContain(`Open UDP 4789 on n2 from n1 (${from}).`);
    await open();
    expect(await cluster.starling.run('status')).toContain('Nothing is wrong.');
  });

  test('a link that silently loses large packets shows the MTU that works', async () => {
    const from = cluster.node('n1').host.address;
    await filter('n3', 'prerouting priority -500', `ip saddr ${from} udp dport 4789 ip length > 1280 drop`);
    const { code, rows, checks } = await check('back');
    expect([code, rows]).toEqual([1, ['back n1 n3 direct 1230', 'back n1 n2 direct 1450', 'back n2 n3 direct 1450']]);
    expect(checks[0].Pairs[0].Fault?.Fix).toContain('com.docker.network.driver.mtu=1280');
  });

  test('two nodes that cannot exchange a packet are relayed, on the encrypted network alone', async () => {
    onTestFinished(await cluster.lab.block('n1', 'n2'));
    await eventually('they are relayed', async () =>
      expect((await check('safe')).rows).toContain('safe n1 n2 relayed 1390'),
    );
    expect(await cluster.starling.run('network', 'check', 'safe')).toMatch(/^n1 +n2 +relayed by n3 /m);
    expect((await check('back')).rows).toContain('back n1 n2 none -');
  });

  test('a stopped agent is no broken path, and a wrong name is an error', async () => {
    await cluster.node('n3').agent.stop();
    const { code, stdout } = await cluster.starling.attempt('network', 'check', 'back');
    expect(code).toBe(2);
    expect(stdout).toContain('notice: n3 was not checked.');
    expect(stdout).not.toContain('none');
    expect(await cluster.starling.attempt('network', 'check', 'nope')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('There is no network "nope".'),
    });
  });
}, ['nft', 'wg', 'wireguard-go']);
