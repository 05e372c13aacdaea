import { describe, expect, test } from 'vitest';
import { controllerWith } from '../../../agent/worker/dependencies.ts';
import { AGENT_API, AUTH_SECRET } from '../../../core/protocol/agent.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

test('the secret that auth names must exist, stays while it is named, and goes to its own tasks alone', async () => {
  const sim = await simulate({ nodes: 1 });
  const { docker } = sim;
  const spec = serviceSpec('web', { TaskTemplate: { ContainerSpec: { Labels: { 'starling.docker.auth': 'login' } } } });
  expect((await docker.call('POST', '/services/create', spec)).body.message).toMatch(/secret not found: login$/);

  await docker.ok('POST', '/secrets/create', { Name: 'Login', Data: btoa('the login') });
  await docker.ok('POST', '/configs/create', { Name: 'login', Data: btoa('no login') });
  await docker.ok('POST', '/services/create', spec);
  await docker.create('other');
  await sim.advance(1);
  const fetchFor = async (service: string) => {
    const [{ ID }] = await docker.running(service);
    return sim.clientWith(sim.node('n1').secret).call('GET', `${AGENT_API}/tasks/${ID}/files/${AUTH_SECRET}`);
  };
  expect((await fetchFor('web')).body.data).toBe(btoa('the login'));
  expect((await fetchFor('other')).status).toBe(404);
  expect(sim.running('web')[0].files).toEqual([]);

  await docker.ok('DELETE', '/configs/login');
  expect((await docker.call('DELETE', '/secrets/Login')).body.message).toMatch(/in use by the following service: web/);
  await docker.ok('DELETE', '/services/web');
  await docker.ok('DELETE', '/secrets/Login');
});

test('a container of no task is removed while the agent runs', async () => {
  const sim = await simulate({ nodes: 1 });
  await sim.docker.create('web');
  await sim.advance(1);
  const { engine } = sim.node('n1');
  const [own] = engine.running();
  await controllerWith([], engine, { ...own.task, id: 'stray' }).prepare(new AbortController().signal);
  expect(engine.containers()).toHaveLength(2);
  await sim.advance(60);
  expect(engine.containers()).toEqual([own]);
});

describe('a service whose runtime is plugin', () => {
  const specOf = (plugin: object = {}, template: object = {}, service: object = {}) => ({
    Name: 'tool',
    TaskTemplate: { Runtime: 'plugin', PluginSpec: { remote: 'r.test/tool:1', ...plugin }, ...template },
    ...service,
  });

  test('is global, and waits for nodes that were started with --experimental', async () => {
    const sim = await simulate({ nodes: [{}, { Experimental: true }] });
    expect((await sim.docker.ok('POST', '/services/create', specOf())).Warnings).toBeNull();
    await sim.advance(1);
    expect((await sim.docker.get('/services/tool')).Spec.Mode).toEqual({ Global: {} });
    const statusOn = async (node: string) =>
      (await sim.docker.tasks('tool', { runtime: ['plugin'], node: [node] }))[0].Status;
    expect(await statusOn('n1')).toMatchObject({
      State: 'pending',
      Err: expect.stringContaining('the plugin runtime needs starling-agent --experimental on 1 node'),
    });
    expect((await statusOn('n2')).State).not.toBe('pending');

    sim.node('n1').engine.description.Experimental = true;
    await sim.advance(35);
    expect((await statusOn('n1')).State).not.toBe('pending');
  });

  test('is refused when its spec is wrong', async () => {
    const { docker } = await simulate({ nodes: 0 });
    const refusals: [object, string][] = [
      [specOf({}, { PluginSpec: undefined }), 'plugin spec must be set'],
      [specOf({}, { ContainerSpec: { Image: 'app:1' } }), 'mismatched Runtime'],
      [specOf({}, { Runtime: 'container' }), 'mismatched Runtime'],
      [specOf({}, {}, { Mode: { Replicated: {} } }), 'plugins must use global mode'],
      [specOf({}, {}, { UpdateConfig: { Order: 'start-first' } }), 'must be stop-first'],
      [specOf({}, {}, { EndpointSpec: { Ports: [{ TargetPort: 80 }] } }), 'publishes no port'],
      [specOf({ remote: '' }), 'Remote must name a plugin'],
      [specOf({ name: 'My Tool' }), 'Name must be'],
      [specOf({ env: ['DEBUG'] }), 'Env[0] must be NAME=VALUE'],
      [specOf({ env: ['A=1', 'A=2'] }), 'sets A twice'],
      [specOf({ privileges: [{ value: ['host'] }] }), 'needs its Name'],
      [specOf({ disabled: 'yes' }), 'PluginSpec.Disabled'],
    ];
    for (const [spec, message] of refusals) {
      expect(await docker.call('POST', '/services/create', spec)).toMatchObject({
        status: 400,
        body: { message: expect.stringContaining(message) },
      });
    }
  });
});
