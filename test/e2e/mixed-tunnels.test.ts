import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { ENCRYPTION_PROGRAMS, EncryptedTasks } from '../support/encrypted-tasks.ts';
import { built, describeInLab, eventually } from '../support/lab/index.ts';
import { buildFirstRelease } from '../support/lab/release.ts';
import { LiveCluster } from '../support/live-cluster.ts';

describeInLab(
  'an encrypted network between unlike nodes',
  () => {
    let cluster: LiveCluster;
    let tasks: EncryptedTasks;

    async function restart(name: string, ...flags: string[]) {
      const node = cluster.node(name);
      await node.agent.stop();
      await node.startAgent(undefined, ...flags);
      await node.agent.waitFor(/connected to the control plane/);
    }

    async function replaceAgent(name: string, agent: string[], env = {}) {
      const node = cluster.node(name);
      const { host, engine } = node;
      await node.agent.stop();
      const where = [`--data-dir=${host.dir}/agent`, `--docker-host=${engine.url}`, `--advertise-addr=${host.address}`];
      node.agent = host.spawn([...agent, `--server=${cluster.server}`, ...where], { env });
      await node.agent.waitFor(/connected to the control plane/);
    }

    async function tunnelEnds(name: string) {
      const entries = JSON.parse(await cluster.node(name).host.run(['bridge', '-json', 'fdb']));
      return entries.filter(({ mac }) => mac === '00:00:00:00:00:00').map(({ dst }) => dst);
    }

    /** As on a busy host: each state between two changes lasts, and the agent is heard from long before the last. */
    async function upgradeSlowly(name: string) {
      const dir = join(cluster.node(name).host.dir, 'slow');
      const script = `case "$*" in *addconf*|*-batch*|--file*) [ -e ${dir}/done ] || sleep 0.5;; esac`;
      mkdirSync(dir);
      for (const program of ['wg', 'nft', 'ip', 'bridge']) {
        writeFileSync(join(dir, program), `#!/bin/sh\n${script}\nPATH=\${PATH#*:} exec ${program} "$@"\n`, {
          mode: 0o755,
        });
      }
      await replaceAgent(name, await built('starling-agent'), { PATH: `${dir}:${process.env.PATH}` });
      await eventually(`${name} and n4 know each other by number`, async () => {
        for (const [here, there] of [
          [name, 'n4'],
          ['n4', name],
        ]) {
          const ends = await tunnelEnds(here);
          expect(ends).toContainEqual(expect.stringMatching(/^248\./));
          expect(ends).not.toContain(cluster.node(there).host.address);
        }
      });
      writeFileSync(join(dir, 'done'), '');
    }

    beforeAll(async () => {
      cluster = await LiveCluster.start('embedded', { size: 4 });
      const { agent } = await buildFirstRelease(join(cluster.lab.dir, 'release'));
      for (const name of ['n2', 'n3']) await replaceAgent(name, agent);
      tasks = await EncryptedTasks.start(cluster, 'n1');
    });
    afterAll(() => cluster?.close());
    beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

    test('agents of the first release work with new ones, and upgrading them keeps the devices and the traffic', async () => {
      const devices = () => cluster.node('n2').host.run(['sh', '-c', "ip -o link | grep -o '^[0-9]*: sl-[^:]*'"]);
      for (const other of ['n3', 'n4']) await tasks.untilReached('n2', other);
      await tasks.untilReached('n4', 'n3');
      await tasks.exchange('n2', 'n4');
      const before = await devices();
      expect(await tunnelEnds('n4')).toContain(cluster.node('n2').host.address);
      for (const [name, others] of Object.entries({ n2: ['n3', 'n4'], n3: ['n2', 'n4'] })) {
        await tasks.expectSteady(
          others.map((other) => [other, name]),
          () => upgradeSlowly(name),
        );
        await tasks.exchange('n2', 'n3');
      }
      await tasks.untilPaths({ 'n2 n3': 'direct', 'n2 n4': 'direct', 'n3 n4': 'direct' });
      expect(await devices()).toBe(before);
    });

    test('nodes on IPv6 meet directly, and reach a node on IPv4 through one that has both', async () => {
      const ipv6Of = (name: string) => `2001:db8::${name.slice(1)}`;
      for (const name of ['n1', 'n2', 'n3']) {
        const { host } = cluster.node(name);
        await host.run(['ip', 'address', 'add', `${ipv6Of(name)}/64`, 'dev', 'eth0', 'nodad']);
        if (name === 'n1') continue;
        // IPv4 is left to them for the control plane alone.
        await host.nft(
          'table ip own { chain in { type filter hook input priority 0; iifname eth0 ip protocol udp drop; }; chain out { type filter hook output priority 0; oifname eth0 ip protocol udp drop; }; }',
        );
      }
      await Promise.all([
        restart('n1'),
        ...['n2', 'n3'].map((name) => restart(name, `--advertise-addr=${ipv6Of(name)}`)),
      ]);
      await tasks.untilPaths({ 'n2 n3': 'direct', 'n2 n4': 'by n1', 'n3 n4': 'by n1' });
      await tasks.exchange('n2', 'n3');
      await tasks.exchange('n2', 'n4');
    });

    test('a relay leaves nothing behind once no network is encrypted', async () => {
      const traces = async (name: string) =>
        (
          await cluster.node(name).host.run(['sh', '-c', 'ip link; ip rule; nft list tables; iptables -S DOCKER-USER'])
        ).match(/sl-wg|14789|starling-mesh/g);
      expect(await traces('n1')).not.toBeNull();
      await cluster.docker.run('service', 'rm', 'files');
      await eventually('the network is removed', () => cluster.docker.run('network', 'rm', 'safe'));
      await eventually('all is gone', async () =>
        expect(await Promise.all(cluster.nodes.map(({ name }) => traces(name)))).toEqual([null, null, null, null]),
      );
    });
  },
  ENCRYPTION_PROGRAMS,
);
