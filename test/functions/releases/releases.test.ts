import { randomBytes } from 'node:crypto';
import { describe, expect, test, vi } from 'vitest';
import { newKeys } from '../../../cli/backup/archive.ts';
import { restoreSnapshot, takeSnapshot } from '../../../cli/backup/transfer.ts';
import { needsRelease } from '../../../core/protocol/releases.ts';
import { simulate } from '../../support/sim/cluster.ts';
import {
  Deploying,
  detail,
  history,
  IN_SHOP,
  leftovers,
  outcomes,
  SHOP,
  secretNames,
  shopRelease,
} from '../../support/sim/deploying.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

async function deployed() {
  const sim = await simulate({ nodes: 1 });
  return { sim, docker: sim.docker, first: await new Deploying(sim).all('one') };
}

describe('the lock', () => {
  test('keeps a second deploy out while it is renewed, and says who holds it', async () => {
    const { sim, docker } = await deployed();
    const { Token } = await docker.ok('POST', '/starling/tokens', { Name: 'ci', Role: 'admin' });
    const [holder, rival] = [new Deploying(sim, sim.clientWith(Token)), new Deploying(sim)];
    const since = new Date(sim.clock.now()).toISOString();
    await holder.lock();
    await holder.begin();
    for (let round = 0; round < 4; round++) {
      await sim.advance(10);
      await holder.renew();
    }
    await rival.unlock();
    expect(await docker.call('PUT', rival.path)).toMatchObject({
      status: 409,
      body: {
        code: 'stack-locked',
        message: expect.stringContaining(`ci has been deploying stack shop since ${since}`),
      },
    });
    expect((await history(docker))[1]).toMatchObject({ Token: 'ci', Outcome: 'deploying' });
    await docker.ok('PUT', rival.path.replace('shop', 'blog'));
    await holder.unlock();
    expect((await rival.lock()).LastRelease).toMatchObject({ Number: 2, Outcome: 'interrupted' });
  });

  test('of a killed deploy runs out, and the run that completes it is a release though it writes nothing', async () => {
    const { sim, docker } = await deployed();
    const [killed, next] = [new Deploying(sim), new Deploying(sim)];
    await killed.lock();
    await killed.begin();
    const id = await killed.rotate('two');
    await killed.serve(id);
    await sim.advance(15);
    expect(await outcomes(docker)).toEqual(['1 succeeded', '2 interrupted']);

    expect(needsRelease([], await next.lock())).toBe(true);
    await next.begin(shopRelease('keep'));
    for (const late of [() => killed.renew(), () => killed.begin(), () => killed.rotate('x'), () => killed.finish()]) {
      await expect(late()).rejects.toThrow(/409 .*lock-lost/);
    }
    await next.finish();
    await next.unlock();
    expect(await outcomes(docker)).toEqual(['1 succeeded', '2 interrupted', '3 succeeded']);
    for (const number of [2, 3]) expect((await detail(docker, number)).Stack.Secrets[0].ID).toBe(id);
    expect(needsRelease([], await new Deploying(sim).lock())).toBe(false);
  });

  test('outlasts an outage of the control plane if nobody else takes it', async () => {
    const { sim, docker } = await deployed();
    const run = new Deploying(sim);
    await run.lock();
    await run.begin();
    await sim.stopServer();
    await sim.advance(60);
    await sim.startServer();
    await run.renew();
    expect(await outcomes(docker)).toEqual(['1 succeeded', '2 deploying']);
  });

  test.each(['begin', 'rotate', 'finish'])('that is lost just before the commit of a %s fails it', async (call) => {
    const { sim, docker, first } = await deployed();
    const slow = new Deploying(sim);
    await slow.lock();
    if (call !== 'begin') await slow.begin();
    await sim.advance(15);
    const { state } = sim.ports;
    const commit = state.commit.bind(state);
    const spy = vi.spyOn(state, 'commit').mockImplementation(async (writes) => {
      if (writes.length > 1) {
        spy.mockRestore();
        await new Deploying(sim).lock();
      }
      return commit(writes);
    });
    await expect(call === 'rotate' ? slow.rotate('two') : slow[call]()).rejects.toThrow(/lock-lost/);
    expect((await outcomes(docker)).slice(1)).toEqual(call === 'begin' ? [] : ['2 interrupted']);
    expect((await docker.get('/secrets')).map(({ ID }) => ID)).toEqual([first]);
  });
});

describe('a release', () => {
  test('has its stack and steps, and the ID of a file that it made before failing, but no hash', async () => {
    const sim = await simulate({ nodes: 0 });
    const { docker } = sim;
    const run = new Deploying(sim);
    await run.lock();
    await run.begin(shopRelease('create', { Sha256: 'a'.repeat(64) }));
    const { ID } = await docker.ok('POST', '/secrets/create', { Name: 'shop_db', Data: btoa('one') });
    const release = await run.finish('failed', 'web crashed');
    expect(release).toMatchObject({ Number: 1, Message: 'web crashed', Images: { shop_web: 'app:1' } });
    expect(await docker.get(`${SHOP}/releases`)).toEqual([release]);
    expect(await docker.get(`${SHOP}/releases/1`)).toEqual({ ...release, ...shopRelease('create', { ID }) });
  });

  test('that failed before its rotation does not claim the version of the one before', async () => {
    const { sim, docker } = await deployed();
    const run = new Deploying(sim);
    await run.lock();
    await run.begin();
    await run.finish('failed');
    expect((await detail(docker, 2)).Stack.Secrets[0].ID).toBeUndefined();
  });

  test('is the same when every call is made twice', async () => {
    const { sim, docker } = await deployed();
    const run = new Deploying(sim);
    const calls = [
      () => run.lock(),
      () => run.begin(),
      () => run.rotate('two'),
      () => run.finish(),
      () => run.unlock(),
    ];
    for (const call of calls) expect(await call()).toEqual(await call());
    expect(await outcomes(docker)).toEqual(['1 succeeded', '2 succeeded']);
    expect(await secretNames(docker)).toEqual(['shop_db', 'shop_db.v1']);
    expect(leftovers(sim).filter((key) => key.includes('loose-values'))).toEqual([]);
  });

  test('is kept among the last ten, or as the last success', async () => {
    const { sim, docker, first } = await deployed();
    const numbers = async () => (await history(docker)).map((release) => release.Number);
    for (let number = 2; number <= 13; number++) await new Deploying(sim).all(`${number}`, 'failed');
    await sim.advance(60);
    expect(await numbers()).toEqual([1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]);
    expect(await secretNames(docker)).toHaveLength(11);
    expect((await docker.get(`/secrets/${first}`)).Spec.Name).toBe('shop_db.v1');

    await new Deploying(sim).all('14');
    await sim.advance(60);
    expect(await numbers()).toEqual([5, 6, 7, 8, 9, 10, 11, 12, 13, 14]);
    expect(await secretNames(docker)).toHaveLength(10);
    await expect(detail(docker, 1)).rejects.toThrow(/404 .*no release 1/);
  });

  test('holds 500 services that do not compress into one item, and no more', async () => {
    const { sim, docker } = await deployed();
    const run = new Deploying(sim);
    await run.lock();
    const request = shopRelease();
    request.Stack.Services = Array.from({ length: 501 }, (_, at) => ({
      Spec: serviceSpec(`shop_${at}`, { Labels: { noise: randomBytes(2000).toString('base64') } }),
      DependsOn: [],
    }));
    await expect(run.begin(request)).rejects.toThrow(/400 .*up to 500 services/);
    request.Stack.Services.pop();
    await run.begin(request);
    expect((await detail(docker, 2)).Stack.Services).toEqual(request.Stack.Services);
  });

  test('is in a backup, with the versions that it needs', async () => {
    const { sim, docker, first } = await deployed();
    await new Deploying(sim).all('two');
    await sim.advance(10);
    const before = [await detail(docker, 1), await detail(docker, 2)];
    const post = async (path, body, reply) => reply.parse(await docker.ok('POST', path, body));
    const keys = newKeys('correct horse', sim.random);
    const snapshot = await sim.until(takeSnapshot(post, keys, sim.clock));
    await sim.nodes[0].stop();
    await sim.replaceServer();
    await restoreSnapshot(post, snapshot, keys);
    await sim.nodes[0].start();
    expect([await detail(docker, 1), await detail(docker, 2)]).toEqual(before);

    const run = new Deploying(sim);
    await run.lock();
    expect(await run.begin({ ...shopRelease(), RollbackTo: 1 })).toMatchObject({ Number: 3, RollbackTo: 1 });
    await run.serve(await run.rotate({ ID: first }));
    await sim.advance(10);
    expect(String(sim.running()[0].files[0].content)).toBe('one');
  });

  test('refuses calls that are out of order or malformed', async () => {
    const { sim, docker } = await deployed();
    const run = new Deploying(sim);
    await expect(docker.get('/starling/stacks/a%23b/releases')).rejects.toThrow(/400 .*stack's name/);
    await expect(docker.ok('PUT', `${SHOP}/locks/mine`)).rejects.toThrow(/400 .*lock's ID/);
    await run.lock();
    await expect(run.rotate('two')).rejects.toThrow(/409 .*begin one first/);
    await expect(run.begin(shopRelease('keep', { Name: 'x'.repeat(2000) }))).rejects.toThrow(/400 .*invalid name/);
    await run.begin();
    await expect(run.finish('deploying')).rejects.toThrow(/400 .*Outcome/);
    await run.finish('failed');
    await expect(run.finish()).rejects.toThrow(/409 .*already ended as failed/);
    await expect(run.rotate('two')).rejects.toThrow(/409 .*already ended as failed/);
  });
});

describe('when the last service is removed', () => {
  async function removeStack({ docker }) {
    const label = ['com.docker.stack.namespace=shop'];
    const secrets = await docker.get('/secrets', { label });
    for (const { ID } of await docker.get('/services', { label })) await docker.ok('DELETE', `/services/${ID}`);
    for (const { ID } of secrets) await docker.ok('DELETE', `/secrets/${ID}`);
  }

  test('as `docker stack rm` does it, nothing is left, and the sweep reads no stack again', async () => {
    const { sim, docker } = await deployed();
    await new Deploying(sim).all('two');
    await docker.create('shop_other', { Labels: IN_SHOP });
    await docker.ok('DELETE', '/services/shop_other');
    await sim.advance(10);
    expect(await history(docker)).toHaveLength(2);

    await removeStack(sim);
    await sim.advance(10);
    expect(leftovers(sim)).toEqual([]);
    const query = vi.spyOn(sim.ports.state, 'query');
    await sim.advance(120);
    expect(query.mock.calls.map(([{ pk }]) => pk)).not.toContain('stacks');
    await new Deploying(sim).all('three');
    expect(await outcomes(docker)).toEqual(['1 succeeded']);
  });

  test('under a deploy, the history stays until its lock has run out', async () => {
    const { sim, docker } = await deployed();
    await new Deploying(sim).lock();
    await removeStack(sim);
    await sim.advance(10);
    expect(await history(docker)).toHaveLength(1);
    await sim.advance(10);
    expect(leftovers(sim)).toEqual([]);
  });

  test('and the change is lost, the next deploy still counts from 1', async () => {
    const { sim, docker } = await deployed();
    await new Deploying(sim).all('two');
    await sim.advance(60);
    sim.dropsChanges = true;
    await removeStack(sim);
    sim.dropsChanges = false;
    await new Deploying(sim).all('three');
    expect(await outcomes(docker)).toEqual(['1 succeeded']);
  });

  test('and every change is lost, the sweep removes the history within an hour', async () => {
    const sim = await simulate({ nodes: 0 });
    await new Deploying(sim).all('one');
    await sim.advance(60);
    sim.dropsChanges = true;
    await removeStack(sim);
    await sim.advance(62 * 60);
    expect(leftovers(sim)).toEqual([]);
  });
});
