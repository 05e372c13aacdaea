import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { describeInLab, IMAGE, Registry } from '../support/lab/index.ts';
import { type Backend, LiveCluster } from '../support/live-cluster.ts';

const QUICK = { monitor: '1s', failure_action: 'rollback' };

let cluster: LiveCluster;

function useCluster(backend: Backend) {
  beforeAll(async () => {
    cluster = await LiveCluster.start(backend, { size: 1 });
  });
  afterAll(() => cluster?.close());
}

const service = (script: string, fields = {}) => ({
  image: IMAGE,
  init: true,
  command: ['sh', '-c', script],
  deploy: { update_config: QUICK, rollback_config: { monitor: '1s' } },
  ...fields,
});

/** Writes a Compose file and its secret, and gives the file's path. */
async function compose(name: string, services: object, key = 'first'): Promise<string> {
  const file = join(cluster.lab.hub.dir, `${name}.yml`);
  await writeFile(`${file}.key`, key);
  await writeFile(file, JSON.stringify({ services, secrets: { key: { file: `${file}.key` } } }));
  return file;
}

const shop = (migration: string, version: string) =>
  compose('shop', {
    migrate: service(migration, { restart: 'no', deploy: undefined }),
    web: service(`sleep 1d # ${version}`, { depends_on: { migrate: { condition: 'service_completed_successfully' } } }),
  });
const deploy = (stack: string, file: string) => ['deploy', '--resolve-image=never', '-f', file, stack];
const outcomes = async (stack: string) =>
  JSON.parse(await cluster.starling.run('history', '--json', stack)).map(({ Outcome }) => Outcome);
const tasksOf = (stack: string) => cluster.docker.lines('stack', 'ps', '--quiet', stack).then((ids) => ids.sort());

describeInLab('starling deploy', () => {
  useCluster('embedded');

  test.concurrent('a deploy that is killed in its migration is finished by the next, and a failed migration spares web', async () => {
    const { starling } = cluster;
    const file = await shop('sleep 2', '1');
    const killed = starling.spawn(...deploy('shop', file));
    await killed.waitFor(/shop_migrate: 0\/1 completed/);
    await killed.stop('SIGKILL');
    expect(await cluster.containers('shop_web')).toEqual([[]]);
    expect(await starling.run(...deploy('shop', file))).toMatch(
      /^Waiting for another.*Release 2 of shop has converged/s,
    );
    expect(await tasksOf('shop')).toHaveLength(2);

    const web = await cluster.containers('shop_web');
    const { code, stderr } = await starling.attempt(...deploy('shop', await shop('echo no such table; exit 3', '2')));
    expect([code, stderr]).toEqual([1, expect.stringMatching(/code 3.*\| no such table/s)]);
    expect(await cluster.containers('shop_web')).toEqual(web);
    expect(await outcomes('shop')).toEqual(['interrupted', 'succeeded', 'failed']);
  });

  test.concurrent('it takes turns with `docker stack deploy`, through a rotation and a rollback', async () => {
    const { starling, docker, lab, nodes } = cluster;
    const registry = await Registry.start(lab, { password: true });
    const { image, digest } = await registry.push(nodes[0].engine, 'web');
    await registry.login(docker);
    const services = { web: service('sleep 1d', { image, secrets: ['key'] }) };
    const file = await compose('turns', services);
    const ours = async (...command) => {
      const run = starling
        .with({ DOCKER_CONFIG: docker.env.DOCKER_CONFIG })
        .run(...command, '--with-registry-auth', '--json', 'turns');
      return JSON.parse(await run).Release;
    };
    const key = async () => docker.run('exec', ...(await nodes[0].containers('turns_web')), 'cat', '/run/secrets/key');
    const takeTurns = async () => {
      const before = await tasksOf('turns');
      await docker.run('stack', 'deploy', '--detach', '--with-registry-auth', '-c', file, 'turns');
      expect(await ours('deploy', '-f', file)).toBeUndefined();
      expect(await tasksOf('turns')).toEqual(before);
    };

    expect(await ours('deploy', '-f', file)).toBe(1);
    expect(await starling.run('history', '--json', 'turns')).toContain(`${image}:latest@${digest}`);
    await takeTurns();
    await compose('turns', services, 'second');
    expect([await ours('deploy', '-f', file), await key()]).toEqual([2, 'second']);
    await takeTurns();
    expect([await ours('rollback'), await key()]).toEqual([3, 'first']);
  });

  test.concurrent('an update that is rolled back fails, with the log of the task', async () => {
    const { starling } = cluster;
    await starling.run(...deploy('bad', await compose('bad', { web: service('sleep 1d') })));
    const file = await compose('bad', { web: service('echo cannot bind; exit 1') });
    const { code, stderr } = await starling.attempt(...deploy('bad', file));
    expect([code, stderr]).toEqual([1, expect.stringMatching(/\| cannot bind.*bad_web: was rolled back/s)]);
  });
}, ['docker-compose', 'docker-registry']);

describeInLab('starling deploy on the aws backend', () => {
  useCluster('aws');

  test('of two at once, one makes the release and the other finds nothing to change', async () => {
    const command = [...deploy('shop', await shop('true', '1')), '--json'];
    const results = await Promise.all([1, 2].map(async () => JSON.parse(await cluster.starling.run(...command))));
    expect(results.map(({ Release }) => Release).sort()).toEqual([1, undefined]);
    expect([await outcomes('shop'), (await tasksOf('shop')).length]).toEqual([['succeeded'], 2]);
  });
}, ['docker-compose', 'java']);
