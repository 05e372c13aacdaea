import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  DockerCli,
  describeInLab,
  eventually,
  type Host,
  Lab,
  type Process,
  run,
  StarlingCli,
} from '../support/lab/index.ts';

const READY = /Ctrl-C stops it/;

describeInLab('starling up --example', () => {
  let lab: Lab;
  beforeAll(async () => {
    lab = await Lab.create();
  });
  afterAll(() => lab?.close());

  async function visitExample(host: Host, up: Process) {
    await up.waitFor(READY, 90_000);
    const [, url = ''] = await up.waitFor(/The example answers at (\S+)/, 0);
    return { url, page: await host.run(['busybox', 'wget', '-qO-', url]) };
  }

  async function expectCleanStop(up: Process) {
    const { code, stderr } = await up.interrupt();
    expect(stderr).toContain('Stopped');
    expect(stderr).not.toContain('error');
    expect(code).toBe(0);
  }

  test('with no engine running, runs its own; Ctrl-C stops it all, and the next start carries on', async () => {
    const host = await lab.addHost('bare');
    const starling = await StarlingCli.on(host);
    await host.run(['ip', 'address', 'add', '2001:db8::7/64', 'dev', 'eth0', 'nodad']);
    const first = starling.spawn('up', '--example');
    expect((await visitExample(host, first)).page).toContain('Hello from Starling');

    const [, address] = await first.waitFor(/export DOCKER_HOST=(\S+)/);
    expect((await starling.docker()).env.DOCKER_HOST).toBe(address);
    const docker = new DockerCli(host, { DOCKER_HOST: address });
    const identities = async () => [
      await docker.run('node', 'ls', '--format={{.ID}} {{.Hostname}}'),
      await docker.run('service', 'ls', '--format={{.ID}} {{.Name}}'),
    ];
    const before = await identities();
    expect(before).toEqual([expect.stringMatching(/^\w+ bare$/), expect.stringMatching(/^\w+ example$/)]);

    await expectCleanStop(first);
    expect(await run(['ip', 'netns', 'pids', host.namespace])).toBe('');

    const second = starling.spawn('up', '--example');
    expect((await visitExample(host, second)).page).toContain('Hello from Starling');
    expect(await identities()).toEqual(before);

    // A killed run leaves its engine behind. The next takes it over, and does not bring a removed example back.
    await docker.run('service', 'rm', 'example');
    await second.stop('SIGKILL');
    const third = starling.spawn('up', '--example');
    await third.waitFor(READY);
    expect(await docker.run('service', 'ls', '--quiet')).toBe('');
    await docker.run('network', 'create', '--driver=overlay', '--attachable', 'front');
    await docker.run('service', 'create', '--detach', '--no-resolve-image', '--replicas=0', '-p9090:80', 'none');
    await eventually('the resolver and the IPv6 proxy run', async () => {
      const pids = (await run(['ip', 'netns', 'pids', host.namespace])).split('\n');
      const commands = pids.map((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8')).join();
      expect(commands.match(/proxy-ipv6|resolve-names/g)?.sort()).toEqual(['proxy-ipv6', 'resolve-names']);
    });
    await expectCleanStop(third);
    expect(await run(['ip', 'netns', 'pids', host.namespace])).toBe('');
  });

  test('uses the machine’s engine, and leaves its containers running', async () => {
    const engine = await lab.addEngine('desktop');
    const { host } = engine;
    const starling = await StarlingCli.on(host);
    await host
      .spawn([process.execPath, '-e', `net.createServer().listen(8080, () => console.log('in'))`])
      .waitFor(/in/);

    const first = starling.with({ DOCKER_HOST: engine.url }).spawn('up', '--example');
    const { url, page } = await visitExample(host, first);
    expect(url).toBe('http://127.0.0.1:8081');
    const containers = await engine.docker.lines('ps', '--quiet');
    expect(containers).toHaveLength(1);
    await expectCleanStop(first);

    // In a shell that points at the cluster itself, the engine is the one that docker would use otherwise.
    await engine.docker.run('context', 'create', 'desktop', `--docker=host=${engine.url}`);
    const second = starling
      .with({ DOCKER_HOST: `unix://${host.dir}/.starling/docker.sock`, DOCKER_CONTEXT: 'desktop' })
      .spawn('up', '--example');
    expect((await visitExample(host, second)).page).toBe(page);
    expect(await engine.docker.lines('ps', '--quiet')).toEqual(containers);
    expect(existsSync(join(host.dir, '.starling/engine'))).toBe(false);
    const docker = await starling.docker();
    await docker.run('service', 'update', '--detach', '--no-resolve-image', '--force', 'example');
    await eventually('that engine runs the next task', async () =>
      expect(await engine.docker.lines('ps', '--quiet')).toEqual([expect.not.toBeOneOf(containers)]),
    );
    await expectCleanStop(second);
  });

  test('an engine named with --docker-host is never swapped for another, and the cluster is no engine', async () => {
    const starling = await StarlingCli.on(lab.hub);
    for (const socket of [`${lab.dir}/none.sock`, `${lab.hub.dir}/.starling/docker.sock`]) {
      const { code, stderr } = await starling.attempt('up', `--docker-host=unix://${socket}`);
      expect(stderr).toContain(`No Docker engine answers at unix://${socket}`);
      expect(code).toBe(1);
    }
  });
});
