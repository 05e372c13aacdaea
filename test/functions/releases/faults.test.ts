import { expect, test } from 'vitest';
import { sleep } from '../../../core/util/clock.ts';
import { messageOf } from '../../../core/util/log.ts';
import { readValue } from '../../../functions/secrets/vault.ts';
import { Conflict } from '../../../functions/store/store.ts';
import { deployFaultyCloud } from '../../support/faults/faulty-cloud.ts';
import { InjectedFault, Weather } from '../../support/faults/weather.ts';
import { SimCluster } from '../../support/sim/cluster.ts';
import { Deploying, detail, history, leftovers, secretNames } from '../../support/sim/deploying.ts';
import { DockerClient } from '../../support/sim/docker.ts';
import { seededRandom } from '../../support/sim/random.ts';

const RUNS_EACH = 10;

/** Three deploys race on torn reads, lost replies and skewed clocks, and each is killed now and then. */
test.each([1, 2, 3])('racing deploys leave a truthful history (seed %i)', async (seed) => {
  const sim = new SimCluster(seededRandom(seed), (ports) => deployFaultyCloud(ports, weather));
  const weather = new Weather(sim.clock, sim.random);
  await sim.startServer();
  const { docker } = sim;
  const { Token } = await docker.ok('POST', '/starling/tokens', { Name: 'ci', Role: 'admin' });
  const persistent = new DockerClient(async (path, init) => {
    for (;;) {
      const response = await sim.fetch(path, { ...init, headers: { Authorization: `Bearer ${Token}` } });
      if (response.status < 500) return response;
      await sleep(sim.clock, 200);
    }
  });
  await new Deploying(sim).all('release 1');

  const begun = [1];
  const succeeded = [1];
  const deployOnce = async () => {
    const run = new Deploying(sim, persistent);
    await run.lock();
    const { Number: number } = await run.begin();
    begun.push(number);
    if (weather.strikes(8)) return;
    // Long enough, at times, to lose the lock.
    await weather.lag(4, 20_000);
    await run.rotate(`release ${number}`);
    if (weather.strikes(8)) return;
    await run.finish();
    succeeded.push(number);
    await run.unlock();
  };
  const deployOften = async () => {
    for (let runs = 0; runs < RUNS_EACH; await sleep(sim.clock, sim.random(2000))) {
      const refusal = await deployOnce().then(() => '', messageOf);
      expect(refusal).toMatch(/^$|stack-locked|lock-lost/);
      if (!refusal.includes('stack-locked')) runs++;
    }
  };
  weather.isStormy = true;
  const racing = Promise.all([deployOften(), deployOften(), deployOften()]);
  await Promise.all([racing, sim.advance(900)]);
  weather.isStormy = false;
  await sim.advance(62 * 60);

  expect(begun).toEqual(begun.map((_, at) => at + 1));
  const kept = await history(docker);
  expect(kept.slice(-10).map((release) => release.Number)).toEqual(begun.slice(-10));
  const needed = new Set([
    (await docker.get('/services/shop_web')).Spec.TaskTemplate.ContainerSpec.Secrets[0].SecretID,
  ]);
  for (const { Number: number, Outcome } of kept) {
    expect(Outcome).toBe(succeeded.includes(number) ? 'succeeded' : 'interrupted');
    const [{ ID }] = (await detail(docker, number)).Stack.Secrets;
    if (ID === undefined && Outcome === 'interrupted') continue;
    expect(String(await readValue(sim.context, ID))).toBe(`release ${number}`);
    needed.add(ID);
  }
  expect((await docker.get('/secrets')).map(({ ID }) => ID).sort()).toEqual([...needed].sort());
  expect(await secretNames(docker)).toContain('shop_db');

  await docker.ok('DELETE', '/services/shop_web');
  await docker.ok('DELETE', '/secrets/shop_db');
  await sim.advance(60);
  expect(leftovers(sim)).toEqual([]);
  const isOurs = ({ level, fields: { err } }) =>
    level === 'error' && !(err instanceof InjectedFault || err instanceof Conflict);
  expect(sim.logged.filter(isOurs)).toEqual([]);
});
