import { createHash } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import {
  describeInLab,
  type Engine,
  eventually,
  IMAGE,
  run,
  SSH_PROGRAMS,
  SshHost,
  type StarlingCli,
} from '../support/lab/index.ts';
import { LiveCluster, LiveNode } from '../support/live-cluster.ts';

describeInLab('starling import, from a real Swarm', suite, SSH_PROGRAMS);

/** Every byte, and more of them than one frame of a stream holds. */
const SECRET = Buffer.from(Array.from({ length: 300_000 }, (_, at) => (at * 7) % 256));

const stackFile = (nodeId: string) => `
services:
  db:
    image: ${IMAGE}
    command: [sh, -c, 'date +%s%N >> /data/starts; exec sleep 1d']
    init: true
    volumes: [data:/data]
    networks: [back]
    secrets: [key]
    configs: [conf]
    deploy: { placement: { constraints: [node.id==${nodeId}, node.labels.disk==ssd] } }
  probe:
    image: ${IMAGE}
    command: [sleep, 1d]
    init: true
    networks: [outside]
    deploy: { mode: global }
  seed:
    image: ${IMAGE}
    command: ['true']
    deploy: { restart_policy: { condition: none } }
volumes: { data: {} }
networks:
  outside: { external: true, name: host }
  back: { ipam: { config: [{ subnet: 172.30.0.0/16 }] } }
secrets: { key: { file: ./key } }
configs: { conf: { file: ./conf } }
`;

function suite() {
  let cluster: LiveCluster;
  let old: Engine;
  let starling: StarlingCli;
  const at = (name: string) => join(cluster.lab.dir, name);
  const command = (...flags: string[]) => ['import', `--from=${old.url}`, `--helper-image=${IMAGE}`, ...flags];
  const inSwarm = () => old.docker.lines('service', 'ls', '--format={{.Name}} {{.Replicas}}');
  const swarmVersions = () =>
    old.docker.run('service', 'inspect', '--format={{.Version.Index}}', 'shop_db', 'shop_probe', 'shop_seed');
  const STACK = ['shop_db 1/1', 'shop_probe 1/1', 'shop_seed 0/1'];
  const deploy = ['stack', 'deploy', '--detach', '--resolve-image=never', '-c'];

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 0 });
    old = await cluster.lab.addEngine('old');
    await old.docker.run('swarm', 'init', `--advertise-addr=${old.host.address}`);
    await old.docker.run('node', 'update', '--label-add=disk=ssd', 'old');
    await writeFile(at('key'), SECRET);
    await writeFile(at('conf'), 'colour = blue\n');
    await writeFile(at('stack.yml'), stackFile(await old.docker.run('node', 'ls', '--quiet')));
    await old.docker.run(...deploy, at('stack.yml'), 'shop');

    // The system's ssh, told of the lab's hosts alone.
    const { config } = await SshHost.on(cluster.lab, old);
    await mkdir(at('bin'));
    await writeFile(at('bin/ssh'), `#!/bin/sh\nexec ${await run(['which', 'ssh'])} -F ${config} "$@"\n`, {
      mode: 0o755,
    });
    starling = cluster.starling.with({ PATH: `${at('bin')}:${process.env.PATH}` });
    await eventually('the stack has settled', async () => {
      expect(await inSwarm()).toEqual(STACK);
      expect(await old.docker.run('service', 'ps', 'shop_seed', '--format={{.CurrentState}}')).toMatch(/^Complete/);
    });
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs(5))));

  /** An import whose helper has just been made. */
  async function importUnderWay(from: string) {
    const since = `--since=${Date.now() / 1000}`;
    const importing = starling.spawn('import', `--from=${from}`, `--helper-image=${IMAGE}`);
    const events = old.docker.spawn('events', since, '--filter=type=service', '--filter=event=create');
    await events.waitFor(/starling-import-/);
    events.signal('SIGTERM');
    return importing;
  }

  test('a dry run changes neither side', async () => {
    const since = `--since=${Date.now() / 1000}`;
    const report = await starling.run(...command('--dry-run'));
    expect(report).toMatch(/services +shop_db, shop_probe, shop_seed/);
    expect(report).toContain('service shop_db: it starts only on old, for the data in shop_data');
    const { Steps } = JSON.parse(await starling.run(...command('--dry-run', '--json')));
    expect(Steps).toContainEqual({ Kind: 'network', Name: 'shop_back', Action: 'create', Notes: [] });
    expect(await old.docker.lines('events', since, `--until=${Date.now() / 1000}`, '--filter=scope=swarm')).toEqual([]);
    expect(await cluster.docker.lines('service', 'ls', '--quiet')).toEqual([]);
  });

  test('an engine that cannot be reached is named, with the words of ssh', async () => {
    const { code, stderr } = await starling.attempt('import', '--from=ssh://nobody-here@old');
    expect([code, stderr]).toEqual([1, expect.stringMatching(/Cannot reach the Swarm at ssh:.*Permission denied/)]);
  });

  test('the helper is removed after an error, and after Ctrl-C', async () => {
    const { stderr } = await starling.attempt(...command('--helper-image=127.0.0.1:1/absent:1'));
    expect(stderr).toMatch(/did not start from 127.0.0.1:1\/absent:1: .*--helper-image/);
    expect(await inSwarm()).toEqual(STACK);
    expect((await (await importUnderWay('ssh://root@old')).interrupt()).code).toBe(1);
    expect(await inSwarm()).toEqual(STACK);
  });

  test('an import that was killed is finished by the next, over ssh, and a third changes nothing', async () => {
    const before = await swarmVersions();
    await (await importUnderWay(old.url)).stop('SIGKILL');
    expect(await inSwarm()).toHaveLength(STACK.length + 1);
    expect(await starling.run(...command('--from=ssh://root@old'))).toMatch(/^Imported:/);
    expect(await inSwarm()).toEqual(STACK);
    expect(await starling.run(...command())).toMatch(/Nothing was changed\.$/);
    expect(await swarmVersions()).toBe(before);
    expect(await starling.run('pin', 'ls')).toMatch(/shop_db +1 +old/);
    expect((await starling.attempt('why', 'shop_db')).stdout).toContain('holds its data, old, to join');
  });

  test('the host brings its data, and deploying the original file restarts nothing', async () => {
    const node = new LiveNode(old, cluster.server, {});
    await node.startAgent(await cluster.docker.run('swarm', 'join-token', '--quiet', 'manager'));
    await eventually('the task waits while Swarm runs it', async () => {
      expect((await starling.attempt('why', 'shop_db')).stdout).toContain('old, to leave its swarm');
    });
    await node.agent.stop();
    await old.docker.run('swarm', 'leave', '--force');
    await node.startAgent();
    await cluster.untilReplicas('shop_db', '1/1');
    await cluster.untilReplicas('shop_probe', '1/1');
    const [db = ''] = await node.containers('shop_db');
    const seen = await old.docker.lines(
      'exec',
      db,
      'sh',
      '-c',
      'sha256sum < /run/secrets/key; cat /conf; wc -l < /data/starts',
    );
    expect(seen).toEqual([`${createHash('sha256').update(SECRET).digest('hex')}  -`, 'colour = blue', '2']);
    // Swarm's overlay had this subnet on the same host a moment ago.
    expect(await old.docker.run('exec', db, 'ping', '-c1', 'tasks.db')).toMatch(/bytes from 172\.30\./);

    const tasks = () => cluster.docker.lines('stack', 'ps', '--quiet', 'shop');
    const before = await tasks();
    await cluster.docker.run(...deploy, at('stack.yml'), 'shop');
    await starling.run('deploy', '--resolve-image=never', '-f', at('stack.yml'), 'shop');
    expect((await tasks()).sort()).toEqual(before.sort());
    expect(await cluster.docker.run('service', 'ps', 'shop_seed', '--format={{.Node}}')).toBe('');
    expect(await starling.run('pin', 'ls')).toMatch(/shop_db +1 +old/);
  });

  test('a pin can be removed and added again', async () => {
    await starling.run('pin', 'rm', 'shop_db');
    expect(await starling.run('pin', 'ls')).not.toContain('shop_db');
    await starling.run('pin', 'add', 'shop_db', 'old');
    expect(await starling.run('pin', 'ls')).toMatch(/shop_db +1 +old/);
    expect((await starling.attempt('pin', 'lift', 'shop_db')).stderr).toContain('service shop_db is not held');
  });
}
