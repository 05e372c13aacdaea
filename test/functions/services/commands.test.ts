import { describe, expect, test } from 'vitest';
import { runJob, scaleService, updateService } from '../../../functions/services/commands.ts';
import { findService } from '../../../functions/services/find.ts';
import { checkPolicy, policyOf } from '../../../functions/services/policy/policy.ts';
import { simulate } from '../../support/sim/cluster.ts';

const JOB = { Mode: { ReplicatedJob: {} }, image: 'job:1' };

async function clusterWith(fields) {
  const cluster = await simulate({ nodes: 1 });
  cluster.defineImage('app:2', { healthMs: 1000 });
  cluster.defineImage('missing:1', { pullError: 'manifest unknown' });
  cluster.defineImage('job:1', { exitCode: 0, runMs: 100 });
  await cluster.docker.create('web', fields);
  await cluster.advance(1);
  return cluster;
}

async function asController(cluster, command, ...args) {
  await command(cluster.context, await findService(cluster.context, 'web'), ...args, 'controller');
  await cluster.clock.settle();
}

const inspect = (cluster) => cluster.docker.get('/services/web');
const imageOf = (spec) => spec.TaskTemplate.ContainerSpec.Image;

describe('a paused update', () => {
  async function paused() {
    const cluster = await clusterWith({ replicas: 2 });
    await cluster.docker.setImage('web', 'missing:1');
    await cluster.advance(2);
    const before = await inspect(cluster);
    expect(before.UpdateStatus.State).toBe('paused');
    return { cluster, before };
  }

  test("stays paused through a controller's changes, and can still be rolled back", async () => {
    const { cluster, before } = await paused();
    await asController(cluster, scaleService, 3);
    const { spec } = (await findService(cluster.context, 'web')).value;
    await asController(cluster, updateService, { ...spec, Labels: { tier: 'front' } }, {});
    await cluster.advance(2);
    expect(await inspect(cluster)).toMatchObject({
      Spec: { Mode: { Replicated: { Replicas: 3 } }, Labels: { tier: 'front' } },
      PreviousSpec: before.PreviousSpec,
      UpdateStatus: before.UpdateStatus,
    });
    await cluster.docker.rollBack('web');
    expect(imageOf((await inspect(cluster)).Spec)).toBe('app:1');
  });

  test("is resumed by a user's scaling, which also sets the previous spec", async () => {
    const { cluster, before } = await paused();
    await cluster.docker.scale('web', 3);
    const after = await inspect(cluster);
    expect(after.PreviousSpec).toEqual(before.Spec);
    expect(after.UpdateStatus.StartedAt).not.toBe(before.UpdateStatus.StartedAt);
  });
});

test("an update carries on through a controller's scaling", async () => {
  const cluster = await clusterWith({ replicas: 3 });
  await cluster.docker.setImage('web', 'app:2');
  const { StartedAt } = await cluster.docker.updateStatus('web');
  await cluster.advance(1.5);
  await asController(cluster, scaleService, 5);
  await cluster.advance(15);
  expect(await cluster.docker.updateStatus('web')).toMatchObject({ State: 'completed', StartedAt });
  expect(cluster.running().map(({ image }) => image)).toEqual(Array(5).fill('app:2'));
});

test("a job runs again for either caller, and only a user's run sets the previous spec", async () => {
  const cluster = await clusterWith(JOB);
  await asController(cluster, runJob);
  await cluster.advance(1);
  expect(cluster.starts).toBe(2);
  expect((await inspect(cluster)).PreviousSpec).toBeUndefined();

  const { spec } = (await findService(cluster.context, 'web')).value;
  const { Version } = await inspect(cluster);
  await cluster.docker.ok('POST', `/services/web/update?version=${Version.Index}`, spec);
  await cluster.advance(1);
  expect(cluster.starts).toBe(3);
  expect(imageOf((await inspect(cluster)).PreviousSpec)).toBe('job:1');
});

describe("a user's update", () => {
  const send = (cluster, { Version, Spec }, Labels) =>
    cluster.docker.call('POST', `/services/web/update?version=${Version.Index}`, { ...Spec, Labels });

  test("is in sequence after any number of a controller's changes", async () => {
    const cluster = await clusterWith({ replicas: 1 });
    const read = await inspect(cluster);
    await asController(cluster, scaleService, 2);
    await asController(cluster, scaleService, 3);
    expect((await inspect(cluster)).Version.Index).toBe(read.Version.Index + 2);
    expect((await send(cluster, read, { by: 'first' })).status).toBe(200);
  });

  test("is out of sequence after another user's, whatever a controller has done since", async () => {
    const cluster = await clusterWith(JOB);
    await asController(cluster, runJob);
    const read = await inspect(cluster);
    await send(cluster, read, { by: 'first' });
    expect((await send(cluster, read, { by: 'second' })).body.message).toContain('update out of sequence');
    await asController(cluster, runJob);
    expect((await send(cluster, read, { by: 'second' })).body.message).toContain('update out of sequence');
  });
});

test('a command refuses a service of another mode', async () => {
  await expect(asController(await clusterWith(JOB), scaleService, 2)).rejects.toThrow('web is not replicated');
  await expect(asController(await clusterWith({}), runJob)).rejects.toThrow('web is not a job');
});

describe('the policy', () => {
  test.each([
    [{}, undefined],
    [{ 'starling.on-disconnect': 'keep' }, 'keep'],
    [{ 'starling.on-disconnect': 'stored long ago' }, undefined],
  ])('of %j is %s', (labels, onDisconnect) => {
    expect(policyOf(labels).onDisconnect).toBe(onDisconnect);
  });

  test('refuses a bad value, with the good ones', () => {
    expect(() => checkPolicy({ Labels: { 'starling.on-disconnect': '' } })).toThrow(
      'the label starling.on-disconnect must be replace or keep, not ""',
    );
  });
});
