import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ServiceSpec } from '../../../core/engine/service-spec.ts';
import { roughly } from '../../support/arbitraries.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { serviceSpec, writeBack } from '../../support/sim/docker.ts';

const taskIds = async (docker) => (await docker.tasks('web')).map(({ ID }) => ID);

describe('a service that is read and written back', () => {
  test('keeps its tasks, with or without defaults, and so does its first spec afterwards', async () => {
    const cluster = await simulate({ nodes: 1 });
    const { docker } = cluster;
    const { ID: SecretID } = await docker.ok('POST', '/secrets/create', { Name: 'key', Data: 'YQ==' });
    const spec = serviceSpec('web', {
      replicas: 2,
      UpdateConfig: {},
      EndpointSpec: { Ports: [{ TargetPort: 80, PublishMode: 'host' }] },
      TaskTemplate: {
        RestartPolicy: {},
        ContainerSpec: {
          Privileges: { SELinuxContext: {}, Seccomp: {} },
          Mounts: [{ Source: '/a', Target: '/a' }],
          Secrets: [{ SecretID, SecretName: 'key', File: { Name: 'key' } }],
        },
      },
    });
    await docker.ok('POST', '/services/create', spec);
    const before = await taskIds(docker);
    const redeploy = () => docker.update('web', (shown) => Object.assign(shown, spec));
    const plain = () => writeBack(docker, '/services/web');
    const withDefaults = () => writeBack(docker, '/services/web', '?insertDefaults=true');

    for (const write of [plain, withDefaults, plain, plain, redeploy, withDefaults, () => docker.rollBack('web')]) {
      await write();
      await cluster.advance(10);
      expect(await taskIds(docker)).toEqual(before);
      expect((await docker.updateStatus('web'))?.State ?? '').not.toMatch(/^(updating|completed)/);
    }

    await docker.update('web', (shown) => shown.TaskTemplate.ForceUpdate++);
    await cluster.advance(10);
    expect((await docker.running('web')).filter(({ ID }) => !before.includes(ID))).toHaveLength(2);
  });

  test('gives new tasks the default that was spelled out, and replaces all for another value', async () => {
    const cluster = await simulate({ nodes: 1 });
    const { docker } = cluster;
    await docker.create('web');
    const delays = async () => (await docker.running('web')).map(({ Spec }) => Spec.RestartPolicy?.Delay);
    const setDelay = (Delay) =>
      docker.update('web', (spec) => Object.assign(spec.TaskTemplate, { RestartPolicy: { Delay } }));
    await setDelay(5e9);
    await docker.scale('web', 2);
    expect(await delays()).toEqual([undefined, 5e9]);
    await setDelay(0);
    await cluster.advance(10);
    expect(await delays()).toEqual([0, 0]);
  });

  test.each([
    ['a job', serviceSpec('web', { Mode: { ReplicatedJob: {} } })],
    ['a plugin', { Name: 'web', TaskTemplate: { Runtime: 'plugin', PluginSpec: { Remote: 'a' }, ContainerSpec: {} } }],
    ['the largest spec', serviceSpec('web', { TaskTemplate: { ContainerSpec: { Env: ['x'.repeat(130_940)] } } })],
    [
      'a profile chosen by an option',
      serviceSpec('web', {
        TaskTemplate: {
          ContainerSpec: { Privileges: { AppArmor: {} }, Labels: { 'starling.docker.security_opt': '["apparmor=a"]' } },
        },
      }),
    ],
  ])('is accepted: %s', async (_, spec) => {
    const { docker } = await simulate({ nodes: 0 });
    await docker.ok('POST', '/services/create', spec);
    for (const query of ['', '?insertDefaults=true', '']) {
      expect(await writeBack(docker, '/services/web', query)).toEqual({ Warnings: null });
    }
  });

  test('is accepted and replaces no task, whatever it was made from', async () => {
    const { docker } = await simulate({ nodes: 0 });
    const { shape } = ServiceSpec.shape.TaskTemplate.unwrap();
    const parts = fc.record({
      ContainerSpec: roughly(shape.ContainerSpec),
      RestartPolicy: fc.option(roughly(shape.RestartPolicy)),
    });
    let accepted = 0;
    for (const TaskTemplate of fc.sample(parts, { seed: 1, numRuns: 80 })) {
      if ((await docker.call('POST', '/services/create', serviceSpec('web', { TaskTemplate }))).status !== 201)
        continue;
      accepted++;
      const before = await taskIds(docker);
      await writeBack(docker, '/services/web', '?insertDefaults=true');
      expect(await taskIds(docker), JSON.stringify(TaskTemplate)).toEqual(before);
      await docker.ok('DELETE', '/services/web');
    }
    expect(accepted).toBeGreaterThan(15);
  });
});
