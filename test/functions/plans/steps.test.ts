import { describe, expect, test, vi } from 'vitest';
import { simulate } from '../../support/sim/cluster.ts';
import { writeBack } from '../../support/sim/docker.ts';
import { simulateOverlays } from '../../support/sim/overlays.ts';
import {
  actionsOf,
  apply,
  createFile,
  file,
  largeStack,
  mounted,
  network,
  OWN,
  planOf,
  publishing,
  service,
  stackOf,
} from '../../support/sim/planned-stack.ts';

test('a new stack is created in dependency order, and planning it writes nothing', async () => {
  const { cluster } = await simulateOverlays();
  const stack = stackOf(
    [service('web', { after: ['db'], container: mounted('shop_key'), ...publishing(80) }), service('db')],
    { Networks: [network('default')], Secrets: [file('key', 'one')], Configs: [file('site', 'two')] },
  );
  const commits = [cluster.ports.state, cluster.ports.auxiliary].map((table) => vi.spyOn(table, 'commit'));
  const plan = await planOf(cluster.docker, stack);
  expect(actionsOf(plan)).toEqual(['default', 'key', 'site', 'db', 'web'].map((name) => `create shop_${name}`));
  expect(plan).toMatchObject({ Errors: [], Warnings: [] });
  for (const commit of commits) expect(commit).not.toHaveBeenCalled();
});

test('an unchanged stack is kept, though a client has spelt out defaults and forced an update', async () => {
  const { cluster } = await simulateOverlays();
  const { docker } = cluster;
  await createFile(docker, 'secret', 'key', 'one');
  const stack = largeStack(2, 'app:1');
  await apply(docker, stack);
  await writeBack(docker, '/services/shop_s0', '?insertDefaults=true');
  await docker.update('shop_s1', (spec) => Object.assign(spec.TaskTemplate, { ForceUpdate: 4 }));
  expect(actionsOf(await planOf(docker, stack))).toEqual(
    ['default', 'key', 's0', 's1'].map((name) => `keep shop_${name}`),
  );
});

describe('a change is named, and restarts as many tasks as the plan says', () => {
  const container = { Env: ['A=1', 'B=2'], Mounts: [{ Type: 'volume', Source: 'data', Target: '/data' }] };
  const within = (fields: object) => ({ container: { ...container, ...fields } });
  const hidden = '(hidden)';
  test.each([
    [{ image: 'app:2' }, 3, [['Image', 'app:1', 'app:2']]],
    [{ replicas: 5 }, 0, [['Replicas', '3', '5']]],
    [{ Mode: { Replicated: { Replicas: 3 } }, Labels: { tier: '' } }, 0, [['Labels.tier', undefined, '']]],
    [{ UpdateConfig: { Parallelism: 1, Delay: 2e9 } }, 0, [['UpdateConfig.Delay', undefined, '2s']]],
    [
      within({ Env: ['A=3', 'C'] }),
      3,
      [
        ['Env.A', hidden, hidden],
        ['Env.C', undefined, hidden],
        ['Env.B', hidden, undefined],
      ],
    ],
    [within({ Env: ['B=2', 'A=1'] }), 3, [['Env (order)', '["A","B"]', '["B","A"]']]],
    [within({ Args: ['--password', 'x'] }), 3, [['Args', undefined, hidden]]],
    [within({ Init: false }), 3, [['Init', undefined, 'false']]],
    [within({ Labels: { a: 'b' } }), 3, [['Container.Labels.a', undefined, 'b']]],
    [within({ Mounts: [] }), 3, [['Mounts[/data]', 'Type=volume, Source=data', undefined]]],
    [
      within({ Mounts: [{ ...container.Mounts[0], ReadOnly: true }] }),
      3,
      [['Mounts[/data].ReadOnly', undefined, 'true']],
    ],
    [publishing(81, 'host'), 3, [['Ports[80/tcp]', undefined, 'PublishedPort=81, PublishMode=host']]],
    [{ template: { Resources: { Limits: { NanoCPUs: 5e8 } } } }, 3, [['Resources.Limits.NanoCPUs', undefined, '0.5']]],
    [
      { template: { Placement: { Constraints: ['node.hostname!=n1'] } } },
      1,
      [['Placement.Constraints', undefined, '["node.hostname!=n1"]']],
    ],
  ])('%j', async (fields, restarts, changes) => {
    const sim = await simulate();
    await apply(sim.docker, stackOf([service('web', { replicas: 3, container })]));
    await sim.advance(5);
    const before = await sim.docker.running('shop_web');
    const stack = stackOf([service('web', { replicas: 3, container, ...fields })]);
    const [step] = (await apply(sim.docker, stack)).Steps;
    expect(step.Changes.map(({ Field, From, To }) => [Field, From, To])).toEqual(changes);
    await sim.advance(60);
    const after = await sim.docker.running('shop_web');
    const replaced = before.filter(({ ID }) => !after.some((task) => task.ID === ID));
    expect([step.Restarts, replaced.length]).toEqual([restarts, restarts]);
    expect(actionsOf(await planOf(sim.docker, stack))).toEqual(['keep shop_web']);
  });
});

test('a service that gives no replicas goes back to one, as with docker stack deploy', async () => {
  const { docker } = await simulate();
  await apply(docker, stackOf([service('web', { replicas: 3 })]));
  const { Steps } = await planOf(docker, stackOf([service('web', { Mode: { Replicated: {} } })]));
  expect(Steps[0].Changes).toEqual([{ Field: 'Replicas', From: '3', To: '1' }]);
});

test('no plan shows a password', async () => {
  const { docker } = await simulate();
  const holding = (word: string) => {
    const Options = { o: `password=${word}` };
    const Mounts = [
      { Type: 'volume', Source: 'v', Target: `/${word.length}`, VolumeOptions: { DriverConfig: { Options } } },
    ];
    const container = { Env: [`A=${word}`], Command: [word], Healthcheck: { Test: ['CMD', word] }, Mounts };
    return stackOf([service('web', { container, template: { LogDriver: { Options } } })]);
  };
  await apply(docker, holding('hunter1'));
  for (const word of ['hunter2', 'hunter22', '{{hunter', '{{.hunter}}']) {
    const plan = await planOf(docker, holding(word));
    expect(plan.Errors.length + plan.Steps[0].Changes.length).toBeGreaterThan(0);
    expect(JSON.stringify(plan)).not.toContain('hunter');
  }
});

test('a paused update is resumed by the same file', async () => {
  const sim = await simulate({ nodes: 1 });
  sim.defineImage('app:2', { pullError: 'manifest unknown' });
  const stackWith = (image: string) => stackOf([service('web', { image, replicas: 2 })]);
  await apply(sim.docker, stackWith('app:1'));
  await sim.advance(5);
  await apply(sim.docker, stackWith('app:2'));
  await sim.advance(30);
  sim.defineImage('app:2', {});
  expect((await apply(sim.docker, stackWith('app:2'))).Steps).toMatchObject([
    { Action: 'update', Changes: [{ Field: 'UpdateStatus', From: 'paused' }], Restarts: 1 },
  ]);
  await sim.advance(60);
  const images = (await sim.docker.running('shop_web')).map(({ Spec }) => Spec.ContainerSpec.Image);
  expect(images).toEqual(['app:2', 'app:2']);
  expect(actionsOf(await planOf(sim.docker, stackWith('app:2')))).toEqual(['keep shop_web']);
});

test.each([{ ReplicatedJob: {} }, { GlobalJob: {} }])(
  'a job of mode %j runs again only once it has failed',
  async (Mode) => {
    const sim = await simulate({ nodes: 2 });
    sim.defineImage('job:1', { exitCode: 2, runMs: 10_000 });
    const stack = stackOf([
      service('job', { image: 'job:1', Mode, template: { RestartPolicy: { Condition: 'none' } } }),
    ]);
    const actions = [];
    for (const seconds of [2, 20, 20, 0]) {
      actions.push(...actionsOf(await apply(sim.docker, stack)));
      await sim.advance(seconds);
      if (actions.length === 2) sim.defineImage('job:1', { exitCode: 0, runMs: 100 });
    }
    expect(actions).toEqual(['create', 'keep', 'run', 'keep'].map((action) => `${action} shop_job`));
  },
);

describe('a secret', () => {
  async function deployed() {
    const { docker } = await simulate();
    const id = await createFile(docker, 'secret', 'key', 'one');
    const stackWith = (secret: object) =>
      stackOf([service('web', { container: mounted('shop_key') })], { Secrets: [secret] });
    await apply(docker, stackWith(file('key', 'one')));
    return { docker, id, stackWith };
  }

  test.each([
    ['the same content', file('key', 'one'), ['keep', 'keep']],
    ['a new label', file('key', 'one', { Labels: { ...OWN, a: 'b' } }), ['update', 'keep']],
    ['new content', file('key', 'two'), ['rotate', 'update']],
    ['templating', file('key', 'one', { Templating: { Name: 'golang' } }), ['rotate', 'update']],
  ])('with %s', async (_, secret, expected) => {
    const { docker, stackWith } = await deployed();
    const plan = await planOf(docker, stackWith(secret));
    expect(plan.Steps.map(({ Action }) => Action)).toEqual(expected);
    expect(JSON.stringify(plan)).not.toContain(secret.Sha256);
  });

  test('goes back to the version that a release names, if that is kept', async () => {
    const { docker, id, stackWith } = await deployed();
    const lock = `/starling/stacks/shop/locks/${'a'.repeat(25)}`;
    const stack = stackWith(file('key', 'two'));
    const { Steps } = await planOf(docker, stack);
    expect(Steps[1]).toMatchObject({
      Changes: [{ Field: 'Secrets[shop_key].Version', From: id, To: '(new)' }],
      Restarts: 1,
    });
    await docker.ok('PUT', lock);
    await docker.ok('POST', `${lock}/release`, { Stack: stack, Steps });
    const { ID } = await docker.ok('POST', `${lock}/release/secrets`, {
      Name: 'shop_key',
      Labels: OWN,
      Data: btoa('two'),
    });
    // The service has yet to follow, as after a deploy that was killed.
    expect(actionsOf(await apply(docker, stack))).toEqual(['keep shop_key', 'update shop_web']);

    const planFor = (ID: string) => planOf(docker, stackWith({ Name: 'shop_key', Labels: OWN, ID }));
    expect(actionsOf(await planFor(ID))).toEqual(['keep shop_key', 'keep shop_web']);
    expect(await planFor(id)).toMatchObject({
      Errors: [],
      Steps: [{ Action: 'rotate' }, { Changes: [{ From: ID, To: id }] }],
    });
    expect((await planFor('b'.repeat(25))).Errors).toEqual([expect.stringContaining('has been removed')]);
  });
});

describe('a service that the stack no longer has', () => {
  async function deployed() {
    const { docker } = (await simulateOverlays()).cluster;
    await docker.create('other');
    await apply(docker, stackOf([service('old', publishing(80))]));
    return docker;
  }

  test('is warned of, or with Prune removed last', async () => {
    const docker = await deployed();
    const stack = stackOf([service('new')]);
    expect((await planOf(docker, stack)).Warnings).toEqual([expect.stringMatching(/^service shop_old: .*--prune/)]);
    expect(actionsOf(await planOf(docker, stack, true))).toEqual(['create shop_new', 'remove shop_old']);
  });

  test('is removed first if another needs its port', async () => {
    const docker = await deployed();
    const stack = stackOf([service('new', publishing(80))]);
    expect((await planOf(docker, stack)).Errors).toEqual([expect.stringContaining("in use by service 'shop_old'")]);
    expect(actionsOf(await apply(docker, stack, true))).toEqual(['remove shop_old', 'create shop_new']);
  });
});

test('a port moves from one service to another, which comes after it', async () => {
  const { docker } = (await simulateOverlays()).cluster;
  await apply(docker, stackOf([service('web', publishing(80))]));
  expect((await apply(docker, stackOf([service('proxy', publishing(80)), service('web')]))).Steps).toMatchObject([
    { Name: 'shop_web' },
    { Name: 'shop_proxy' },
  ]);
});

test.each([2, 20])('a plan of %i services makes the same few reads', async (size) => {
  const { cluster } = await simulateOverlays();
  await createFile(cluster.docker, 'secret', 'key', 'one');
  await apply(cluster.docker, largeStack(size, 'app:1'));
  await cluster.advance(1);
  const reads = [cluster.ports.state, cluster.ports.auxiliary].flatMap((table) =>
    (['get', 'getMany', 'query'] as const).map((method) => vi.spyOn(table, method)),
  );
  await planOf(cluster.docker, largeStack(size, 'app:2'));
  // How many partitions the nodes' ledgers are in depends on their IDs.
  const others = reads.flatMap(({ mock }) => mock.calls).filter(([{ pk }]) => !pk?.startsWith('ledgers#'));
  expect(others).toHaveLength(8);
  expect(reads.flatMap(({ mock }) => mock.calls).length).toBeLessThanOrEqual(11);
});
