import { describe, expect, test } from 'vitest';
import { AGENT_API, AUTH_SECRET } from '../../../core/protocol/agent.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { Deploying, IN_SHOP, leftovers, secretNames, shopRelease } from '../../support/sim/deploying.ts';

const contentIn = (sim, service = 'shop_web') => sim.running(service).map(({ files }) => String(files.at(-1).content));

/** The second release of `shop` has begun. */
async function deploying(request = shopRelease()) {
  const sim = await simulate({ nodes: 1 });
  const first = await new Deploying(sim).all('one');
  const run = new Deploying(sim);
  await run.lock();
  await run.begin(request);
  return { sim, docker: sim.docker, run, first };
}

test('the new version has the plain name, where `docker stack deploy` finds the same content', async () => {
  const { docker, run, first } = await deploying();
  const second = await run.rotate('two');
  const Spec = { Name: 'shop_db', Labels: IN_SHOP };
  expect(await docker.get('/secrets/shop_db')).toMatchObject({ ID: second, Spec });
  expect((await docker.get(`/secrets/${first}`)).Spec).toEqual({ Name: 'shop_db.v1', Labels: {} });
  await docker.ok('POST', `/secrets/${second}/update?version=1`, { ...Spec, Data: btoa('two') });
});

test('a service that names the old version keeps working, and can be updated and rolled back', async () => {
  const { sim, docker, run, first } = await deploying();
  const template = { Name: 'conf', Data: btoa('<{{secret "db"}}>'), Templating: { Name: 'golang' } };
  const { ID: ConfigID } = await docker.ok('POST', '/configs/create', template);
  const Configs = [{ ConfigID, ConfigName: 'conf', File: { Name: 'conf' } }];
  const second = await run.rotate('two');
  await docker.update('shop_web', (spec) => Object.assign(spec.TaskTemplate.ContainerSpec, { Configs }));
  await sim.advance(10);
  await sim.exit((await docker.running('shop_web'))[0], 1);
  await sim.advance(1);
  expect(contentIn(sim)).toEqual(['<one>']);

  await run.serve(second);
  await sim.advance(10);
  expect(contentIn(sim)).toEqual(['<two>']);
  await docker.rollBack('shop_web');
  await sim.advance(10);
  expect(contentIn(sim)).toEqual(['<one>']);
  await expect(docker.ok('DELETE', `/secrets/${first}`)).rejects.toThrow(/in use/);
});

test('the `auth` option names the secret alone, so the next pull has the new login', async () => {
  const { sim, docker, run } = await deploying();
  await docker.create('private', {
    TaskTemplate: { ContainerSpec: { Labels: { 'starling.docker.auth': 'shop_db' } } },
  });
  await run.rotate('two');
  const [{ ID }] = await docker.running('private');
  const login = await sim.clientWith(sim.nodes[0].secret).get(`${AGENT_API}/tasks/${ID}/files/${AUTH_SECRET}`);
  expect(login).toMatchObject({ data: btoa('two') });
});

test('an earlier version gets its name and labels back', async () => {
  const { docker, run, first } = await deploying();
  const second = await run.rotate('two');
  for (let repeat = 0; repeat < 2; repeat++) expect(await run.rotate({ ID: first })).toBe(first);
  expect(await docker.get('/secrets/shop_db')).toMatchObject({ ID: first, Spec: { Labels: IN_SHOP } });
  expect((await docker.get('/secrets/shop_db.v2')).ID).toBe(second);
  expect((await docker.call('GET', '/secrets/shop_db.v1')).status).toBe(404);
});

test('a config with the longest name gets a free one that fits, also when only its templating changes', async () => {
  const Name = 'c'.repeat(64);
  const request = shopRelease();
  request.Stack.Configs.push({ Name, Labels: IN_SHOP });
  const { docker, run } = await deploying(request);
  await docker.ok('POST', '/configs/create', { Name: `${'C'.repeat(61)}.v1`, Data: btoa('taken') });
  const first = await run.rotate({ Name, Data: btoa('x') }, 'configs');
  await run.rotate({ Name, Data: btoa('x'), Templating: { Name: 'golang' } }, 'configs');
  expect((await docker.get(`/configs/${first}`)).Spec.Name).toBe(`${'c'.repeat(61)}.v2`);
  expect((await docker.get(`/configs/${Name}`)).Spec.Templating).toEqual({ Name: 'golang' });
});

test('a pruned secret gives up its name, and a rollback can have it back', async () => {
  const { docker, run, first } = await deploying();
  const prune = () => docker.ok('DELETE', `${run.path}/release/secrets/shop_db`);
  await expect(prune()).rejects.toThrow(/409 .*in use by shop_web/);
  await docker.update('shop_web', (spec) => Object.assign(spec.TaskTemplate.ContainerSpec, { Secrets: [] }));
  await prune();
  await prune();
  expect(await secretNames(docker)).toEqual(['shop_db.v1']);
  await run.serve(await run.rotate({ ID: first }));
  expect(await secretNames(docker)).toEqual(['shop_db']);
});

test('a bad rotation is refused, and changes nothing', async () => {
  const request = shopRelease();
  request.Stack.Secrets.push({ Name: 'theirs', Labels: {} });
  const { sim, docker, run } = await deploying(request);
  const { ID } = await docker.ok('POST', '/secrets/create', { Name: 'theirs', Data: btoa('x') });
  const before = leftovers(sim);
  for (const [rotation, message] of [
    [{}, /400 .*either Data or the ID/],
    [{ ID, Data: 'eA==' }, /400 .*either Data or the ID/],
    [{ Data: '' }, /400 .*larger than 0/],
    [{ ID }, /404 .*no earlier version/],
    [{ ID: 'x'.repeat(2000) }, /404 .*no earlier version/],
    [{ Name: 'theirs', Data: 'eQ==' }, /409 .*does not belong to stack shop/],
    [{ Name: 'unlisted', Data: 'eA==' }, /400 .*release 2 has no secret unlisted/],
  ] as const) {
    await expect(run.rotate(rotation)).rejects.toThrow(message);
  }
  expect(leftovers(sim)).toEqual(before);
});

describe('a version that no release needs', () => {
  /** A service outside the stack uses the first version, and the stack is then removed. */
  async function borrowed() {
    const { sim, docker, run, first } = await deploying();
    sim.defineImage('app:bad', { pullError: 'denied' });
    const Secrets = [{ SecretID: first, SecretName: 'shop_db', File: { Name: 'db' } }];
    await docker.create('guest', { TaskTemplate: { ContainerSpec: { Secrets } } });
    await run.rotate('two');
    await run.unlock();
    const update = (change) => docker.update('guest', (spec) => Object.assign(spec.TaskTemplate.ContainerSpec, change));
    const namesWithoutStack = async () => {
      await docker.ok('DELETE', '/services/shop_web');
      await sim.advance(40);
      return secretNames(docker);
    };
    return { sim, docker, update, namesWithoutStack };
  }

  test('stays for a spec', async () => {
    expect(await (await borrowed()).namesWithoutStack()).toContain('shop_db.v1');
  });

  test('stays for a volume', async () => {
    const { sim, docker, run } = await deploying();
    const AccessMode = { Scope: 'single', Sharing: 'none', MountVolume: {} };
    const ClusterVolumeSpec = { AccessMode, Secrets: [{ Key: 'password', Secret: 'shop_db' }] };
    await docker.ok('POST', '/volumes/create', { Name: 'data', Driver: 'disks', ClusterVolumeSpec });
    await run.rotate('two');
    await run.unlock();
    await docker.ok('DELETE', '/services/shop_web');
    await sim.advance(40);
    expect(await secretNames(docker)).toEqual(['shop_db', 'shop_db.v1']);
  });

  test('stays for a previous spec', async () => {
    const { sim, update, namesWithoutStack } = await borrowed();
    await update({ Secrets: [] });
    await sim.advance(20);
    expect(await namesWithoutStack()).toContain('shop_db.v1');
  });

  test('stays for a running task, and goes after it', async () => {
    const { sim, docker, update, namesWithoutStack } = await borrowed();
    await update({ Image: 'app:bad', Secrets: [] });
    await update({ Env: ['A=1'] });
    expect(await namesWithoutStack()).toContain('shop_db.v1');
    expect(contentIn(sim, 'guest')).toEqual(['one']);
    await update({ Image: 'app:2' });
    await sim.advance(60);
    expect(await secretNames(docker)).toEqual(['shop_db']);
  });
});
