import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { DockerCli, describeInLab, eventually, IMAGE, LOGIN, Registry } from '../support/lab/index.ts';
import { LossyProxy } from '../support/lab/lossy-proxy.ts';
import { LiveCluster, type LiveNode } from '../support/live-cluster.ts';

/** All that the engine asks of a plugin is that it listen on its socket. */
const LISTEN = 'socket(S, 1, 1, 0); bind(S, pack("S a108", 1, "/run/docker/plugins/p.sock")); listen(S, 9); sleep';
const PACK_PERL = `
  for file in /usr/bin/perl $(ldd /usr/bin/perl | grep -o '/[^ ]*'); do install -D "$file" "rootfs$file"; done`;

describeInLab('images and plugins from a registry with a password', suite, ['docker-registry', 'perl']);

function suite() {
  let cluster: LiveCluster;
  let node: LiveNode;
  let registry: Registry;
  let proxy: LossyProxy;
  let local: DockerCli;

  const file = (name: string) => join(node.host.dir, name);
  const has = async (image: string) => (await local.attempt('image', 'inspect', image)).code === 0;
  const startAgent = () =>
    node.startAgent(
      undefined,
      `--config=${file('node.json')}`,
      `--docker-host=unix://${file('p.sock')}`,
      '--experimental',
    );

  function create(name: string, image: string, options: Record<string, string> = {}) {
    const labels = Object.entries(options).map(([key, value]) => `--container-label=starling.docker.${key}=${value}`);
    const flags = ['--detach', '--no-resolve-image', '--init', '--restart-condition=none', ...labels];
    return cluster.docker.run('service', 'create', `--name=${name}`, ...flags, image, 'sleep', '1d');
  }

  function api(path: string, body?: object) {
    const options = { socketPath: join(cluster.lab.hub.dir, 'server/docker.sock'), path, method: body && 'POST' };
    return new Promise<string>((resolve, reject) => {
      request(options, (reply) => resolve(text(reply)))
        .on('error', reject)
        .end(JSON.stringify(body));
    }).then(JSON.parse);
  }

  const someTask = (service: string, status: object) =>
    eventually(`a task of ${service} has ${JSON.stringify(status)}`, async () => {
      const filters = JSON.stringify({ service: [service], runtime: ['container', 'plugin'] });
      const tasks: { Status: object }[] = await api(`/tasks?filters=${encodeURIComponent(filters)}`);
      expect(tasks.map(({ Status }) => Status)).toContainEqual(expect.objectContaining(status));
    });
  const runs = (service: string) => someTask(service, { State: 'running' });
  const isRejected = (service: string, error: RegExp) =>
    someTask(service, { State: 'rejected', Err: expect.stringMatching(error) });

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 1 });
    node = cluster.node('n1');
    local = node.engine.docker;
    [registry] = await Promise.all([Registry.start(cluster.lab, { password: true }), node.agent.stop()]);
    proxy = new LossyProxy(node.engine.socket);
    await proxy.listen(file('p.sock'));

    await Promise.all([mkdir(file('bin')), mkdir(file('archives'))]);
    const helper = `#!/bin/sh\ncat ${file('helper-reply')} && exit\necho credentials not found in native keychain; exit 1`;
    await writeFile(file('bin/docker-credential-lab'), helper, { mode: 0o755 });
    vi.stubEnv('PATH', `${file('bin')}:${process.env.PATH}`);
    const expired = { auths: { [registry.address]: { auth: btoa(`${LOGIN.username}:expired`) } } };
    await writeFile(file('docker.json'), JSON.stringify(expired));
    const auth = { config: file('docker.json'), helper: 'lab' };
    await writeFile(file('node.json'), JSON.stringify({ auth, gc: { image_delay: '1s' }, load_dir: file('archives') }));
    await startAgent();
  });
  afterAll(async () => {
    proxy?.close();
    await cluster?.close();
  });
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  test('a secret gives the login, and force_pull does not settle for the copy on the node', async () => {
    const { image } = await registry.push(node.engine, 'secret:1', 'secret');
    await cluster.docker.runWith({ input: JSON.stringify(LOGIN) }, 'secret', 'create', 'login', '-');
    await Promise.all([create('denied', image), isRejected('denied', /^No such image: .*unauthorized/i)]);
    await create('admitted', image, { auth: 'login' });
    await runs('admitted');
    const [id] = await node.containers('admitted');
    expect(await local.run('inspect', '--format={{json .Mounts}}', id)).toBe('[]');
    const search = ['grep', '-rlF', '-Dskip', LOGIN.password, file('agent'), file('engine'), cluster.lab.hub.dir];
    expect(await node.host.attempt(search)).toMatchObject({ stdout: '' });

    await Promise.all([create('content', image), create('strict', image, { force_pull: 'true' })]);
    await Promise.all([runs('content'), isRejected('strict', /force_pull is set: .*unauthorized/i)]);
  });

  test("lost replies leave one container, and only the agent's own image goes, even after a restart", async () => {
    const { image } = await registry.push(node.engine, 'helper:1', 'helper');
    const theirs = await registry.push(node.engine, 'theirs:1', 'theirs');
    const pusher = new DockerCli(node.host, { ...local.env, DOCKER_CONFIG: file('pusher') });
    await pusher.run('pull', theirs.image);
    await writeFile(file('helper-reply'), JSON.stringify({ Username: LOGIN.username, Secret: LOGIN.password }));
    await writeFile(file('docker.json'), '{}');

    proxy.loseReplies(/^POST \S+images\/create/, /^POST \S+containers\/create/, /^POST \S+\/start/);
    await create('mine', image);
    await runs('mine');
    expect(proxy.lost).toHaveLength(3);
    expect(await local.lines('ps', '--all', '--quiet', '--filter=name=mine')).toHaveLength(1);
    await create('theirs', theirs.image, { force_pull: 'true' });
    await runs('theirs');

    await node.agent.stop('SIGKILL');
    await cluster.docker.run('service', 'rm', 'mine', 'theirs');
    await startAgent();
    await eventually('the unused image has gone', async () => expect(await has(image)).toBe(false));
    expect(await Promise.all([theirs.image, `${registry.address}/secret:1`].map(has))).toEqual([true, true]);
    expect(await readFile(file('agent/images.json'), 'utf8')).toContain('secret:1');
  });

  test('an image that was pulled by digest, or has lost its tag, goes too, unless an operator has tagged it', async () => {
    const pinned = await registry.push(node.engine, 'pinned:1', 'pinned');
    const kept = await registry.push(node.engine, 'kept:1', 'kept');
    const { image: moving } = await registry.push(node.engine, 'moving:1', 'old');
    const images = { pinned: `${pinned.image}@${pinned.digest}`, kept: `${kept.image}@${kept.digest}`, moving };
    const idOf = (image: string) => local.run('image', 'inspect', '--format={{.Id}}', image);
    const ids = await Promise.all(
      Object.entries(images).map(async ([name, image]) => {
        await create(name, image, { auth: 'login' });
        await runs(name);
        return idOf(image);
      }),
    );
    await local.run('tag', images.kept, 'mine:1');
    await registry.push(node.engine, 'moving:1', 'new');
    await create('moved', moving, { auth: 'login' });
    await runs('moved');
    ids.push(await idOf(moving));

    await cluster.docker.run('service', 'rm', ...Object.keys(images), 'moved');
    await eventually('only the tagged one is left', async () =>
      expect(await Promise.all(ids.map(has))).toEqual([false, true, false, false]),
    );
  });

  test('an image is loaded from an archive, and goes after its last task', async () => {
    const image = `${registry.address}/packed:1`;
    await local.run('commit', await local.run('create', IMAGE), image);
    await local.run('save', `--output=${file('archives/packed.tar')}`, image);
    await Promise.all([local.run('rmi', image), writeFile(file('archives/junk.tar'), 'junk')]);
    await Promise.all([create('packed', image, { load: 'packed.tar' }), create('junk', image, { load: 'junk.tar' })]);
    await Promise.all([runs('packed'), isRejected('junk', /^cannot load junk.tar: /)]);
    await cluster.docker.run('service', 'rm', 'packed', 'junk');
    await eventually('the unused image has gone', async () => expect(await has(image)).toBe(false));
  });

  test('a plugin is installed, configured, upgraded, kept enabled and removed', async () => {
    const pusher = new DockerCli(node.host, { ...local.env, DOCKER_CONFIG: file('pusher') });
    const remote = (version: string) => `${registry.address}/plugin:${version}`;
    await mkdir(file('plugin'));
    await node.host.run(['sh', '-ec', PACK_PERL], { cwd: file('plugin') });
    for (const version of ['1', '2']) {
      const config = {
        description: version,
        entrypoint: ['/usr/bin/perl', '-e', `$SIG{TERM} = sub { exit }; ${LISTEN}`],
        interface: { types: ['docker.example/1.0'], socket: 'p.sock' },
        env: [{ name: 'MOOD', value: 'calm', settable: ['value'] }],
        ...(version === '2' && { network: { type: 'host' } }),
      };
      await writeFile(file('plugin/config.json'), JSON.stringify(config));
      await local.run('plugin', 'create', remote(version), file('plugin'));
      await pusher.run('plugin', 'push', remote(version));
      if (version === '1') await local.run('plugin', 'rm', remote(version));
    }
    const specOf = (Name: string, PluginSpec: object) => ({
      Name,
      UpdateConfig: { FailureAction: 'continue' },
      TaskTemplate: { Runtime: 'plugin', PluginSpec, RestartPolicy: { Delay: 3e8 } },
    });
    const update = async (PluginSpec: object) => {
      const { Version } = await api('/services/tool');
      return api(`/services/tool/update?version=${Version.Index}`, specOf('tool', { Name: 'tool', ...PluginSpec }));
    };
    const becomes = (state: string) =>
      eventually(`the plugin is ${state}`, async () => {
        const format = '--format={{.Config.Description}} {{.Enabled}} {{.Settings.Env}}';
        expect(await local.run('plugin', 'inspect', format, 'tool')).toBe(state);
      });

    await api('/services/create', specOf('usurper', { Remote: remote('2') }));
    await isRejected('usurper', /^plugin already exists/);
    await cluster.docker.run('service', 'rm', 'usurper');

    await api('/services/create', specOf('tool', { Name: 'tool', Remote: remote('1'), Env: ['MOOD=glad'] }));
    await Promise.all([becomes('1 true [MOOD=glad]'), runs('tool')]);
    await update({ Remote: remote('2') });
    await isRejected('tool', /^incorrect privileges: .*\[\{"Name":"network","Value":\["host"\]\}\]$/);
    await becomes('1 true [MOOD=glad]');
    await update({ Remote: remote('2'), Privileges: [{ Name: 'network', Value: ['host'] }] });
    await becomes('2 true [MOOD=calm]');
    await runs('tool');
    await local.run('plugin', 'disable', 'tool');
    await someTask('tool', { State: 'failed', Err: 'plugin disabled' });
    await becomes('2 true [MOOD=calm]');

    await cluster.docker.run('service', 'rm', 'tool');
    await eventually("only the operator's plugin is left", async () =>
      expect(await local.lines('plugin', 'ls', '--format={{.Name}}')).toEqual([remote('2')]),
    );
  });
}
