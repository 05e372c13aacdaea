import { describe, expect, test, vi } from 'vitest';
import { reportText } from '../../../cli/deploy/report.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';
import { deploying, JOB, shop } from '../../support/sim/deployer.ts';
import { secretNames } from '../../support/sim/deploying.ts';

async function setUp() {
  const cluster = await simulate({ nodes: 0 });
  for (const _ of [1, 2]) await cluster.addNode({}, 'Worker', new FakeDataPlane());
  cluster.defineImage('db:1', { healthMs: 3000 });
  for (const tag of [1, 2]) cluster.defineImage(`migrate:${tag}`, { exitCode: 0, runMs: 4000 });
  cluster.defineImage('migrate:bad', { exitCode: 3, runMs: 1000 });
  cluster.defineImage('app:bad', { exitCode: 1, runMs: 1000 });
  const images = (service = 'web') => cluster.running(`shop_${service}`).map(({ image }) => image);
  const names = async () => (await cluster.docker.get('/services')).map(({ Spec }) => Spec.Name).sort();
  return { cluster, images, names, ...(await deploying(cluster)) };
}

const app = (web: string | number, migrate = web) =>
  shop({
    web: { image: `app:${web}`, replicas: 2, after: { migrate: 'done' } },
    migrate: { ...JOB, image: `migrate:${migrate}`, after: { db: 'healthy' } },
    db: { image: 'db:1' },
  });
const web = (image: string, fields = {}) => shop({ web: { image, ...fields } });
const states = ({ Services }) => Services.map(({ Name, State }) => `${Name} ${State}`);
const published = (PublishedPort: number) => ({ EndpointSpec: { Ports: [{ TargetPort: 80, PublishedPort }] } });

describe('depends_on', () => {
  test('a migration runs once the database is healthy, and web once it has completed', async () => {
    const { cluster, deployer, names, images } = await setUp();
    const run = deployer().deploy(app(1));
    await cluster.advance(2);
    expect(await names()).toEqual(['shop_db']);
    await cluster.advance(9);
    expect([await names(), images('migrate')]).toEqual([['shop_db', 'shop_migrate'], ['migrate:1']]);
    expect(await cluster.until(run)).toMatchObject({ Outcome: 'succeeded', Release: 1 });
    expect(images()).toEqual(['app:1', 'app:1']);
  });

  test('service_started does not wait for a health check', async () => {
    const { cluster, deployer, images } = await setUp();
    cluster.defineImage('slow:1', { healthMs: 20_000 });
    const run = deployer().deploy(shop({ db: { image: 'slow:1' }, web: { after: { db: 'started' } } }));
    await cluster.advance(4);
    expect(images()).toEqual(['app:1']);
    expect((await cluster.until(run)).Outcome).toBe('succeeded');
  });

  test('a failed migration leaves web as it was, and is run again by the next deploy', async () => {
    const { cluster, deploy, images, outcomes } = await setUp();
    await deploy(app(1));
    const report = await deploy(app(2, 'bad'));
    expect(states(report)).toEqual(['shop_db converged', 'shop_migrate failed', 'shop_web skipped']);
    expect(reportText(report)).toMatch(/exited with code 3.*\| the log of.*Release 2 of shop failed/s);
    expect(images()).toEqual(['app:1', 'app:1']);

    cluster.defineImage('migrate:bad', { exitCode: 0 });
    expect((await deploy(app(2, 'bad'))).Plan.Steps.map(({ Action }) => Action)).toEqual(['keep', 'run', 'update']);
    expect([images(), await outcomes()]).toEqual([
      ['app:2', 'app:2'],
      ['succeeded', 'failed', 'succeeded'],
    ]);
  });

  test('--detach waits for the migration, and not for web', async () => {
    const { cluster, deploy, images } = await setUp();
    cluster.defineImage('app:1', { pullMs: 60_000 });
    const report = await deploy(app(1), { detach: true });
    expect(states(report)).toEqual(['shop_db converged', 'shop_migrate converged', 'shop_web converging']);
    expect([report.Outcome, images()]).toEqual(['detached', []]);
    expect((await deploy(app(2, 'bad'), { detach: true })).Outcome).toBe('failed');
  });
});

describe('what is written', () => {
  test('an unchanged file writes nothing, reruns no job and makes no release', async () => {
    const { cluster, deploy, outcomes } = await setUp();
    await deploy(app(1));
    await cluster.docker.update('shop_db', (spec) => Object.assign(spec.TaskTemplate, { ForceUpdate: 1 }));
    await cluster.advance(20);
    const before = [cluster.starts, await cluster.docker.get('/services')];
    expect(await deploy(app(1))).toMatchObject({ Outcome: 'succeeded', Release: undefined });
    expect([cluster.starts, await cluster.docker.get('/services')]).toEqual(before);
    expect(await outcomes()).toEqual(['succeeded']);
  });

  test('scaling a service that was once forced restarts no task', async () => {
    const { cluster, deploy } = await setUp();
    await deploy(web('app:1'));
    await cluster.docker.update('shop_web', (spec) => Object.assign(spec.TaskTemplate, { ForceUpdate: 1 }));
    await cluster.advance(10);
    await deploy(web('app:1', { replicas: 2 }));
    expect(cluster.starts).toBe(3);
  });

  test('a dry run only asks for the plan', async () => {
    const { cluster, deploy, deployer } = await setUp();
    await deploy(shop({ web: { replicas: 2 }, db: {} }, { key: 'first' }));
    const run = deployer();
    const source = shop({ web: { image: 'app:2', replicas: 2 }, cache: {} }, { key: 'second' });
    expect((await cluster.until(run.deploy(source, { dryRun: true, prune: true }))).Outcome).toBe('planned');
    expect(run.posts).toEqual(['POST /starling/stacks/shop/plan']);
    expect(run.said[0]).toMatch(
      /rotate secret shop_key\n~ update service shop_web \(restarts 2 tasks\)\n.*app:1.* -> .*app:2/s,
    );
    expect(run.said[0]).toMatch(/\+ create service shop_cache\n- remove service shop_db$/);
    expect(run.said.join()).not.toMatch(/first|second/);
  });

  test('a plan with an error writes nothing', async () => {
    const { deploy, names, outcomes } = await setUp();
    const nowhere = { TaskTemplate: { Placement: { Constraints: ['node.hostname==n9'] } } };
    const report = await deploy(shop({ db: {}, web: nowhere }));
    expect(report).toMatchObject({ Outcome: 'failed', Message: expect.stringContaining('shop_web') });
    expect([await names(), await outcomes()]).toEqual([[], []]);
  });

  test('--prune removes only after success, or first if a port must be freed', async () => {
    const { deploy, names } = await setUp();
    await deploy(shop({ web: {}, old: published(8080) }));
    await deploy(web('app:bad'), { prune: true });
    expect(await names()).toEqual(['shop_old', 'shop_web']);
    expect((await deploy(shop({ web: {}, heir: published(8080) }), { prune: true })).Outcome).toBe('succeeded');
    expect(await names()).toEqual(['shop_heir', 'shop_web']);
  });

  test('--prune frees the name of a secret that the file dropped, and a rollback brings it back', async () => {
    const { cluster, deploy, rollBack } = await setUp();
    await deploy(shop({ web: {} }, { key: 'first' }));
    await deploy(web('app:1'));
    expect(await secretNames(cluster.docker)).toEqual(['shop_key']);
    expect((await deploy(web('app:1'), { prune: true })).Outcome).toBe('succeeded');
    await cluster.advance(60);
    expect(await secretNames(cluster.docker)).toEqual(['shop_key.v2']);
    await rollBack({ to: 1 });
    expect(String(cluster.running('shop_web')[0].files[0].content)).toBe('first');

    for (let tag = 2; tag <= 12; tag++) await deploy(web(`app:${tag}`), { prune: true });
    await cluster.advance(60);
    expect(await secretNames(cluster.docker)).toEqual([]);
  });

  test('--prune spares a secret that has become external, or that another stack uses', async () => {
    const { cluster, deploy } = await setUp();
    await deploy(shop({ web: {} }, { lent: '1', mounted: '2', unused: '3' }));
    const SecretID = (await cluster.docker.get('/secrets/shop_lent')).ID;
    const Secrets = [{ SecretID, SecretName: 'shop_lent', File: { Name: 'lent' } }];
    await cluster.docker.create('other', { TaskTemplate: { ContainerSpec: { Secrets } } });
    const source = shop({ web: {} }, { mounted: '2' });
    source.stack.Secrets = [];
    expect((await deploy(source, { prune: true })).Outcome).toBe('succeeded');
    expect(await secretNames(cluster.docker)).toEqual(['shop_lent', 'shop_mounted', 'shop_unused.v1']);
  });

  test('a port passes from one service to another that is written before it', async () => {
    const { deploy } = await setUp();
    await deploy(shop({ a: published(8080) }));
    const next = shop({ db: { image: 'db:1' }, a: { after: { db: 'healthy' } }, b: published(8080) });
    expect((await deploy(next)).Outcome).toBe('succeeded');
  });
});

describe('the verdict', () => {
  test('a rollback fails the deploy, and does not fail the next', async () => {
    const { deploy, images } = await setUp();
    const careful = { UpdateConfig: { FailureAction: 'rollback', Parallelism: 1 } };
    await deploy(web('app:1', careful));
    const report = await deploy(web('app:bad', careful));
    expect(report).toMatchObject({ Outcome: 'failed', Message: 'shop_web: was rolled back' });
    expect(reportText(report)).toMatch(/exited with code 1.*\| the log of/s);
    expect(reportText(report)).not.toContain('Nothing is wrong');
    expect(images()).toEqual(['app:1']);
    expect(await deploy(web('app:1', careful))).toMatchObject({ Outcome: 'succeeded', Release: undefined });
  });

  test('a paused update fails it, each time', async () => {
    const { deploy } = await setUp();
    await deploy(web('app:1', { replicas: 3 }));
    expect((await deploy(web('app:bad', { replicas: 3 }))).Message).toContain('update paused');
    expect((await deploy(web('app:bad', { replicas: 3 }))).Outcome).toBe('failed');
  });

  test.each([1000, 4000])(
    'a new service that crashes after %i ms fails it, and so does the same file again',
    async (runMs) => {
      const { cluster, deploy } = await setUp();
      cluster.defineImage('app:bad', { exitCode: 1, runMs });
      expect((await deploy(web('app:bad'))).Message).toMatch(/^shop_web: .*code 1/);
      expect(await deploy(web('app:bad'))).toMatchObject({ Outcome: 'failed', Release: undefined });
    },
  );

  test('a service that crashes until its database is up does not', async () => {
    const { cluster, deployer } = await setUp();
    const run = deployer().deploy(web('app:bad'));
    await cluster.advance(15);
    cluster.defineImage('app:bad', {});
    expect((await cluster.until(run)).Outcome).toBe('succeeded');
  });

  test('a global service and one with no replicas converge once their old tasks have stopped', async () => {
    const { cluster, deploy, images } = await setUp();
    cluster.defineImage('app:1', { stopMs: 8000 });
    await deploy(shop({ web: { replicas: 2 }, logs: { image: 'logs:1', Mode: { Global: {} } } }));
    expect(images('logs')).toHaveLength(2);
    expect((await deploy(web('app:1', { replicas: 0 }))).Outcome).toBe('succeeded');
    expect(images()).toEqual([]);
  });

  test('a one-off task whose update continues is judged by its exit code', async () => {
    const { deploy } = await setUp();
    const once = { TaskTemplate: JOB.TaskTemplate, UpdateConfig: { Parallelism: 1, FailureAction: 'continue' } };
    await deploy(web('migrate:1', once));
    expect((await deploy(web('migrate:2', once))).Outcome).toBe('succeeded');
    expect((await deploy(web('migrate:bad', once))).Message).toContain('code 3');
  });

  test.each([
    [0, 3, 'failed'],
    [3, 0, 'succeeded'],
  ])('a spec that exited with %i before it was replaced, and now exits with %i, has %s', async (was, now, outcome) => {
    const { cluster, deploy } = await setUp();
    const once = { TaskTemplate: JOB.TaskTemplate, UpdateConfig: { Parallelism: 1, FailureAction: 'continue' } };
    cluster.defineImage('once:1', { exitCode: was, runMs: 1000 });
    await deploy(web('once:1', once));
    await deploy(web('app:1', once));
    cluster.defineImage('once:1', { exitCode: now, runMs: 1000 });
    expect((await deploy(web('once:1', once))).Outcome).toBe(outcome);
  });

  test('a large stack is looked at less often', async () => {
    const { cluster, deployer } = await setUp();
    cluster.defineImage('app:1', { pullMs: 60_000 });
    const fetch = vi.spyOn(cluster, 'fetch');
    await cluster.until(deployer().deploy(web('app:1', { replicas: 200 }), { timeoutMs: 10_000 }));
    // One for the plan, one before the write, one straight after it, and then one a second.
    expect(fetch.mock.calls.filter(([path]) => path.endsWith('/progress'))).toHaveLength(13);
  });

  test('a timeout names what is late, and why', async () => {
    const { cluster, deploy } = await setUp();
    cluster.defineImage('app:1', { healthMs: 60_000 });
    const report = await deploy(web('app:1'), { timeoutMs: 10_000 });
    expect(reportText(report)).toMatch(/health check.*\| the log of.*Timed out after 10 s, waiting for shop_web/s);
  });

  test("someone else's change fails it", async () => {
    const { cluster, deployer } = await setUp();
    const run = deployer().deploy(web('app:1'));
    await cluster.advance(2);
    await cluster.docker.setImage('shop_web', 'app:9');
    expect((await cluster.until(run)).Message).toContain('changed by another request');
  });
});

describe('rollback', () => {
  test('restores services and secrets, and removes what the release lacked', async () => {
    const { cluster, deploy, rollBack, images, names, outcomes } = await setUp();
    const secret = () => String(cluster.running('shop_web')[0].files[0].content);
    await deploy(shop({ web: {} }, { key: 'first' }));
    await deploy(shop({ web: { image: 'app:2' }, extra: {} }, { key: 'second' }));
    expect(secret()).toBe('second');
    expect(await rollBack()).toMatchObject({ Outcome: 'succeeded', Release: 3 });
    expect([secret(), images(), await names()]).toEqual(['first', ['app:1'], ['shop_web']]);
    expect((await deploy(shop({ web: {} }, { key: 'first' }))).Release).toBeUndefined();
    await rollBack({ to: 2 });
    expect([secret(), await names(), (await outcomes()).length]).toEqual(['second', ['shop_extra', 'shop_web'], 4]);
  });

  test('passes over failed releases, and says when there is none to go to', async () => {
    const { deploy, rollBack, images } = await setUp();
    await expect(rollBack()).rejects.toThrow('has no releases');
    await deploy(web('app:1'));
    await expect(rollBack()).rejects.toThrow('No earlier release');
    await expect(rollBack({ to: 7 })).rejects.toThrow('no release 7');
    await deploy(web('app:bad'));
    await deploy(web('app:2'));
    await rollBack();
    expect(images()).toEqual(['app:1']);
  });

  test.each([
    [false, 'migrate:1'],
    [true, 'migrate:2'],
  ])('with --skip-jobs %s leaves the job at %s', async (skipJobs, image) => {
    const { cluster, deploy, deployer, images } = await setUp();
    await deploy(app(1));
    await deploy(app(2));
    const run = deployer();
    await cluster.until(run.rollBack({ skipJobs }));
    expect((await cluster.docker.tasks('shop_migrate')).at(-1).Spec.ContainerSpec.Image).toBe(image);
    expect(/shop_migrate will run again.*shop_migrate \(runs the job again\)/s.test(run.said.join())).toBe(!skipJobs);
    expect(images()).toEqual(['app:1', 'app:1']);
  });

  test('with --skip-jobs keeps a job that the release lacked, and its secret', async () => {
    const { cluster, deploy, rollBack, names } = await setUp();
    await deploy(web('app:1'));
    await deploy(shop({ web: {}, migrate: { ...JOB, image: 'migrate:1' } }, { key: 'first' }));
    expect((await rollBack({ skipJobs: true })).Outcome).toBe('succeeded');
    expect([await names(), await secretNames(cluster.docker)]).toEqual([['shop_migrate', 'shop_web'], ['shop_key']]);
  });
});

describe('mishaps', () => {
  test('a second deploy waits for the first', async () => {
    const { cluster, deployer, images } = await setUp();
    const first = deployer().deploy(app(1));
    await cluster.advance(1);
    const second = deployer();
    const run = second.deploy(app(2));
    expect(await cluster.until(first)).toMatchObject({ Outcome: 'succeeded', Release: 1 });
    expect(second.said[0]).toMatch(/^Waiting for another deploy: ci has been/);
    expect(await cluster.until(run)).toMatchObject({ Outcome: 'succeeded', Release: 2 });
    expect(images()).toEqual(['app:2', 'app:2']);
  });

  test('Ctrl-C frees the lock at once', async () => {
    const { cluster, deployer, outcomes, names } = await setUp();
    const [first, second] = [deployer(), deployer()];
    const run = first.deploy(app(1));
    await cluster.advance(1);
    first.interrupt.abort();
    expect((await cluster.until(run)).Outcome).toBe('interrupted');
    expect([await outcomes(), await names()]).toEqual([['interrupted'], ['shop_db']]);
    await cluster.until(second.deploy(app(1)));
    expect(second.said.join()).not.toContain('Waiting');
  });

  test('one that falls silent in the migration is finished by the next, and writes nothing when it wakes', async () => {
    const { cluster, deploy, deployer, outcomes, images } = await setUp();
    const first = deployer();
    const run = first.deploy(app(1));
    await cluster.advance(10);
    expect(images('migrate')).toEqual(['migrate:1']);
    first.isCutOff = true;
    expect((await deploy(app(2, 1))).Outcome).toBe('succeeded');
    expect(await cluster.docker.tasks('shop_migrate')).toHaveLength(1);

    await cluster.docker.ok('DELETE', '/services/shop_web');
    first.isCutOff = false;
    expect(await cluster.until(run)).toMatchObject({
      Outcome: 'interrupted',
      Message: expect.stringContaining('lost its lock'),
    });
    expect([await outcomes(), images()]).toEqual([['interrupted', 'succeeded'], []]);
  });

  test('an outage that outlasts the lease is ridden out', async () => {
    const { cluster, deployer, outcomes } = await setUp();
    const run = deployer().deploy(app(1));
    await cluster.advance(2);
    await cluster.stopServer();
    await cluster.advance(20);
    await cluster.startServer();
    expect((await cluster.until(run)).Outcome).toBe('succeeded');
    expect(await outcomes()).toEqual(['succeeded']);
  });
});
