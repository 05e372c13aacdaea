import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { untilNow } from '../support/lab/docker-cli.ts';
import { describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { BACKENDS, type Backend, LiveCluster } from '../support/live-cluster.ts';

for (const backend of BACKENDS) describeInLab(`a deployer's token on ${backend}`, () => suite(backend));

function suite(backend: Backend) {
  let cluster: LiveCluster;
  beforeAll(async () => {
    cluster = await LiveCluster.start(backend, { size: 1 });
  });
  afterAll(() => cluster?.close());

  test('runs its own stack with the stock CLI, and sees nothing of another', async () => {
    await cluster.docker.run('network', 'create', '--driver=overlay', 'proxy');
    await cluster.createSleeper('bank_web', '--label=com.docker.stack.namespace=bank');
    const grant = ['--role=deployer', '--stack=shop', '--network=proxy', '--expires=90d'];
    const starling = cluster.starling.with({
      STARLING_TOKEN: await cluster.starling.run('token', 'create', 'ci', ...grant),
    });
    const docker = await starling.docker();
    expect(await starling.run('whoami')).toMatch(/Role: +deployer\nStacks: +shop\nNetworks: +proxy\n.*stack\.deploy/s);
    expect(await cluster.starling.run('token', 'ls')).toMatch(/ci +deployer +\S+Z +shop +proxy +\S+Z +\S+Z/);

    const file = join(cluster.lab.hub.dir, 'shop.yml');
    const write = (word: string) => {
      const web = { image: IMAGE, command: ['sh', '-c', `echo ${word}; exec sleep 600`], stop_grace_period: '0s' };
      const job = {
        image: IMAGE,
        command: ['echo', 'done'],
        deploy: { mode: 'replicated-job', labels: { 'starling.cron': '@yearly' } },
      };
      const services = {
        web: { ...web, networks: ['default', 'proxy'], deploy: { update_config: { monitor: '1s' } } },
        job,
      };
      return writeFile(file, JSON.stringify({ services, networks: { proxy: { external: true } } }));
    };
    await write('one');
    await docker.run('stack', 'deploy', '--resolve-image=never', '--detach', '-c', file, 'shop');
    await cluster.untilReplicas('shop_web', '1/1');
    expect(await docker.run('service', 'logs', 'shop_web')).toContain('one');
    // On AWS, `docker exec` needs `starling connect`.
    const inside =
      backend === 'aws'
        ? starling.run('exec', 'shop_web', 'echo', 'inside')
        : docker.run('exec', 'shop_web.1', 'echo', 'inside');
    expect(await inside).toBe('inside');
    expect(await starling.run('run', 'shop_job')).toBe('done');
    for (const word of ['two', 'three']) {
      await write(word);
      await starling.run('deploy', '--resolve-image=never', '-f', file, 'shop');
    }
    await starling.run('rollback', 'shop');
    await docker.run('service', 'scale', '--detach', 'shop_web=2');
    await docker.run('service', 'rollback', '--detach', 'shop_web');

    const views = await Promise.all([
      ...[
        'stack ls',
        'stack ps shop',
        'stack services shop',
        'service ls',
        'network ls',
        'ps',
        `events ${untilNow()}`,
      ].map((command) => docker.run(...command.split(' '))),
      docker.run('node', 'ps', cluster.nodes[0].name),
      ...['status', 'why shop_web'].map(async (command) => (await starling.attempt(...command.split(' '))).stdout),
    ]);
    for (const view of views) expect([/shop/.test(view), /bank/.test(view)], view).toEqual([true, false]);
    expect(await starling.run('history', 'shop')).toMatch(/\bci\b/);
    for (const command of [
      'service rm bank_web',
      'service logs bank_web',
      'exec bank_web.1 true',
      'network rm proxy',
    ]) {
      expect((await docker.attempt(...command.split(' '))).stderr, command).toContain('lacks the right');
    }

    const foreign = await cluster.docker.run('ps', '--quiet', '--filter=name=bank_web');
    expect((await docker.attempt('top', foreign)).stderr).toContain(`No such container: ${foreign}`);

    await docker.run('stack', 'rm', 'shop');
    await eventually('only the other stack is left', async () =>
      expect(await cluster.docker.lines('service', 'ls', '--format={{.Name}}')).toEqual(['bank_web']),
    );

    const trail = JSON.parse(await cluster.starling.run('audit', '--token=ci', '--json'));
    expect(trail.filter((entry) => !entry.Object || !entry.Address)).toEqual([]);
    expect(trail.map(({ Action, Object: name, Outcome }) => `${Action} ${name} ${Outcome}`)).toEqual(
      expect.arrayContaining(['service.create shop_web ok', 'stack.deploy shop ok', 'service.remove bank_web refused']),
    );
  });

  test('loses its exec session when it expires', async () => {
    await cluster.untilReplicas('bank_web', '1/1');
    const grant = ['--role=deployer', '--stack=bank', '--expires=20s'];
    const STARLING_TOKEN = await cluster.starling.run('token', 'create', 'brief', ...grant);
    const session = cluster.starling
      .with({ STARLING_TOKEN })
      .spawn('exec', 'bank_web', '--', 'sh', '-c', 'echo in; sleep 600');
    expect(await session.finish()).toMatchObject({ stdout: 'in\n', stderr: expect.stringContaining('has expired') });
  });
}
