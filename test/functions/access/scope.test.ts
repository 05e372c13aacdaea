import { expect, test } from 'vitest';
import { unpack } from '../../../core/protocol/events/batch.ts';
import type { EventPage } from '../../../core/protocol/events/poll.ts';
import { allRoutes } from '../../../functions/app/routes.ts';
import { type DockerClient, serviceSpec } from '../../support/sim/docker.ts';
import { fileSpec, labelsOf, twoTeams, volumeSpec } from './two-teams.ts';

type Team = Awaited<ReturnType<typeof twoTeams>>['shop'];

const NO_STACK = { Networks: [], Volumes: [], Secrets: [], Configs: [], Services: [] };
const filters = (given: object) => `filters=${encodeURIComponent(JSON.stringify(given))}`;

/** Every way to name the team's object in a path. */
function referencesIn(path: string, team: Team): string[] {
  const { stack, task } = team;
  const tasks = [task, `${stack}_web.1.${task}`];
  if (path.includes('/runs')) return [team.job, `${stack}_job`];
  const byKind = {
    services: [team.service, `${stack}_web`],
    tasks,
    containers: [...tasks, `${stack}_web.1`],
    exec: [task + 'e'.repeat(64)],
    networks: [team.network, `${stack}_default`],
    volumes: [team.volume, `${stack}_data`],
    secrets: [team.secret, `${stack}_key`],
    configs: [team.config, `${stack}_conf`],
  };
  return byKind[/(\w+)\/:id/.exec(path)?.[1]] ?? [`${stack}_web`, `${stack}_web.1`, task];
}

/** One that is good enough to get as far as the object. */
function bodyFor(path: string, { stack }: Team, reference: string): object {
  const bodies: [RegExp, object][] = [
    [/^\/services/, serviceSpec(`${stack}_new`, { Labels: labelsOf(stack) })],
    [/^\/(secrets|configs)/, fileSpec(stack, 'new')],
    [/^\/networks/, { Name: `${stack}_new`, Labels: labelsOf(stack), Driver: 'overlay' }],
    [/^\/volumes\/create/, volumeSpec(stack, 'new')],
    [/^\/containers/, { Cmd: ['true'] }],
    [/^\/starling\/exec$/, { Target: reference, Command: ['true'] }],
    [/\/exec\/target$/, { Target: reference }],
    [/\/signal$/, { Target: reference, Signal: 'SIGUSR1' }],
    [/\/port-forward$/, { Target: reference, Port: 80 }],
    [/\/plan$/, { Stack: NO_STACK, Prune: false }],
    [/\/release$/, { Stack: NO_STACK, Steps: [] }],
    [/\/finish$/, { Outcome: 'failed' }],
    [/\/release\/\w+s$/, fileSpec(stack, 'new')],
  ];
  return bodies.find(([pattern]) => pattern.test(path))?.[1] ?? {};
}

function callsOn({ method, path }, team: Team): [string, string, object | undefined][] {
  return referencesIn(path, team).map((reference) => {
    const parts = { id: reference, stack: team.stack, lock: 'a'.repeat(25), name: `${team.stack}_key` };
    const filled = path.replace(/:(\w+)/g, (_, name) => parts[name] ?? '1');
    return [method, `${filled}?stdout=1`, method === 'GET' ? undefined : bodyFor(path, team, reference)];
  });
}

/** Removals come last, so that the other calls find their objects. */
const objectRoutesOf = ({ context }) =>
  allRoutes(context)
    .filter(({ scoping }) => scoping === 'admits')
    .sort((a, b) => Number(a.method === 'DELETE') - Number(b.method === 'DELETE'));

const tracesOf = (team: Team, text: string) => Object.values(team).filter((word) => text.includes(word));

test.for(['deployer', 'stack viewer'])("every route with an object refuses a %s another stack's", async (who) => {
  const { cluster, bank, clients } = await twoTeams();
  for (const route of objectRoutesOf(cluster)) {
    for (const call of callsOn(route, bank)) {
      const { status, body } = await clients[who].call(...call);
      const message = expect.stringContaining(`lacks the right ${route.action}`);
      expect({ call, status, body }).toEqual({ call, status: 403, body: { message } });
      expect(tracesOf(bank, body.message)).toEqual([]);
    }
  }
});

test.for([
  ['deployer', 'shop', 'changes'],
  ['stack viewer', 'shop', 'reads'],
  ['viewer', 'bank', 'reads'],
  ['manager', 'bank', 'changes'],
  ['admin', 'bank', 'changes'],
  ['socket', 'bank', 'changes'],
])('every route with an object lets the %s at those of %s, for %s', async ([who, stack, right]) => {
  const world = await twoTeams();
  for (const route of objectRoutesOf(world.cluster)) {
    const isAllowed = right === 'changes' || route.action.endsWith('.read');
    for (const call of callsOn(route, world[stack])) {
      const { status, body } = await world.cluster.until<{ status; body }>(world.clients[who].call(...call));
      expect(status !== 403, `${call[0]} ${call[1]}: ${JSON.stringify(body)}`).toBe(isAllowed);
    }
  }
});

/** All that a route with no object of its own shows, as text. */
async function shownBy({ cluster }, client: DockerClient, method: string, path: string): Promise<string> {
  const until = Math.floor(cluster.clock.now() / 1000);
  if (path === '/starling/events') {
    const { batches } = (await client.get(`${path}?since=0&withTasks=true`)) as EventPage;
    return JSON.stringify(batches.flatMap(({ batch }) => unpack(batch)));
  }
  const queries = {
    '/events': [`until=${until}`, `until=${until}&${filters({ type: ['task'] })}`],
    '/tasks': ['', filters({ node: ['n1'] })],
    '/services': ['status=1'],
    '/containers/json': ['all=1'],
  };
  const replies = [];
  for (const query of queries[path] ?? ['']) {
    const response = await client.send(`${path.replace(':id', 'n1')}?${query}`, { method });
    replies.push(await cluster.until(response.text()));
  }
  return replies.join();
}

test("every list shows a limited token its own stack and nothing of another's, whoever asked before", async () => {
  const world = await twoTeams();
  const { cluster, shop, bank, admin } = world;
  // The cluster's diagnosis names only services in trouble.
  for (const { stack } of [shop, bank]) {
    const Placement = { Constraints: ['node.hostname==none'] };
    await admin.create(`${stack}_stuck`, { Labels: labelsOf(stack), TaskTemplate: { Placement } });
  }
  await cluster.advance(60);
  const lists = allRoutes(cluster.context).filter(({ scoping, method }) => scoping === 'filters' && method === 'GET');
  for (const { path } of lists) {
    for (const [who, client] of Object.entries(world.clients)) {
      const text = await shownBy(world, client, 'GET', path);
      const seen = [shop, bank].filter((team) => tracesOf(team, text).length > 0).map(({ stack }) => stack);
      expect(seen, `${who}: ${path}`).toEqual(/^(deployer|stack viewer)$/.test(who) ? ['shop'] : ['shop', 'bank']);
    }
  }
});

test("a prune is the one list that writes, and takes only the stack's own networks", async () => {
  const { cluster, deployer, admin } = await twoTeams();
  const writing = allRoutes(cluster.context).filter(({ scoping, method }) => scoping === 'filters' && method !== 'GET');
  expect(writing.map(({ path }) => path)).toEqual(['/networks/prune']);
  for (const name of ['shop_web', 'bank_web']) await admin.ok('DELETE', `/services/${name}`);
  await cluster.advance(30);
  expect(await deployer.ok('POST', '/networks/prune')).toEqual({ NetworksDeleted: ['shop_default'] });
});

test('the routes that all tokens share say nothing of a stack, and hide the join tokens', async () => {
  const world = await twoTeams();
  for (const { method, path, scoping } of allRoutes(world.cluster.context)) {
    if (scoping !== 'common') continue;
    const text = await shownBy(world, world.deployer, method, path);
    expect([...tracesOf(world.bank, text), ...(text.match(/SWMTKN/) ?? [])], path).toEqual([]);
  }
});

test("a shared network can be read but not removed, and lists only the stack's own services", async () => {
  const { deployer, admin } = await twoTeams();
  const members = async (client) => Object.keys((await client.get('/networks/proxy?verbose=1')).Services).sort();
  expect([await members(admin), await members(deployer)]).toEqual([['bank_web', 'shop_web'], ['shop_web']]);
  expect((await deployer.get('/networks')).map(({ Name }) => Name).sort()).toEqual(['proxy', 'shop_default']);
  expect((await deployer.call('DELETE', '/networks/proxy')).status).toBe(403);
});

test("the start of an ID matches nothing of another stack's", async () => {
  const { deployer, admin, bank, shop } = await twoTeams();
  const pathsOf = (team: Team) => [
    ...['service', 'task', 'network', 'volume', 'secret', 'config'].map(
      (kind) => `/${kind}s/${team[kind].slice(0, 24)}`,
    ),
    `/containers/json?${filters({ before: [team.container] })}`,
  ];
  const statuses = (client, team) =>
    Promise.all(pathsOf(team).map(async (path) => (await client.call('GET', path)).status));
  expect(await statuses(admin, bank)).toEqual(Array(7).fill(200));
  expect(await statuses(deployer, shop)).toEqual(Array(7).fill(200));
  expect(await statuses(deployer, bank)).toEqual(Array(7).fill(404));
  expect((await deployer.call('GET', `/tasks?${filters({ service: ['bank_web'] })}`)).status).toBe(403);
});

test("a refusal, or a plan's error, names another stack's object only to an admin", async () => {
  const { cluster, deployer, admin, shop } = await twoTeams();
  const Labels = labelsOf('shop');
  const Secrets = [{ SecretID: shop.secret, SecretName: 'shop_key', File: { Name: 'key', UID: '0', GID: '0' } }];
  const Mounts = [{ Type: 'cluster', Source: 'shop_data', Target: '/data' }];
  const TaskTemplate = { ContainerSpec: { Secrets, Mounts }, Networks: [{ Target: shop.network }] };
  await admin.create('bank_guest', { Labels: labelsOf('bank'), TaskTemplate });
  await cluster.advance(5);
  await admin.create('shop_lent', { Labels: labelsOf('bank'), replicas: 0 });
  const Spec = serviceSpec('shop_new', { Labels, EndpointSpec: { Ports: [{ TargetPort: 80, PublishedPort: 8002 }] } });
  const plan = (parts) => ['POST', '/starling/stacks/shop/plan', { Stack: { ...NO_STACK, ...parts }, Prune: false }];
  for (const [words, ...call] of [
    ['in use by another service', 'POST', '/services/create', Spec],
    ['in use by a service', 'DELETE', '/secrets/shop_key'],
    ['in use by a service', 'DELETE', '/volumes/shop_data'],
    ['in use by a service', 'DELETE', '/networks/shop_default'],
    ['in use by another service', ...plan({ Services: [{ Spec, DependsOn: [] }] })],
    ["is not this stack's", ...plan({ Services: [{ Spec: serviceSpec('shop_lent', { Labels }), DependsOn: [] }] })],
  ]) {
    const told = async (client) => JSON.stringify((await client.call(...call)).body);
    expect(await told(admin)).toContain('bank');
    expect(await told(deployer)).toContain(words);
    expect(await told(deployer)).not.toContain('bank');
  }
});

test('the tasks of a service that an admin moves to another stack go with it', async () => {
  const { deployer, admin, shop } = await twoTeams();
  await admin.update('shop_web', (spec) => Object.assign(spec.Labels, labelsOf('bank')));
  expect((await deployer.call('GET', `/tasks/${shop.task}`)).status).toBe(403);
  expect(JSON.stringify(await deployer.get('/tasks'))).not.toContain(shop.task);
});

test("a deployer may not give options to ps, which runs on the task's host", async () => {
  const { deployer } = await twoTeams();
  const { status, body } = await deployer.call('GET', '/containers/shop_web.1/top?ps_args=aux');
  expect([status, body]).toEqual([403, { message: expect.stringContaining('host.read') }]);
});
