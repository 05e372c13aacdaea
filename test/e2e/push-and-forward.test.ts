import { randomBytes } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { consistently, describeInLab, type Engine, eventually, IMAGE } from '../support/lab/index.ts';
import { type Backend, LiveCluster } from '../support/live-cluster.ts';

let cluster: LiveCluster;
/** Where images are built. It is no node. */
let laptop: Engine;

function useCluster(backend: Backend, size: number) {
  beforeAll(async () => {
    cluster = await LiveCluster.start(backend, { size, engines: [{}, { version: '28', imageStore: 'containerd' }] });
  });
  afterAll(() => cluster?.close());
}

const create = (name: string, flags: string[], image: string, script: string) =>
  cluster.docker.run(
    ...['service', 'create', '-d', '--no-resolve-image', '--init', '--restart-delay=0s', `--name=${name}`],
    ...[...flags, image, 'sh', '-c', script],
  );

/** Opens many connections, sends on all of them, closes its side, and prints how many came back whole. */
const ECHOES = `
  const [port, count, bytes] = process.argv.slice(1).map(Number);
  const echo = async (socket) => {
    const sent = require('crypto').randomBytes(bytes);
    return sent.equals((await require('stream/consumers').buffer(socket.end(sent))).subarray(1));
  };
  (async () => {
    const sockets = [];
    // In turn, since busybox's nc has a backlog of two.
    while (sockets.length < count) {
      const socket = require('net').connect(port, '127.0.0.1');
      socket.write('?');
      await require('events').once(socket, 'readable');
      sockets.push(socket);
    }
    console.log((await Promise.all(sockets.map(echo))).filter(Boolean).length);
  })();`;

async function forward(service: string, remote: number) {
  const process_ = cluster.starling.spawn('port-forward', service, `0:${remote}`);
  await process_.waitFor(/Forwarding/);
  const port = /127\.0\.0\.1:(\d+)/.exec(process_.stdout)[1];
  const echo = (count: number, bytes: number) =>
    cluster.lab.hub.run([process.execPath, '-e', ECHOES, port, String(count), String(bytes)]);
  return { command: process_, port, echo };
}

function forwardsManyConnections(connections: number, bytes: number) {
  test('port-forward reaches the loopback of a task with no network, many times at once, and follows the service', async () => {
    const flags = ['--container-label=starling.docker.network_mode=none', '--constraint=node.hostname==n1'];
    await create('echo', flags, IMAGE, 'nc -ll -p 7 -e cat');
    await cluster.untilReplicas('echo', '1/1');
    const { command, port, echo } = await forward('echo', 7);
    expect(await cluster.lab.hub.run(['ss', '-Hltn', `sport = :${port}`])).toContain(`127.0.0.1:${port}`);
    expect(await echo(connections, 10_000)).toBe(String(connections));
    expect(await echo(2, bytes)).toBe('2');

    const node = cluster.node('n1');
    await node.engine.docker.run('kill', ...(await node.containers('echo')));
    await eventually('the successor answers', async () => expect(await echo(1, 10)).toBe('1'));
    expect(command.stdout.match(/of echo\.1\.\w+/g)).toHaveLength(2);
    expect((await command.stop('SIGINT')).code).toBe(0);
  });
}

async function build(content: string) {
  const dir = laptop.host.dir;
  await writeFile(join(dir, 'version'), content);
  await writeFile(join(dir, 'filler'), randomBytes(2e6));
  const id = await laptop.docker.run('create', IMAGE, 'true');
  for (const file of ['version', 'filler']) await laptop.docker.run('cp', join(dir, file), `${id}:/`);
  await laptop.docker.run('commit', '--change=ENV A=b', id, 'team/app:1');
}

const pusher = () => cluster.starling.with({ DOCKER_HOST: laptop.url });
const versions = () =>
  Promise.all(
    cluster.nodes.map(async (node) => {
      const [id] = await node.containers('app');
      return id && node.engine.docker.run('exec', id, 'cat', '/version');
    }),
  );
const untilVersions = (expected) => eventually('the tasks run', async () => expect(await versions()).toEqual(expected));

describeInLab(
  'push and port-forward on the embedded backend',
  () => {
    useCluster('embedded', 2);
    forwardsManyConnections(20, 20e6);

    test('port-forward reaches a task on an overlay', async () => {
      await cluster.docker.run('network', 'create', '--driver=overlay', '--internal', 'back');
      await create('inner', ['--network=back'], IMAGE, 'nc -ll -p 7 -e cat');
      await cluster.untilReplicas('inner', '1/1');
      const { command, echo } = await forward('inner', 7);
      expect(await echo(1, 1000)).toBe('1');
      await command.stop('SIGINT');
    });

    test("port-forward says when nothing listens, and refuses the host's network and a node with exec off", async () => {
      const { command, echo } = await forward('echo', 8);
      await expect(echo(1, 10)).rejects.toThrow(/ECONNRESET|EPIPE/);
      await command.waitFor(/nothing listens on port 8 in echo\.1/);
      await command.stop('SIGINT');

      const n2 = cluster.node('n2');
      const config = join(n2.host.dir, 'node.yaml');
      await writeFile(config, 'allow_exec: false\ngc: {image_delay: 1s}\n');
      await n2.agent.stop();
      await n2.startAgent(undefined, `--config=${config}`);
      await cluster.createSleeper('closed', '--constraint=node.hostname==n2');
      await cluster.createSleeper('host', '--constraint=node.hostname==n1', '--network=host');
      for (const [service, words] of [
        ['closed', 'allow_exec'],
        ['host', 'no network of its own'],
      ]) {
        await cluster.untilReplicas(service, '1/1');
        const outcome = await cluster.starling.attempt('port-forward', service, '0:80');
        expect(outcome).toMatchObject({ code: 1, stderr: expect.stringContaining(words) });
      }
    });

    test('a pushed image runs with no registry on both image stores, and a node that missed new content waits for it', async () => {
      const [n1, n2] = cluster.nodes;
      laptop = await cluster.lab.addEngine('laptop');
      await build('one');
      const push = async (...flags) => (await pusher().run('push', 'team/app:1', ...flags)).split('\n').sort();
      expect(await push()).toEqual(expect.arrayContaining(['n1: pushed', 'n2: pushed']));
      const images = () => n2.engine.docker.lines('images', '--quiet', 'team/app');
      await consistently(2000, async () => expect(await images()).toHaveLength(1));
      expect(await push()).toEqual([expect.stringMatching(/^n1: skipped/), expect.stringMatching(/^n2: skipped/)]);
      // The other store knows it by another ID.
      const fromN2 = await cluster.starling.with({ DOCKER_HOST: n2.engine.url }).run('push', 'team/app:1');
      expect(fromN2).toMatch(/n1: skipped/);

      await build('two');
      await n1.engine.docker.run('rmi', 'team/app:1');
      await cluster.docker.run('swarm', 'update', '--dispatcher-heartbeat=1s');
      await n2.agent.stop();
      const { code, stdout, stderr } = await pusher().attempt('push', 'team/app:1');
      expect({ code, stdout }).toEqual({ code: 1, stdout: expect.stringContaining('n1: pushed') });
      expect(stderr).toMatch(/failed on 1 of 2 nodes:\s+n2: /);
      await n2.startAgent(undefined, `--config=${join(n2.host.dir, 'node.yaml')}`);
      await create('app', ['--mode=global'], 'team/app:1', 'sleep 1d');
      await eventually('n2 is refused', async () =>
        expect(await cluster.docker.run('service', 'ps', '--no-trunc', 'app')).toContain(
          'pushed image missing or out of date',
        ),
      );
      await untilVersions(['two', undefined]);
      expect(await push()).toContain('n2: pushed');
      await untilVersions(['two', 'two']);

      await cluster.docker.run('service', 'rm', 'app');
      expect(await push('--forget')).toEqual(['n1: forgotten', 'n2: forgotten']);
      await eventually('n2 cleans it up', async () => expect(await images()).toEqual([]));
    });
  },
  [],
  ['28'],
);

describeInLab('push and port-forward on the aws backend', () => {
  useCluster('aws', 1);
  forwardsManyConnections(5, 500_000);

  test('a pushed image runs', async () => {
    laptop = await cluster.lab.addEngine('laptop');
    await build('one');
    expect(await pusher().run('push', 'team/app:1')).toContain('n1: pushed');
    await create('app', [], 'team/app:1', 'sleep 1d');
    await untilVersions(['one']);
  });
}, ['java']);
