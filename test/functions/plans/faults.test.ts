import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { ServiceSpec } from '../../../core/engine/service-spec.ts';
import { Stack } from '../../../core/protocol/stacks.ts';
import { roughly } from '../../support/arbitraries.ts';
import { optionLabels } from '../../support/option-labels.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { simulateOverlays } from '../../support/sim/overlays.ts';
import {
  apply,
  createFile,
  file,
  mounted,
  network,
  OWN,
  planOf,
  publishing,
  service,
  stackOf,
} from '../../support/sim/planned-stack.ts';
import { FakeStorage } from '../../support/sim/storage.ts';

const matching = (patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));
const subnet = (Subnet: string) => ({ IPAM: { Config: [{ Subnet }] } });
const on = (Target: string) => ({ template: { Networks: [{ Target }] } });

test('every fault is told at once', async () => {
  const { docker } = (await simulateOverlays()).cluster;
  await docker.create('shop_taken', publishing(443));
  await docker.ok('POST', '/networks/create', { Name: 'shop_theirs', ...subnet('10.50.0.0/24') });
  await createFile(docker, 'secret', 'theirs', 'one', { 'com.docker.stack.namespace': 'blog' });
  await apply(docker, stackOf([service('mode')]));
  const waiting = {
    ...service('waits'),
    DependsOn: [{ Service: 'shop_a', Condition: 'service_completed_successfully' }],
  };
  const stack = stackOf(
    [
      service('bad', { image: 'Not An Image' }),
      service('taken'),
      service('mode', { Mode: { GlobalJob: {} } }),
      service('externals', { container: mounted('gone'), ...on('lost') }),
      service('login', { container: { Labels: optionLabels({ auth: 'registry' }) } }),
      service('disk', { container: { Mounts: [{ Type: 'cluster', Source: 'data', Target: '/data' }] } }),
      service('a', { after: ['b'], ...publishing(80) }),
      service('b', { after: ['a', 'nothing'], ...publishing(80) }),
      waiting,
      service('tls', publishing(443, 'host')),
    ],
    {
      Networks: [
        network('theirs'),
        network('x', subnet('10.50.0.0/16')),
        network('y', subnet('10.60.0.0/24')),
        network('z', subnet('10.60.0.0/25')),
        network('six', { EnableIPv6: true }),
      ],
      Secrets: [file('theirs', 'two'), file('empty', ''), file('bad!', 'x')],
      Configs: [file('twice', 'x'), file('TWICE', 'x'), file('bare', 'x', { Labels: {} })],
    },
  );
  expect((await planOf(docker, stack)).Errors).toEqual(
    matching([
      /^config shop_twice: the stack has two/,
      /^config shop_bare: its label/,
      /^network shop_theirs: .* belongs to no stack; declare it `external: true`/,
      /^network shop_x: subnet .* of network shop_theirs/,
      /^network shop_z: subnet .* of network shop_y/,
      /^network shop_six: overlay networks are IPv4 only/,
      /^secret shop_theirs: .* belongs to the stack blog/,
      /^secret shop_empty: it is empty/,
      /^secret shop_bad!: invalid name/,
      /^service shop_bad: ContainerSpec: .* is not a valid repository/,
      /^service shop_taken: it exists already/,
      /^service shop_mode: its mode cannot change from replicated to global-job; run `docker service rm shop_mode`/,
      /^service shop_externals: there is no secret gone/,
      /^service shop_externals: there is no network lost/,
      /^service shop_login: there is no secret registry/,
      /^service shop_disk: there is no volume data/,
      /^service shop_a: it depends on itself \(shop_a -> shop_b -> shop_a\)/,
      /^service shop_b: it depends on shop_nothing/,
      /^service shop_waits: it waits for shop_a to complete/,
      /^service shop_a: port '80' is already in use by service 'shop_b'/,
      /^service shop_tls: port '443' is already in use by service 'shop_taken'/,
    ]),
  );
});

test('a network that differs is a warning, or an error if it would be less safe than the file asks', async () => {
  const { docker } = await simulate();
  const planFor = (fields: object) => planOf(docker, stackOf([], { Networks: [network('net', fields)] }));
  await apply(docker, stackOf([], { Networks: [network('net')] }));
  expect(await planFor({ Attachable: true })).toMatchObject({
    Errors: [],
    Warnings: matching([/Attachable from unset to true/]),
  });
  expect((await planFor({ Options: { encrypted: '' } })).Errors).toEqual(matching([/Encrypted .*give it a new name/]));
});

test("a spec's warnings and unknown fields are passed on", async () => {
  const { docker } = await simulate();
  const template = { Placement: { Preferences: [{ Spread: { SpreadDescriptor: 'node.id' } }] }, Colour: 'red' };
  expect((await planOf(docker, stackOf([service('web', { template })]))).Warnings).toEqual(
    matching([/^service shop_web: cannot spread over/, /Colour is not a field/]),
  );
});

describe('room, on two nodes of 4 CPUs', () => {
  const cpus = (count: number, Placement = {}) => ({
    template: { Resources: { Reservations: { NanoCPUs: count * 1e9 } }, Placement },
  });
  const placed = (Placement: object) => ({ template: { Placement } });
  const onN1 = { Constraints: ['node.hostname==n1'] };
  const global = { Mode: { Global: {} } };
  const stackWith = (all: object[]) => stackOf(all.map((fields, at) => service(`s${at}`, fields)));

  test.each([
    [
      [cpus(5)],
      /no node can take it \(n1, n2: too little CPU: the task reserves 5 CPUs, and at most 4 CPUs is unreserved\)/,
    ],
    [[{ replicas: 3, ...cpus(3) }], /room for 2 of the 3 tasks/],
    [[{ replicas: 3, ...publishing(80, 'host') }], /room for 2 of the 3 tasks.*port 80\/tcp/],
    [[{ replicas: 3, ...placed({ MaxReplicas: 1 }) }], /room for 2 of the 3 tasks.*max_replicas_per_node/],
    [[placed({ Constraints: ['node.labels.gpu==yes'] })], /the constraint node.labels.gpu==yes is not met/],
    [[placed({ Platforms: [{ Architecture: 's390x' }] })], /the image is not built for/],
    [[{ container: { Labels: optionLabels({ privileged: true }) } }], /needs allow_privileged: true/],
    [[{ ...global, ...placed({ Constraints: ['node.hostname==n9'] }) }], /no node can take it/],
    [
      [cpus(3, onN1), { ...global, ...cpus(2) }],
      /^service shop_s1: it is global, and 1 of its 2 nodes cannot take it \(n1:/,
    ],
    [[cpus(3, onN1), cpus(3, onN1)], /^service shop_s1: no node can take it/],
    [[cpus(3), cpus(3), cpus(3)], /^stack shop: its new tasks reserve 9 CPUs in all, and their nodes have 8 CPUs/],
  ])('%j is refused', async (services, error) => {
    const { docker } = await simulate({ nodes: 2 });
    expect((await planOf(docker, stackWith(services))).Errors).toEqual(matching([error]));
  });

  test.each([
    ['no replicas', [], [{ replicas: 0, ...cpus(5) }]],
    ['what its own tasks free', [{ replicas: 2, ...cpus(3) }], [{ replicas: 2, ...cpus(4) }]],
    [
      'its own host port',
      [{ ...global, ...publishing(80, 'host') }],
      [{ ...global, ...publishing(80, 'host'), image: 'app:2' }],
    ],
    [
      'its own place under a limit',
      [{ replicas: 2, ...placed({ MaxReplicas: 1 }) }],
      [{ replicas: 2, ...placed({ MaxReplicas: 1 }), image: 'app:2' }],
    ],
    ['what another gives up', [{ replicas: 2, ...cpus(3) }], [cpus(3), cpus(3)]],
    ['one more replica', [cpus(3)], [{ replicas: 2, ...cpus(3) }]],
  ])('a stack fits with %s, and comes to run', async (_, before, after) => {
    const sim = await simulate({ nodes: 2 });
    for (const services of [before, after]) {
      await apply(sim.docker, stackWith(services));
      await sim.advance(30);
    }
    expect(await sim.docker.get('/starling/diagnosis')).toMatchObject({ Healthy: true });
  });

  test("other services' reservations count, and a job's are given back", async () => {
    const sim = await simulate({ nodes: 2 });
    await sim.docker.create('other', { TaskTemplate: cpus(3).template });
    const errorsOf = async (services: object[]) => (await planOf(sim.docker, stackWith(services))).Errors;
    expect(await errorsOf([{ replicas: 2, ...cpus(3) }])).toEqual(matching([/room for 1 of the 2/]));
    expect(await errorsOf([{ Mode: { ReplicatedJob: { MaxConcurrent: 2 } }, ...cpus(3) }, cpus(3)])).toEqual([]);
  });

  test('a cluster with no node says how to add one', async () => {
    const { docker } = await simulate({ nodes: 0 });
    expect((await planOf(docker, stackWith([{}]))).Errors).toEqual(matching([/starling join-command/]));
  });
});

test('a cluster volume needs its plugin, serves as many tasks as it may, and is kept as it is', async () => {
  const sim = await simulate({ nodes: 2 });
  const stackWith = (fields: object, RequiredBytes = 2 ** 20) => {
    const ClusterVolumeSpec = { AccessMode: { MountVolume: {} }, CapacityRange: { RequiredBytes } };
    const container = { Mounts: [{ Type: 'cluster', Source: 'shop_data', Target: '/data' }] };
    return stackOf([service('db', { container, ...fields })], {
      Volumes: [{ Name: 'shop_data', Driver: 'disks', Labels: OWN, ClusterVolumeSpec }],
    });
  };
  expect((await planOf(sim.docker, stackWith({}))).Errors).toEqual(
    matching([/no node has the CSI plugin disks/, /no node can take it/]),
  );
  await sim.nodes[0].addCsiPlugin(new FakeStorage(), {});
  await apply(sim.docker, stackWith({}));
  await sim.advance(5);
  expect(await sim.docker.replicas('shop_db')).toBe('1/1');
  expect(await planOf(sim.docker, stackWith({ image: 'app:2' }))).toMatchObject({ Errors: [], Warnings: [] });
  expect((await planOf(sim.docker, stackWith({ replicas: 2 }))).Errors).toEqual(matching([/only one task/]));
  expect((await planOf(sim.docker, stackWith({}, 2 ** 21))).Warnings).toEqual(matching([/RequiredBytes from/]));
});

test('an awkward stack gets a plan or a refusal, and never an internal error', async () => {
  const { docker } = await simulate({ nodes: 1 });
  await apply(docker, stackOf([service('web')]));
  const stacks = fc.oneof(
    roughly(Stack),
    roughly(ServiceSpec).map((spec) => stackOf([{ DependsOn: [], Spec: { ...service('web').Spec, ...spec } }])),
    roughly(ServiceSpec.shape.TaskTemplate).map((template) => stackOf([service('web', { template })])),
  );
  await fc.assert(
    fc.asyncProperty(stacks, async (Stack) => {
      expect([200, 400]).toContain(
        (await docker.call('POST', '/starling/stacks/shop/plan', { Stack, Prune: true })).status,
      );
    }),
    { seed: 1, numRuns: 150 },
  );
});
