import { expect, test } from 'vitest';
import type { ContainerSummary } from '../../../core/engine/container-summary.ts';
import { humanDuration } from '../../../functions/http/durations.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';

const pathOf = (query: string, filters = {}) =>
  `/containers/json?${query}&filters=${encodeURIComponent(JSON.stringify(filters))}`;
const list = async (sim: SimCluster, query = '', filters = {}) =>
  (await sim.docker.get(pathOf(query, filters))) as ContainerSummary[];
const slots = (containers: ContainerSummary[]) =>
  containers.map(({ Names }) => Names[0].slice(1).split('.').slice(0, 2).join('.'));

test('filters choose among the containers of every node, newest first', async () => {
  const sim = await simulate({ nodes: 2 });
  sim.defineImage('job:1', { exitCode: 3, runMs: 100 });
  await sim.docker.ok('POST', '/networks/create', { Name: 'back', Driver: 'overlay' });
  await sim.docker.create('db', {
    image: `postgres@sha256:${'a'.repeat(64)}`,
    TaskTemplate: {
      ContainerSpec: { Labels: { tier: 'data' }, Mounts: [{ Type: 'volume', Source: 'pg', Target: '/pg' }] },
    },
  });
  await sim.advance(5);
  await sim.docker.create('once', { image: 'job:1', TaskTemplate: { RestartPolicy: { Condition: 'none' } } });
  await sim.advance(5);
  await sim.docker.create('web');
  await sim.docker.create('nowhere', { TaskTemplate: { Placement: { Constraints: ['node.hostname==n9'] } } });
  await sim.advance(120);
  const [web, once, db] = await list(sim, 'all=1');
  expect([web.Status, once.Status]).toEqual(['Up 2 minutes', 'Exited (3) 2 minutes ago']);

  const cases: [string, object, string][] = [
    ['', {}, 'web.1 db.1'],
    ['all=1', {}, 'web.1 once.1 db.1'],
    ['limit=2', {}, 'web.1 once.1'],
    ['limit=-1', {}, 'web.1 db.1'],
    ['', { status: ['exited'] }, 'once.1'],
    ['all=1', { exited: ['3', '4'] }, 'once.1'],
    ['all=1', { exited: ['0'] }, ''],
    ['', { id: [db.Id.slice(0, -1)], name: ['^/db\\.\\d'] }, 'db.1'],
    ['', { name: ['^web', 'nothing'] }, 'web.1'],
    ['', { name: ['^(db|cache)\\..+'] }, 'db.1'],
    ['', { name: ['^(.*)*(.*)*!$'] }, ''],
    ['', { label: ['tier=data', 'com.docker.swarm.service.name=db'] }, 'db.1'],
    ['', { label: ['tier', 'com.docker.swarm.service.name=web'] }, ''],
    ['', { ancestor: ['docker.io/library/postgres'] }, 'db.1'],
    ['', { ancestor: ['app'] }, ''],
    ['', { ancestor: ['app:1'] }, 'web.1'],
    ['', { volume: ['pg'] }, 'db.1'],
    ['', { network: ['back'] }, ''],
    ['', { 'is-task': ['false'] }, ''],
    ['all=1', { before: [web.Names[0].slice(1)] }, 'once.1 db.1'],
    ['', { since: [once.Id], label: ['com.docker.swarm.service.name=web'] }, 'web.1'],
  ];
  for (const [query, filters, expected] of cases) {
    expect(slots(await list(sim, query, filters)).join(' '), query + JSON.stringify(filters)).toBe(expected);
  }

  const refused: [object, number, string][] = [
    [{ colour: ['red'] }, 400, "invalid filter 'colour'"],
    [{ status: ['up'] }, 400, "invalid status filter 'up'"],
    [{ exited: ['x'] }, 400, "invalid filter 'exited=x'"],
    [{ name: ['('] }, 400, 'regular expression'],
    [{ publish: ['http'] }, 400, 'such as 80'],
    [{ before: ['gone'] }, 404, 'No such container: gone'],
  ];
  for (const [filters, status, message] of refused) {
    const reply = await sim.docker.call('GET', pathOf('', filters));
    expect(reply).toMatchObject({ status, body: { message: expect.stringContaining(message) } });
  }
});

test('a long list comes whole, and leaves out what was last seen on a node that is down', async () => {
  const sim = await simulate({ nodes: 2 });
  await sim.docker.create('many', { replicas: 260 });
  await sim.docker.create('each', { Mode: { Global: {} } });
  await sim.advance(5);
  expect(new Set((await list(sim)).map(({ Names }) => Names[0])).size).toBe(262);
  await sim.docker.scale('many', 0);
  await sim.advance(5);
  await sim.node('n2').powerOff();
  await sim.advance(60);
  expect(slots(await list(sim))).toEqual([`each.${sim.node('n1').id}`]);
  expect(await list(sim, '', { status: ['dead'] })).toMatchObject([{ Status: 'Unknown (its node is down)' }]);
});

test.each([
  [0.5, 'Less than a second'],
  [59, '59 seconds'],
  [119, 'About a minute'],
  [3599, '59 minutes'],
  [3600, 'About an hour'],
  [5400, '2 hours'],
  [2 * 86_400, '2 days'],
  [20 * 86_400, '2 weeks'],
  [90 * 86_400, '3 months'],
  [800 * 86_400, '2 years'],
])('%d seconds read as %s', (seconds, words) => expect(humanDuration(seconds * 1000)).toBe(words));
