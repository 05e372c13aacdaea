import { expect, test } from 'vitest';
import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { Deploying } from '../../support/sim/deploying.ts';
import { serviceSpec } from '../../support/sim/docker.ts';
import { actionsOf, apply, file, network, OWN, planOf, service, stackOf } from '../../support/sim/planned-stack.ts';

const BIND = { Mounts: [{ Type: 'bind', Source: '/srv', Target: '/srv' }] };
const BLOG = { [STACK_LABEL]: 'blog' };
const lacking = (right) => ({ status: 403, body: { message: expect.stringContaining(`needs the right ${right}`) } });

async function withDeployer() {
  const cluster = await simulate({ nodes: 1 });
  const admin = cluster.docker;
  await admin.ok('POST', '/networks/create', { Name: 'proxy' });
  const grant = { Name: 'ci', Role: 'deployer', Stacks: ['shop'], Networks: ['proxy'] };
  const ci = cluster.clientWith((await admin.ok('POST', '/starling/tokens', grant)).Token);
  const update = async (name, edit, query = '') => {
    const { Spec, Version } = await ci.get(`/services/${name}`);
    edit(Spec);
    return ci.call('POST', `/services/${name}/update?version=${Version.Index}${query}`, Spec);
  };
  return { cluster, admin, ci, update };
}

test('each write of an object is confined', async () => {
  const { cluster, admin, ci, update } = await withDeployer();
  const Data = btoa('a');
  const { ID: SecretID } = await admin.ok('POST', '/secrets/create', { Name: 'blog_key', Labels: BLOG, Data });
  await ci.create('shop_web', { Labels: OWN });
  await ci.ok('POST', '/configs/create', { Name: 'shop_conf', Labels: OWN, Data });
  const { Version } = await ci.get('/configs/shop_conf');
  const Secrets = [{ SecretID, SecretName: 'blog_key', File: { Name: 'key' } }];
  const deploying = new Deploying(cluster, ci);
  await deploying.lock();

  for (const [path, body, right] of [
    ['/services/create', service('a', { container: BIND }).Spec, 'host.mount'],
    ['/services/create', service('a', { container: { Secrets } }).Spec, 'stack.other'],
    ['/services/create', service('a', { Networks: [{ Target: 'host' }] }).Spec, 'host.namespace'],
    ['/services/create', serviceSpec('blog_web', { Labels: OWN }), 'stack.other'],
    ['/secrets/create', { Name: 'blog_next', Labels: OWN, Data }, 'stack.other'],
    [`/configs/shop_conf/update?version=${Version.Index}`, { Name: 'shop_conf', Labels: BLOG }, 'stack.other'],
    ['/networks/create', network('a', { Ingress: true }), 'cluster.network'],
    ['/volumes/create', { Name: 'shop_a', Labels: OWN, DriverOpts: { device: '/' } }, 'host.mount'],
    [`${deploying.path}/release`, { Stack: stackOf([service('a', { container: BIND })]), Steps: [] }, 'host.mount'],
    [`${deploying.path}/release/secrets`, { Name: 'blog_next', Labels: OWN, Data }, 'stack.other'],
  ]) {
    expect(await ci.call('POST', path, body), path).toMatchObject(lacking(right));
  }
  expect(await update('shop_web', (spec) => Object.assign(spec, { Labels: {} }))).toMatchObject(lacking('stack.other'));
  expect(await admin.get('/services')).toMatchObject([{ Spec: { Name: 'shop_web', Labels: OWN } }]);
});

test('a deployer rotates its secret, and rolls back to the version that was set aside', async () => {
  const { cluster, ci, update } = await withDeployer();
  const SecretID = await new Deploying(cluster, ci).all('one');
  await new Deploying(cluster, ci).all('two');
  expect(await update('shop_web', () => {}, '&rollback=previous')).toMatchObject({ status: 200 });
  expect((await ci.get('/services/shop_web')).Spec.TaskTemplate.ContainerSpec.Secrets).toMatchObject([{ SecretID }]);
});

test('a service with a bind mount can be scaled, and not changed, removed, entered or run', async () => {
  const { cluster, admin, ci, update } = await withDeployer();
  await apply(admin, stackOf([service('web', { container: BIND })]));
  await admin.ok('POST', '/services/create', service('job', { container: BIND, Mode: { ReplicatedJob: {} } }).Spec);
  await cluster.advance(10);
  await ci.scale('shop_web', 2);
  await apply(ci, stackOf([service('web', { container: BIND, replicas: 3 })]));
  await cluster.advance(10);
  expect(cluster.running('shop_web')).toHaveLength(3);

  const refused = lacking('host.mount');
  const setImage = (spec) => Object.assign(spec.TaskTemplate.ContainerSpec, { Image: 'other:1' });
  expect(await update('shop_web', setImage)).toMatchObject(refused);
  expect((await planOf(ci, stackOf([]), true)).Errors).toHaveLength(2);
  const Target = 'shop_web';
  for (const [method, path, body] of [
    ['DELETE', '/services/shop_web'],
    ['POST', '/starling/services/shop_job/runs'],
    ['POST', '/starling/exec', { Target, Command: ['id'] }],
    ['POST', '/starling/exec/target', { Target }],
    ['POST', '/starling/signal', { Target, Signal: 'HUP' }],
    ['POST', '/starling/port-forward', { Target, Port: 80 }],
    ['POST', '/containers/shop_web.1/exec', { Cmd: ['id'] }],
    ['POST', '/containers/shop_web.1/kill'],
    ['POST', '/containers/shop_web.1/restart'],
    ['GET', '/containers/shop_web.1/archive?path=/'],
    ['PUT', '/containers/shop_web.1/archive?path=/'],
  ]) {
    expect(await ci.call(method, path, body), path).toMatchObject(refused);
  }
});

test('what an admin takes away stays closed in the old task and in the previous spec', async () => {
  const { cluster, admin, ci, update } = await withDeployer();
  await apply(admin, stackOf([service('web', { container: BIND, replicas: 2 })]));
  await cluster.advance(10);
  await apply(admin, stackOf([service('web', { replicas: 2, UpdateConfig: { Parallelism: 1, Delay: 600e9 } })]));
  await cluster.advance(30);
  const enter = async (slot) => (await ci.call('POST', '/starling/exec/target', { Target: `shop_web.${slot}` })).status;
  expect([await enter(1), await enter(2)].sort()).toEqual([200, 403]);
  expect(await update('shop_web', () => {}, '&rollback=previous')).toMatchObject(lacking('host.mount'));
  const exec = { Cmd: ['id'], Privileged: true };
  expect(await ci.call('POST', '/containers/shop_web.1/exec', exec)).toMatchObject(lacking('host.privilege'));
});

test("an admin's stored login does not follow a deployer to another repository", async () => {
  const { admin, update } = await withDeployer();
  const login = { 'X-Registry-Auth': btoa(JSON.stringify({ username: 'a', password: 'b' })) };
  await admin.ok('POST', '/services/create', service('web', { image: 'registry.test/shop:1' }).Spec, login);
  const warningsOf = async (Image) =>
    (await update('shop_web', (spec) => Object.assign(spec.TaskTemplate.ContainerSpec, { Image }))).body.Warnings;
  expect(await warningsOf('registry.test/shop:2')).toBeNull();
  expect(await warningsOf('registry.test/blog:2')).toEqual([expect.stringContaining('registry.test/shop was dropped')]);
});

test('a plan reports every refusal, and a stack on a shared network settles', async () => {
  const { ci } = await withDeployer();
  const services = [service('a', { container: BIND }), service('b', { container: { CapabilityAdd: ['SYS_ADMIN'] } })];
  const bad = stackOf(services, { Secrets: [file('key', 'one', { Name: 'key' })] });
  expect((await planOf(ci, bad)).Errors).toEqual([
    expect.stringMatching(/^secret key: Name needs the right stack.other/),
    expect.stringMatching(/^service shop_a: .*Mounts\[0\].Type needs the right host.mount/),
    expect.stringMatching(/^service shop_b: .*CapabilityAdd\[0\] needs the right host.privilege/),
  ]);

  const Networks = ['proxy', 'shop_default'].map((Target) => ({ Target, Aliases: ['web'] }));
  const good = stackOf([service('web', { replicas: 0, template: { Networks } })], { Networks: [network('default')] });
  const warning = 'the alias web is left out on the shared network proxy; use the name shop_web there';
  expect((await planOf(ci, good)).Warnings).toEqual([`service shop_web: ${warning}`]);
  expect(
    (await ci.ok('POST', '/services/create', service('web', { template: { Networks: [Networks[0]] } }).Spec)).Warnings,
  ).toEqual([warning]);
  await apply(ci, good);
  expect((await planOf(ci, good)).Warnings).toEqual([]);
  const written = (await ci.get('/services/shop_web')).Spec.TaskTemplate.Networks;
  expect(written.map(({ Aliases }) => Aliases)).toEqual([undefined, ['web']]);
  expect(actionsOf(await planOf(ci, good))).toEqual(['keep shop_default', 'keep shop_web']);
});

test('the audit trail has a plan that is refused, and the name of a secret that is rotated', async () => {
  const { cluster, admin, ci } = await withDeployer();
  await planOf(ci, stackOf([service('a')]));
  await planOf(ci, stackOf([service('a', { container: BIND })]));
  await new Deploying(cluster, ci).all('one');
  await new Deploying(cluster, ci).all('two');
  const { Entries } = await admin.get('/starling/audit?token=ci');
  const through = (end) => Entries.filter(({ Route }) => Route.endsWith(end));
  expect(through('/plan')).toMatchObject([{ Object: 'shop', Outcome: 'refused' }]);
  expect(through('/release/secrets')[0]).toMatchObject({ Object: 'shop_db', Stack: 'shop', Outcome: 'ok' });
});

test("a deployer's release holds no alias that was left out, since an admin may roll back to it", async () => {
  const { cluster, admin, ci } = await withDeployer();
  const deploying = new Deploying(cluster, ci);
  await deploying.lock();
  const Stack = stackOf([service('db', { template: { Networks: [{ Target: 'proxy', Aliases: ['db'] }] } })]);
  await ci.ok('POST', `${deploying.path}/release`, { Stack, Steps: [] });
  const [{ Spec }] = (await admin.get('/starling/stacks/shop/releases/1')).Stack.Services;
  expect(Spec.TaskTemplate.Networks).toEqual([{ Target: 'proxy' }]);
});
