import { describe, expect, test } from 'vitest';
import { diagnosisText } from '../../../cli/diagnosis/text.ts';
import { Diagnosis } from '../../../core/protocol/diagnosis.ts';
import { createApi } from '../../../functions/app/api.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { deploying, shop } from '../../support/sim/deployer.ts';
import { serviceSpec } from '../../support/sim/docker.ts';
import { autoscaled, Load } from '../../support/sim/load.ts';

async function setUp(name = 'web') {
  const cluster = await simulate({ nodes: 0, rivals: 1 });
  const load = new Load(cluster);
  for (const _ of [1, 2]) await cluster.addNode();
  cluster.defineImage('app:bad', { exitCode: 1, runMs: 1000 });
  const inspect = () => cluster.docker.get(`/services/${name}`);
  const count = async () => (await inspect()).Spec.Mode.Replicated.Replicas;
  const carry = async (milliCpus: number, seconds = 75) => {
    load.milliCpus = milliCpus;
    await cluster.advance(seconds);
    return count();
  };
  const why = async () => {
    const diagnosis = Diagnosis.parse(await cluster.docker.get(`/starling/diagnosis/services/${name}`));
    return diagnosisText(diagnosis, diagnosis.Problems);
  };
  return { cluster, docker: cluster.docker, load, inspect, count, carry, why };
}

/** Four replicas, which the autoscaler has raised from two. */
async function risen(fields = {}) {
  const rig = await setUp();
  await rig.docker.create('web', { ...autoscaled(2, 8), ...fields });
  expect(await rig.carry(190)).toBe(4);
  return rig;
}

test('a rise is one event with its numbers, and the last word of why', async () => {
  const { cluster, inspect, why } = await risen();
  expect(cluster.running('web')).toHaveLength(4);
  expect((await inspect()).PreviousSpec).toBeUndefined();
  expect(await why()).toMatch(
    /between 2 and 8\. Scaled from 2 to 4 .* ago: CPU was at 95% on 2 tasks, for a target of 50%/,
  );

  await cluster.docker.setImage('web', 'app:2');
  const path = `/events?since=1&until=${cluster.clock.now() / 1000}&filters={"type":["service"]}`;
  const text = await cluster.until((await createApi(cluster.context, { trusted: true }).request(path)).text());
  const decisions = text.split('\n').filter((line) => line.includes('autoscale.wanted'));
  expect(decisions.map((line) => JSON.parse(line).Actor.Attributes)).toMatchObject([
    { 'replicas.old': '2', 'replicas.new': '4', 'autoscale.cpu': '95%', 'autoscale.cpu.target': '50%' },
  ]);
});

test('a steady load writes nothing, and a fall waits five minutes, through a restart', async () => {
  const { cluster, carry, why } = await risen();
  await carry(190);
  const { writeUnits } = cluster.ports.state.usage;
  await carry(195, 300);
  expect(cluster.ports.state.usage.writeUnits).toBe(writeUnits);

  expect(await carry(10, 200)).toBe(4);
  expect(await why()).toContain('the count falls if that lasts five minutes');
  await cluster.stopServer();
  await cluster.startServer();
  expect(await carry(10, 90)).toBe(4);
  expect(await carry(10, 90)).toBe(2);
});

test.each(['missing', 'stale'])('%s metrics never scale down, and why says so', async (kind) => {
  const { cluster, load, carry, why } = await risen();
  if (kind === 'missing') load.blind.set(cluster.node('n1').id, 0);
  else cluster.isReachable = false;
  expect(await carry(10, 600)).toBe(4);
  expect(await why()).toContain('lacks fresh metrics');
  load.blind.clear();
  cluster.isReachable = true;
  expect(await carry(10, 480)).toBe(2);
});

test('a service is held at its maximum, and new bounds apply in the same write', async () => {
  const { docker, carry, count, why } = await risen();
  expect(await carry(2000)).toBe(8);
  expect(await why()).toContain('held at its maximum');
  await docker.update('web', (spec) => Object.assign(spec.Labels, autoscaled(1, 3).Labels));
  expect(await count()).toBe(3);
  await docker.update('web', (spec) => Object.assign(spec.Labels, autoscaled(9, 9).Labels));
  expect(await count()).toBe(9);
});

test('replicas that find no room call for no more, and go when the load does', async () => {
  const { docker, carry } = await setUp();
  const { Labels, TaskTemplate } = autoscaled(2, 50);
  await docker.create('web', { Labels, TaskTemplate: { ...TaskTemplate, Placement: { MaxReplicas: 1 } } });
  expect(await carry(290, 300)).toBe(6);
  expect(await docker.replicas('web')).toBe('2/6');
  expect(await carry(10, 380)).toBe(2);
});

test('a paused update stays paused, and gets no new replicas', async () => {
  const { docker, carry, why } = await risen();
  await docker.setImage('web', 'app:bad');
  await carry(190, 20);
  expect(await carry(2000)).toBe(4);
  expect((await docker.updateStatus('web')).State).toBe('paused');
  expect(await why()).toContain('leaves the count alone while the update is paused');
});

describe('the count is kept through', () => {
  test('a spec with another count, whose sender is told', async () => {
    const { docker, inspect, count } = await risen();
    const path = `/services/web/update?version=${(await inspect()).Version.Index}`;
    const { Warnings } = await docker.ok('POST', path as '/services/web/update', serviceSpec('web', autoscaled(2, 8)));
    expect(Warnings).toEqual([expect.stringContaining('web is autoscaled, so its count is 4 and not 1; to steer it')]);
    expect(await count()).toBe(4);
  });

  test('an update made from an older read, and its rollback', async () => {
    const { docker, inspect, carry, count } = await risen();
    const { Spec, Version } = await inspect();
    expect(await carry(290)).toBe(6);
    Spec.TaskTemplate.ContainerSpec.Image = 'app:2';
    await docker.ok('POST', `/services/web/update?version=${Version.Index}`, Spec);
    expect(await count()).toBe(6);
    expect(await carry(390, 120)).toBe(8);
    await docker.rollBack('web');
    expect(await count()).toBe(8);
  });

  test('a rise during an update, which then rolls itself back', async () => {
    const { cluster, docker, carry } = await risen({ UpdateConfig: { Parallelism: 1, FailureAction: 'rollback' } });
    cluster.defineImage('app:late', { pullMs: 100_000, exitCode: 1, runMs: 1000 });
    await docker.setImage('web', 'app:late');
    expect(await carry(290)).toBe(6);
    expect((await docker.updateStatus('web')).State).toBe('updating');
    await carry(290, 100);
    expect([(await docker.updateStatus('web')).State, await docker.replicas('web')]).toEqual([
      'rollback_completed',
      '6/6',
    ]);
  });

  test('starling deploy and starling rollback', async () => {
    const { cluster, load, carry, count } = await setUp('shop_web');
    const { deploy, rollBack } = await deploying(cluster);
    const file = (image: string) => {
      const source = shop({ web: { ...autoscaled(2, 8), image, replicas: 2 } });
      Object.assign(source.stack.Services[0].Spec.Labels, autoscaled(2, 8).Labels);
      return source;
    };
    await deploy(file('app:1'));
    expect(await carry(190, 120)).toBe(4);
    expect((await deploy(file('app:1'))).Plan.Steps.map(({ Action }) => Action)).toEqual(['keep']);

    cluster.defineImage('app:2', { healthMs: 15_000 });
    load.milliCpus = 600;
    const report = await deploy(file('app:2'), { timeoutMs: 110_000 });
    const afterDeploy = await count();
    expect(report.Outcome).toBe('succeeded');
    expect(afterDeploy).toBeGreaterThan(4);
    expect((await rollBack()).Outcome).toBe('succeeded');
    expect(await count()).toBeGreaterThanOrEqual(afterDeploy);
  });
});

test("without the labels, the count is the user's again", async () => {
  const { docker, carry, why } = await risen();
  await docker.update('web', (spec) => Object.assign(spec, { Labels: {}, Mode: { Replicated: { Replicas: 1 } } }));
  expect(await carry(2000)).toBe(1);
  expect(await why()).not.toContain('Autoscaled');
});

test.each([
  [{ min: '5', max: '2', cpu: '70' }, 'min is 5, which is above starling.autoscale.max'],
  [{ min: '0', max: '2', cpu: '70' }, 'min must be a number of replicas from 1 to 1000, not "0"'],
  [{ max: '1001', cpu: '70' }, 'max must be a number of replicas from 1 to 1000'],
  [{ max: '2.5', cpu: '70' }, 'max must be a number of replicas'],
  [{ cpu: '70' }, 'needs starling.autoscale.max too, which must be a number of replicas'],
  [{ max: '2' }, 'needs a target; add starling.autoscale.cpu or starling.autoscale.memory'],
  [{ max: '2', cpu: '0.7' }, 'cpu must be a whole percentage from 1 to 1000, such as 70, not "0.7"'],
  [{ max: '2', cpu: '' }, 'cpu must be a whole percentage'],
  [{ max: '2', memory: '70%' }, 'the service has none; set --reserve-memory'],
  [{ max: '2', cpus: '70' }, 'there is no label starling.autoscale.cpus'],
  [{ max: '2', cpu: '70' }, 'this one is global', { Global: {} }],
  [{ max: '2', cpu: '70' }, 'this one is replicated-job', { ReplicatedJob: {} }],
])('%j is refused: %s', async (labels, message, Mode = undefined) => {
  const { docker } = await simulate({ nodes: 0 });
  const Labels = Object.fromEntries(Object.entries(labels).map(([key, text]) => [`starling.autoscale.${key}`, text]));
  const { body } = await docker.call(
    'POST',
    '/services/create',
    serviceSpec('web', { ...autoscaled(1, 2), Labels, Mode }),
  );
  expect(body).toMatchObject({ message: expect.stringContaining(message) });
});
