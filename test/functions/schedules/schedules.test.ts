import { describe, expect, test } from 'vitest';
import { diagnosisText, statusText } from '../../../cli/diagnosis/text.ts';
import { services } from '../../../functions/services/records.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { JOB, shop } from '../../support/sim/deployer.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

const EACH_MINUTE = { 'starling.cron': '* * * * *' };
const MODES = [{ ReplicatedJob: {} }, { GlobalJob: {} }];

/** The clock starts on a whole minute. */
async function withJob(fields = {}, behaviour = {}, options = {}) {
  const cluster = await simulate({ nodes: 1, ...options });
  cluster.defineImage('job:1', { exitCode: 0, runMs: 1000, ...behaviour });
  cluster.defineImage('job:2', { exitCode: 0, runMs: 1000 });
  await cluster.docker.create('job', { ...JOB, image: 'job:1', Labels: EACH_MINUTE, ...fields });
  const why = () => cluster.docker.get('/starling/diagnosis/services/job');
  return { cluster, docker: cluster.docker, why };
}

describe.each(MODES)('a scheduled %j', (Mode) => {
  test('runs once at each tick, among rivals, and for no write', async () => {
    const { cluster, docker, why } = await withJob({ Mode }, {}, { rivals: 2 });
    const writeInEveryWay = async () => {
      await docker.update('job', () => {});
      await docker.setImage('job', 'job:2');
      await docker.rollBack('job');
      await cluster.advance(5);
    };
    await writeInEveryWay();
    expect([cluster.starts, await docker.replicas('job'), (await why()).Problems]).toEqual([0, '0/0', []]);
    expect((await docker.updateStatus('job')).State).toBe('completed');

    const { Spec, PreviousSpec, Version } = await docker.get('/services/job');
    await cluster.advance(180);
    expect((await docker.get('/services/job')).PreviousSpec).toEqual(PreviousSpec);
    await docker.ok('POST', `/services/job/update?version=${Version.Index}`, Spec);
    await writeInEveryWay();
    await cluster.addNode();
    await cluster.advance(5);
    expect(cluster.starts).toBe(3);
    expect((await why()).Schedule).toMatchObject({ Last: { Result: 'succeeded' } });
  });

  test('finishes the run under way through an edit, and skips the ticks meanwhile', async () => {
    const { cluster, docker, why } = await withJob({ Mode }, { runMs: 150_000 });
    await cluster.advance(65);
    await docker.update('job', (spec) => {
      spec.TaskTemplate.ContainerSpec.Image = 'job:2';
      spec.TaskTemplate.Placement = { Constraints: ['node.labels.zone==nowhere'] };
      if (spec.Mode.ReplicatedJob) spec.Mode.ReplicatedJob.TotalCompletions = 3;
    });
    await docker.updateNode('n1', { Labels: { zone: 'a' } });
    await cluster.advance(160);
    expect((await docker.tasks('job')).map(({ Status }) => Status.State)).toEqual(['complete']);
    expect((await why()).Schedule).toMatchObject({ Last: { Result: 'succeeded' }, Skipped: { Count: 2 } });
  });

  test('replaces a run that is in the way, if asked to', async () => {
    const Labels = { ...EACH_MINUTE, 'starling.cron.overlap': 'replace' };
    const { cluster, why } = await withJob({ Mode, Labels }, { runMs: 150_000 });
    await cluster.advance(135);
    expect([cluster.starts, cluster.running().length, (await why()).Schedule.Last.Result]).toEqual([2, 1, 'replaced']);
  });

  test('is in error from a failed run until one succeeds', async () => {
    const { cluster, docker, why } = await withJob({ Mode }, { exitCode: 3 });
    await cluster.advance(65);
    expect((await why()).Problems.map(({ Kind }) => Kind)).toEqual(['exited', 'given-up']);
    cluster.defineImage('job:1', { exitCode: 0, runMs: 20_000 });
    await cluster.advance(60);
    expect((await why()).Problems.map(({ Kind }) => Kind)).toEqual(['run-failed']);
    await cluster.advance(20);
    expect((await docker.get('/starling/diagnosis')).Healthy).toBe(true);
  });

  test('is not run by losing its label, and is an ordinary job from then on', async () => {
    const { cluster, docker } = await withJob({ Mode });
    await docker.update('job', (spec) => Object.assign(spec, { Labels: {} }));
    await cluster.advance(130);
    expect(cluster.starts).toBe(0);
    await docker.update('job', () => {});
    await cluster.advance(5);
    await docker.update('job', (spec) => Object.assign(spec, { Labels: EACH_MINUTE }));
    await cluster.advance(5);
    expect(cluster.starts).toBe(1);
  });
});

test('status and why show the last result and the next time, in its own zone', async () => {
  const { cluster, docker, why } = await withJob({
    Labels: { ...EACH_MINUTE, 'starling.cron.timezone': 'Asia/Tokyo' },
  });
  await cluster.advance(65);
  const line = /\* \* \* \* \*,? +succeeded 2025-01-01 09:01:01,? +next 2025-01-01 09:02:00 Asia\/Tokyo/;
  expect(statusText(await docker.get('/starling/diagnosis'), 200)).toMatch(line);
  expect(diagnosisText(await why(), [])).toMatch(line);
});

test('only the latest tick of an outage runs', async () => {
  const { cluster, why } = await withJob();
  await cluster.stopServer();
  await cluster.advance(305);
  await cluster.startServer();
  await cluster.advance(40);
  expect([cluster.starts, (await why()).Problems.map(({ Kind }) => Kind)]).toEqual([1, ['tick-missed']]);
});

test('a tick beyond the longest timer is on time', async () => {
  const { cluster } = await withJob({ Labels: { 'starling.cron': '10 17 * * * *' } });
  await cluster.advance(17 * 60 + 9);
  expect(cluster.starts).toBe(0);
  await cluster.advance(2);
  expect(cluster.starts).toBe(1);
});

test('the sweep makes up for every timer being lost', async () => {
  const { cluster, docker } = await withJob({ Labels: { 'starling.cron': '@yearly' } });
  const wake = cluster.queues.wake.bind(cluster.queues);
  cluster.queues.wake = async (work, delay) => (work.controller === 'schedule' ? undefined : wake(work, delay));
  await docker.update('job', (spec) => Object.assign(spec, { Labels: { 'starling.cron': '30 2 * * * *' } }));
  await cluster.advance(215);
  expect(cluster.starts).toBe(1);
});

test('old runs count against the limit of task history', async () => {
  const { cluster, docker } = await withJob({ Labels: { 'starling.cron': '*/5 * * * * *' } });
  await cluster.advance(62);
  expect([cluster.starts, (await docker.tasks('job')).length]).toEqual([12, 5]);
});

test('a label that was stored before it had a meaning schedules nothing', async () => {
  const { cluster } = await withJob({ Labels: {} });
  const { store } = cluster.context;
  const [job] = await store.list(services);
  await store.write((commit) => commit.update(job, { ...job.value, spec: { ...job.value.spec, Labels: EACH_MINUTE } }));
  await cluster.advance(130);
  expect(cluster.starts).toBe(1);
});

test('a plan never runs a scheduled job, though its last run failed', async () => {
  const { cluster, docker } = await withJob({ Labels: { 'starling.cron': '@yearly' } }, { exitCode: 1 });
  const { stack } = shop({ report: { ...JOB, image: 'job:1' } });
  const { Spec } = stack.Services[0];
  Object.assign(Spec.Labels, EACH_MINUTE);
  await docker.ok('POST', '/services/create', Spec);
  await cluster.advance(65);
  const steps = async () =>
    (await docker.ok('POST', '/starling/stacks/shop/plan', { Stack: stack, Prune: false })).Steps;
  expect(await steps()).toMatchObject([{ Action: 'keep' }]);
  expect((await docker.get('/starling/stacks/shop/progress')).Services).toMatchObject([{ State: 'converged' }]);
  Spec.TaskTemplate.ContainerSpec.Image = 'job:2';
  expect(await steps()).toMatchObject([{ Action: 'update', OnDemand: true }]);
});

test.each([
  [{ 'starling.cron': '61 * * * *' }, /must be a cron expression such as .*minute: 61/],
  [{ 'starling.cron': '' }, /must be a cron expression/],
  [{ 'starling.cron': '@reboot' }, /must be a cron expression/],
  [{ 'starling.cron': '2030-01-01T00:00:00' }, /must be a cron expression/],
  [{ 'starling.cron': '0 0 30 2 *' }, /whose day exists/],
  [{ ...EACH_MINUTE, 'starling.cron.timezone': 'Mars/Base' }, /a time zone such as Europe\/Berlin/],
  [{ ...EACH_MINUTE, 'starling.cron.overlap': 'queue' }, /skip or replace/],
  [{ 'starling.cron.overlap': 'skip' }, /needs starling.cron too/],
  [EACH_MINUTE, /only a job .* --mode replicated-job/],
])('%j is refused', async (Labels, message) => {
  const { docker } = await simulate({ nodes: 0 });
  const { status, body } = await docker.call('POST', '/services/create', serviceSpec('web', { Labels }));
  expect([status, body.message]).toEqual([400, expect.stringMatching(message)]);
});

test.each([{}, { 'starling.cron': '@yearly' }])('a job with %j is run by hand, one run at a time', async (Labels) => {
  const { cluster, docker } = await withJob({ Labels }, { runMs: 5000, exitCode: 7 });
  const path = '/starling/services/job/runs';
  await cluster.advance(10);
  const first = await docker.ok('POST', path);
  expect(await docker.call('POST', path)).toMatchObject({
    status: 409,
    body: { message: expect.stringContaining('--replace') },
  });
  const second = await docker.ok('POST', `${path}?replace=true`);
  await cluster.advance(20);
  expect(await docker.get(`${path}/${first.Run}`)).toMatchObject({ State: 'replaced' });
  expect(await docker.get(`${path}/${second.Run}`)).toMatchObject({ State: 'failed', ExitCode: 7 });
  expect((await docker.get('/services/job')).PreviousSpec).toBeUndefined();
});
