import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { type DockerCli, describeInLab, eventually, IMAGE, LOGIN, Registry, untilNow } from '../support/lab/index.ts';
import { BACKENDS, type Backend, LiveCluster } from '../support/live-cluster.ts';

for (const backend of BACKENDS) {
  describeInLab(`updates, jobs and logs on the ${backend} backend`, () => suite(backend), [
    'docker-registry',
    ...(backend === 'aws' ? ['java'] : []),
  ]);
}

function suite(backend: Backend) {
  let cluster: LiveCluster;
  let docker: DockerCli;

  beforeAll(async () => {
    cluster = await LiveCluster.start(backend, { size: 2 });
    docker = cluster.docker;
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  const inspect = (service: string, format: string) => docker.run('service', 'inspect', `--format=${format}`, service);
  const update = (...flags: string[]) => docker.attempt('service', 'update', '--no-resolve-image', ...flags);

  test.concurrent('an update that cannot be pulled pauses with every old container running, and rolls back', async () => {
    await cluster.createSleeper('web', '--replicas=2', '--update-monitor=1s', '--rollback-monitor=1s');
    await cluster.untilReplicas('web', '2/2');
    const before = await cluster.untilSpread('web', [1, 1]);

    const failed = await update(`--image=sha256:${'0'.repeat(64)}`, 'web');
    expect(failed).toMatchObject({ code: 1, stderr: expect.stringMatching(/update paused due to failure/) });
    expect(await docker.run('service', 'rollback', 'web')).toMatch(/rollback completed|converged/);
    expect(await inspect('web', '{{.Spec.TaskTemplate.ContainerSpec.Image}}')).toBe(IMAGE);
    expect(await cluster.containers('web')).toEqual(before);
  });

  test.concurrent('a start-first update of a global service hands over a host port on each node', async () => {
    const flags = ['--mode=global', '--publish=mode=host,published=8080,target=80', '--update-order=start-first'];
    await cluster.createSleeper('edge', '--update-monitor=1s', ...flags);
    await cluster.untilReplicas('edge', '2/2');

    expect(await update('--env-add=RELEASE=2', 'edge')).toMatchObject({ code: 0 });
    // For a global service the CLI counts only the nodes that already have a new task, so it can return early.
    await eventually('the update has ended', async () =>
      expect(await inspect('edge', '{{.UpdateStatus.State}}')).toBe('completed'),
    );
    const containers = await cluster.untilSpread('edge', [1, 1]);
    for (const [at, { engine }] of cluster.nodes.entries()) {
      expect(await engine.docker.run('exec', containers[at][0], 'sh', '-c', 'echo $RELEASE')).toBe('2');
    }
    expect((await docker.lines('service', 'ps', '--format={{.Error}}', 'edge')).join('')).toBe('');
  });

  test.concurrent('the CLI pins a digest, a moved tag redeploys, and docker events tells of both', async () => {
    const { engine } = cluster.node('n1');
    const registry = await Registry.start(cluster.lab);
    const since = `--since=${Date.now() / 1000}`;
    const format = '--format={{.Type}} {{.Action}} {{json .Actor.Attributes}}';
    const follower = docker.spawn(
      'events',
      since,
      format,
      '--filter=service=pinned',
      '--filter=type=service',
      '--filter=type=task',
    );

    const first = await registry.push(engine, 'team/web:1');
    const flags = ['--name=pinned', '--detach', '--init', '--constraint=node.hostname==n2'];
    await docker.run('service', 'create', ...flags, first.image, 'sleep', '1d');
    expect(await inspect('pinned', '{{json .Spec.TaskTemplate.Placement.Platforms}}')).toContain('"OS":"linux"');
    await follower.waitFor(/^task update .*"node.name":"n2".*"state.new":"running"/m);

    const second = await registry.push(engine, 'team/web:1', '2');
    await docker.run('service', 'update', '--detach', `--image=${second.image}`, 'pinned');
    const moved = `"image.new":"${second.image}@${second.digest}","image.old":"${first.image}@${first.digest}"`;
    await eventually('the new image runs', async () => {
      const [, [container = 'none']] = await cluster.containers('pinned');
      expect(await cluster.node('n2').engine.docker.run('exec', container, 'sh', '-c', 'echo $VARIANT')).toBe('2');
      expect(follower.stdout).toContain(moved);
    });
    await follower.stop();
    const history = await docker.lines('events', since, untilNow(), format, '--filter=service=pinned');
    expect(history.slice(0, 2)).toEqual([
      'service create {"name":"pinned"}',
      `service update {${moved},"name":"pinned"}`,
    ]);
  });

  test.concurrent('a private image is pinned only with its login', async () => {
    const registry = await Registry.start(cluster.lab, { password: true });
    const { image, digest } = await registry.push(cluster.node('n2').engine, 'private:1');
    const create = ['service', 'create', '--detach', '--replicas=0', '--with-registry-auth'];
    expect((await docker.attempt(...create, '--name=anonymous', image)).stderr).toContain('could not be accessed');

    const auths = { [registry.address]: { auth: btoa(`${LOGIN.username}:${LOGIN.password}`) } };
    const file = join(docker.env.DOCKER_CONFIG ?? '', 'config.json');
    const config = join(cluster.lab.dir, 'logged-in');
    await mkdir(config);
    await writeFile(
      join(config, 'config.json'),
      JSON.stringify({ ...JSON.parse(await readFile(file, 'utf8')), auths }),
    );
    await docker.run(`--config=${config}`, ...create, '--name=private', image);
    expect(await inspect('private', '{{.Spec.TaskTemplate.ContainerSpec.Image}}')).toBe(`${image}@${digest}`);
  });

  /** Its tasks run the script and then sleep. */
  async function createScript(name: string, script: string, ...flags: string[]) {
    const brisk = ['--detach', '--no-resolve-image', '--init'];
    await docker.run(
      'service',
      'create',
      `--name=${name}`,
      ...brisk,
      ...flags,
      IMAGE,
      'sh',
      '-c',
      `${script}; sleep 1d`,
    );
  }
  const logs = (...flags: string[]) => docker.attempt('service', 'logs', ...flags);

  test.concurrent('logs are followed onto a new node, and read by service and by task', async () => {
    await createScript('chat', 'echo oops >&2; echo one; echo two', '--replicas-max-per-node=1');
    const follower = docker.spawn('service', 'logs', '--follow', 'chat');
    await follower.waitFor(/chat\.1\.\w+@n\d +\| two/);
    await docker.run('service', 'scale', '--detach', 'chat=2');
    await follower.waitFor(/chat\.2\.\w+@n\d +\| two/);
    expect((await follower.interrupt()).stdout.match(/\| .*/g)).toEqual(['| one', '| two', '| one', '| two']);

    expect(await logs('--raw', 'chat')).toMatchObject({ code: 0, stderr: 'oops\noops\n' });
    const [task] = await docker.lines('service', 'ps', '--quiet', 'chat');
    const { stdout } = await logs('--timestamps', task);
    const [, time] = /^\S+Z chat\S+ +\| one\n(\S+Z) chat\S+ +\| two\n$/.exec(stdout) ?? [];
    expect(await logs('--raw', `--since=${time}`, task)).toMatchObject({ code: 0, stdout: 'two\n' });
  });

  test.concurrent("a finished task's long output arrives whole, with or without a terminal", async () => {
    const script = 'seq 20000; head -c 40000 /dev/zero | tr "\\0" x; echo; printf "\\377end"; exit';
    const flags = ['--restart-condition=none'];
    await Promise.all([createScript('plain', script, ...flags), createScript('term', script, '--tty', ...flags)]);
    await eventually('both have finished', async () => {
      const states = await docker.lines('service', 'ps', '--format={{.CurrentState}}', 'plain', 'term');
      expect(states.map((state) => state.split(' ')[0])).toEqual(['Complete', 'Complete']);
    });
    for (const [service, newline] of Object.entries({ plain: '\n', term: '\r\n' })) {
      const lines = [...Array.from({ length: 20_000 }, (_, at) => at + 1), 'x'.repeat(40_000), '\ufffdend'];
      const { code, stdout } = await logs('--raw', service);
      expect({ code, end: stdout.slice(-8) }).toEqual({ code: 0, end: lines.join(newline).slice(-8) });
      expect(stdout === lines.join(newline), service).toBe(true);
    }
    expect(await docker.run('service', 'logs', '--tail=1', 'plain')).toMatch(/^plain\S+ +\| \ufffdend$/);
  });

  test.concurrent('a log driver that cannot be read is named', async () => {
    await cluster.createSleeper('mute', '--log-driver=none');
    await cluster.untilReplicas('mute', '1/1');
    expect(await logs('mute')).toMatchObject({ code: 1, stderr: expect.stringMatching(/does not support reading/) });
  });

  test.concurrent('jobs run to completion under the progress bar, and leave nothing when removed', async () => {
    const job = (name: string, ...flags: string[]) =>
      docker.run('service', 'create', `--name=${name}`, '--no-resolve-image', ...flags, IMAGE, 'true');
    expect(await job('batch', '--mode=replicated-job', '--replicas=3', '--max-concurrent=2')).toMatch(/job complete/);
    await job('everywhere', '--mode=global-job');
    await cluster.untilReplicas('batch', '0/2 (3/3 completed)');
    await cluster.untilReplicas('everywhere', '0/0 (2/2 completed)');

    await docker.run('service', 'rm', 'batch', 'everywhere');
    await eventually('their containers have gone', async () => {
      for (const { engine } of cluster.nodes) {
        expect(
          await engine.docker.lines('ps', '--all', '--quiet', '--filter=name=batch', '--filter=name=everywhere'),
        ).toEqual([]);
      }
    });
  });
}
