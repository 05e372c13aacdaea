import { describe, expect, test } from 'vitest';
import { simulate } from '../../support/sim/cluster.ts';
import { deploying, shop } from '../../support/sim/deployer.ts';
import { autoscaled, Load } from '../../support/sim/load.ts';
import { Receiver } from '../../support/sim/receiver.ts';

// Where drains meet alerts, schedules and autoscaling.

/** What is created next runs on n1, the only node. */
async function watched() {
  const cluster = await simulate({ nodes: 0 });
  const load = new Load(cluster);
  await cluster.addNode();
  const receiver = await new Receiver(cluster, 'ops').add();
  const drain = async () => {
    await cluster.addNode();
    await cluster.docker.ok('POST', '/starling/nodes/n1/drain');
  };
  const drainState = async () => (await cluster.docker.get('/starling/nodes/n1/drain')).State;
  return { cluster, docker: cluster.docker, load, receiver, drain, drainState };
}

describe('a drain of a stop-first service', () => {
  test('is no error and makes no alert, though one task or another is away for minutes', async () => {
    const { cluster, docker, receiver, drain, drainState } = await watched();
    cluster.defineImage('app:1', { healthMs: 20_000, stopMs: 2000 });
    await docker.create('web', { replicas: 6 });
    await cluster.advance(25);
    await drain();
    for (let second = 0; second < 150; second += 3) {
      await cluster.advance(3);
      expect(await docker.get('/starling/diagnosis')).toMatchObject({ Healthy: true });
    }
    expect([await drainState(), await docker.replicas('web'), receiver.heard]).toEqual(['empty', '6/6', []]);
  });

  test.each([
    ['fails', { exitCode: 3, runMs: 500, healthMs: 20_000 }],
    ['never gets healthy', { healthMs: 3600_000 }],
  ])('makes an alert if a replacement %s', async (_, behaviour) => {
    const { cluster, docker, receiver, drain } = await watched();
    await docker.create('web', { replicas: 2 });
    await cluster.advance(5);
    cluster.defineImage('app:1', behaviour);
    await drain();
    await cluster.advance(450);
    expect(receiver.heard).toEqual(['firing service-failing web']);
  });
});

test.each([{ ReplicatedJob: {} }, { GlobalJob: {} }])(
  'a scheduled %j ends its run on a draining node, and has its next elsewhere',
  async (Mode) => {
    const { cluster, docker, receiver, drain, drainState } = await watched();
    cluster.defineImage('job:1', { exitCode: 0, runMs: 40_000 });
    await docker.create('job', { image: 'job:1', Mode, Labels: { 'starling.cron': '* * * * *' } });
    await cluster.advance(70);
    await drain();
    await cluster.advance(10);
    expect(await drainState()).toBe('draining');
    await cluster.advance(65);
    expect([await drainState(), cluster.spread()]).toEqual(['empty', [0, 1]]);
    expect(cluster.node('n1').engine.starts).toHaveLength(1);
    expect((await docker.get('/starling/diagnosis/services/job')).Schedule.Last.Result).toBe('succeeded');
    await cluster.advance(120);
    expect(receiver.heard).toEqual([]);
  },
);

test('a service rises during a drain and an update, and neither is disturbed', async () => {
  const { cluster, docker, load, receiver, drain, drainState } = await watched();
  for (const image of ['app:1', 'app:2']) cluster.defineImage(image, { healthMs: 20_000 });
  load.milliCpus = 200;
  await docker.create('web', { ...autoscaled(4, 8), UpdateConfig: { Order: 'start-first', Parallelism: 1 } });
  await cluster.advance(90);
  load.milliCpus = 600;
  await drain();
  await cluster.advance(10);
  await docker.setImage('web', 'app:2');
  for (let second = 0; second < 240; second++) {
    await cluster.advance(1);
    expect(cluster.running('web').length).toBeGreaterThanOrEqual(4);
  }
  expect([await drainState(), cluster.spread(), receiver.heard]).toEqual(['empty', [0, 8], []]);
  expect((await docker.updateStatus('web')).State).toBe('completed');
  expect((await docker.get('/services/web')).PreviousSpec.TaskTemplate.ContainerSpec.Image).toBe('app:1');
});

test.each([1, 600])('a job that is retried for ever, and fails after %i s, alerts and ends `run`', async (seconds) => {
  const { cluster, docker, receiver } = await watched();
  cluster.defineImage('job:1', { exitCode: 3, runMs: seconds * 1000 });
  await docker.create('job', { image: 'job:1', Mode: { ReplicatedJob: {} }, Labels: { 'starling.cron': '@yearly' } });
  const { Run } = await docker.ok('POST', '/starling/services/job/runs');
  // Each failure is followed by a restart delay of 5 s.
  await cluster.advance(Math.max(3 * seconds + 12, 33));
  expect(await docker.get(`/starling/services/job/runs/${Run}`)).toMatchObject({ State: 'failing', ExitCode: 3 });
  await cluster.advance(90);
  expect(receiver.heard).toEqual(['firing job-failed job']);
});

test.each([
  ['has nowhere to go', false],
  ['keeps failing', true],
])('a deploy takes a service for whole while its move %s', async (_, hasSpare) => {
  const cluster = await simulate({ nodes: 1 });
  const { deploy } = await deploying(cluster);
  const web = { UpdateConfig: { Order: 'start-first' } };
  await deploy(shop({ web }));
  if (hasSpare) (await cluster.addNode()).engine.setImage('app:1', { exitCode: 3, runMs: 500, healthMs: 1000 });
  await cluster.docker.ok('POST', '/starling/nodes/n1/drain');
  await cluster.advance(100);
  expect((await deploy(shop({ web }), { timeoutMs: 20_000 })).Outcome).toBe('succeeded');
  expect((await cluster.docker.get('/starling/nodes/n1/drain')).Moves).toMatchObject([{ State: 'blocked' }]);
});
