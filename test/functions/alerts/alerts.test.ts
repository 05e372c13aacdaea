import { describe, expect, test, vi } from 'vitest';
import { ClusterStatus } from '../../../core/protocol/diagnosis.ts';
import { alertsController } from '../../../functions/alerts/controllers.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeMeter } from '../../support/sim/meter.ts';
import { Receiver } from '../../support/sim/receiver.ts';

async function watched(nodes = 3) {
  const cluster = await simulate({ nodes, rivals: 1 });
  cluster.defineImage('crash:1', { exitCode: 3, runMs: 500 });
  cluster.defineImage('job:1', { exitCode: 0, runMs: 500 });
  const receiver = await new Receiver(cluster, 'ops').add();
  await cluster.advance(7);
  return { cluster, docker: cluster.docker, receiver };
}

describe('a node', () => {
  test('is announced within half a minute of being declared down, and again when it is back', async () => {
    const { cluster, docker, receiver } = await watched();
    await cluster.advance(30);
    await cluster.node('n2').powerOff();
    while ((await docker.get('/nodes/n2')).Status.State !== 'down') await cluster.advance(1);
    await cluster.advance(30);
    expect(receiver.heard).toEqual(['firing node-down n2']);
    expect(receiver.messages[0].text).toMatch(/^FIRING: 1 node down: n2\n• n2: The node was declared down .* Fix: /);

    await cluster.node('n2').start();
    await cluster.advance(80);
    expect(receiver.heard).toEqual(['firing node-down n2', 'resolved node-down n2']);
  });

  test('clears when it is removed', async () => {
    const { cluster, docker, receiver } = await watched();
    await cluster.node('n2').powerOff();
    await cluster.advance(70);
    await docker.ok('DELETE', '/nodes/n2');
    await cluster.advance(70);
    expect(receiver.messages.map(({ text }) => text)[1]).toBe('RESOLVED: 1 node down: n2 (removed)');
  });

  test('is nearly out of disk from 90% until it is under 85%, which status shows too', async () => {
    const { cluster, docker, receiver } = await watched(0);
    const meter = new FakeMeter(cluster.clock);
    cluster.meterOf = () => meter;
    await cluster.addNode();
    const heardAt = async (percent: number) => {
      meter.diskPercent = percent;
      await cluster.advance(170);
      return receiver.heard;
    };
    expect(await heardAt(88)).toEqual([]);
    expect(await heardAt(93)).toEqual(['firing disk-low n1']);
    expect(ClusterStatus.parse(await docker.get('/starling/diagnosis')).Diagnoses).toMatchObject([
      { Name: 'n1', Problems: [{ Kind: 'disk-low', Cause: receiver.messages[0].alerts[0].cause }] },
    ]);
    expect(await heardAt(88)).toHaveLength(1);
    expect(await heardAt(80)).toEqual(['firing disk-low n1', 'resolved disk-low n1']);
  });
});

describe('a service', () => {
  test('makes no message by starting, updating, being rolled back by hand or losing a task', async () => {
    const { cluster, docker, receiver } = await watched();
    await docker.create('web', { replicas: 3 });
    await docker.setImage('web', 'app:2');
    await cluster.advance(30);
    await docker.rollBack('web');
    await cluster.advance(30);
    await cluster.exit((await docker.running('web'))[0], 1);
    await cluster.advance(150);
    expect(receiver.heard).toEqual([]);
  });

  test('that stays short says why, and clears when it is whole', async () => {
    const { cluster, docker, receiver } = await watched(1);
    await docker.create('web', { replicas: 2, TaskTemplate: { Placement: { MaxReplicas: 1 } } });
    await cluster.advance(70);
    expect(receiver.messages[0].alerts[0].cause).toMatch(/^No node can take the task/);
    await docker.scale('web', 1);
    await cluster.advance(70);
    expect(receiver.heard).toEqual(['firing service-failing web', 'resolved service-failing web']);
  });

  test('that crash-loops makes one message', async () => {
    const { cluster, docker, receiver } = await watched(1);
    cluster.defineImage('flaky:1', { exitCode: 3, runMs: 30_000 });
    await docker.create('web', { image: 'flaky:1' });
    await cluster.advance(900);
    expect(receiver.heard).toEqual(['firing service-failing web']);
    expect(receiver.messages[0].text).toContain('exited with code 3');
  });

  test.each([
    ['pause', 'update-paused'],
    ['rollback', 'update-rolled-back'],
  ])('whose failed update is set to %s fires %s until the next update', async (FailureAction, kind) => {
    const { cluster, docker, receiver } = await watched(1);
    await docker.create('web', { UpdateConfig: { FailureAction } });
    await docker.setImage('web', 'crash:1');
    await cluster.advance(45);
    expect(receiver.heard).toEqual([`firing ${kind} web`]);
    expect(receiver.messages[0].text).toContain('exited with code 3');
    await docker.setImage('web', 'app:2');
    await cluster.advance(150);
    expect(receiver.heard.slice(1)).toEqual([`resolved ${kind} web`]);
  });

  test('is announced as rolled back though the next update follows at once', async () => {
    const { cluster, docker, receiver } = await watched(1);
    await docker.create('web', { UpdateConfig: { FailureAction: 'rollback' } });
    await docker.setImage('web', 'crash:1');
    while ((await docker.updateStatus('web'))?.State !== 'rollback_completed') await cluster.advance(0);
    await docker.setImage('web', 'app:2');
    await cluster.advance(150);
    expect(receiver.heard).toEqual(['firing update-rolled-back web', 'resolved update-rolled-back web']);
  });
});

describe('a job', () => {
  const job = (image: string) => ({
    image,
    Mode: { ReplicatedJob: {} },
    TaskTemplate: { RestartPolicy: { Condition: 'none' } },
  });

  test('that fails is announced within half a minute, and clears only when a run completes', async () => {
    const { cluster, docker, receiver } = await watched(1);
    await docker.create('good', job('job:1'));
    await docker.create('report', job('crash:1'));
    await cluster.advance(25);
    expect(receiver.heard).toEqual(['firing job-failed report']);
    await docker.setImage('report', 'app:1');
    await cluster.advance(300);
    expect(receiver.heard).toHaveLength(1);
    await docker.setImage('report', 'job:1');
    await cluster.advance(70);
    expect(receiver.heard).toEqual(['firing job-failed report', 'resolved job-failed report']);
  });

  test('that has already failed is announced to the first webhook, without waiting for the sweep', async () => {
    const cluster = await simulate({ nodes: 1, rivals: 1 });
    cluster.defineImage('crash:1', { exitCode: 3, runMs: 500 });
    await cluster.docker.create('report', job('crash:1'));
    await cluster.advance(3);
    const receiver = await new Receiver(cluster, 'ops').add();
    await cluster.advance(30);
    expect(receiver.heard).toEqual(['firing job-failed report']);
  });

  test('is announced though its next run completes straight after', async () => {
    const { cluster, docker, receiver } = await watched(1);
    await docker.create('report', job('crash:1'));
    await cluster.advance(1);
    await docker.setImage('report', 'job:1');
    await cluster.advance(250);
    expect(receiver.heard).toEqual(['firing job-failed report', 'resolved job-failed report']);
  });

  test('on a schedule makes one message however many runs fail, and one when they succeed', async () => {
    const { cluster, docker, receiver } = await watched(1);
    await docker.create('report', { ...job('crash:1'), Labels: { 'starling.cron': '* * * * *' } });
    await cluster.advance(300);
    expect(receiver.heard).toEqual(['firing job-failed report']);
    await docker.setImage('report', 'job:1');
    await cluster.advance(300);
    expect(receiver.heard).toEqual(['firing job-failed report', 'resolved job-failed report']);
  });

  test('is found by the sweep when its changes were lost', async () => {
    const { cluster, docker, receiver } = await watched(1);
    await docker.create('report', job('crash:1'));
    await cluster.advance(0);
    cluster.dropsChanges = true;
    await cluster.advance(150);
    expect(receiver.heard).toEqual(['firing job-failed report']);
  });
});

test('a look at a healthy cluster reads no task and writes nothing', async () => {
  const { cluster, docker } = await watched();
  await docker.create('web', { replicas: 60 });
  await cluster.advance(70);
  const [query, { writeUnits }] = [vi.spyOn(cluster.ports.state, 'query'), cluster.ports.state.usage];
  await cluster.until(runner.performAll(cluster.context, [alertsController.work({})]));
  const read = query.mock.calls.map(([{ pk }]) => pk);
  expect(read).toContain('services');
  expect(read.filter((pk) => /^(tasks|groups)#/.test(pk))).toEqual([]);
  expect(cluster.ports.state.usage.writeUnits).toBe(writeUnits);
});
