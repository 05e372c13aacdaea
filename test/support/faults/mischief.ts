import type { SecretReply, ShownSpec } from '../../../core/engine/replies.ts';
import type { PortConfig, ServiceSpec } from '../../../core/engine/service-spec.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { SWEEP_PERIOD_MS } from '../../../functions/runtime/sweep.ts';
import type { SimCluster } from '../sim/cluster.ts';
import { serviceSpec } from '../sim/docker.ts';
import type { SimNode } from '../sim/node.ts';
import { MOVES } from './moves.ts';
import { createScheduledJob, SCHEDULE_MOVES } from './schedule-moves.ts';
import type { Weather } from './weather.ts';

type Action = (cluster: SimCluster, weather: Weather) => Promise<unknown>;

const NAMES = ['a', 'b', 'c'];
const NETWORKS = ['x', 'y'];
const VOLUMES = ['v1', 'v2'];
const SERVICE_IMAGES = ['app:1', 'app:2', 'slow:1', 'missing:1'];

export function defineImages(cluster: SimCluster): void {
  cluster.defineImage('app:2', { healthMs: 700 });
  cluster.defineImage('slow:1', { pullMs: 1500, stopMs: 3000 });
  cluster.defineImage('missing:1', { pullError: 'manifest unknown' });
  cluster.defineImage('job:1', { exitCode: 0, runMs: 1200 });
}

function someSpec(weather: Weather, secrets: SecretReply[]): ServiceSpec {
  const { random } = weather;
  const Mode = weather.pick<ServiceSpec['Mode']>([
    { Replicated: { Replicas: 1 + random(5) } },
    { Replicated: { Replicas: weather.strikes(4) ? 27 : 3 } },
    { Global: {} },
    weather.pick([{ ReplicatedJob: { MaxConcurrent: 2, TotalCompletions: 4 } }, { GlobalJob: {} }]),
  ]);
  const isJob = Mode?.ReplicatedJob || Mode?.GlobalJob;
  const UpdateConfig = {
    Parallelism: random(3),
    Order: weather.pick(['stop-first', 'start-first']),
    FailureAction: weather.pick(['pause', 'continue', 'rollback']),
    Delay: random(2) * 1e9,
  };
  return serviceSpec(weather.pick(NAMES), {
    Mode,
    Labels: someLabels(weather),
    image: isJob ? 'job:1' : weather.pick(SERVICE_IMAGES.slice(0, 3)),
    UpdateConfig: isJob ? undefined : UpdateConfig,
    EndpointSpec: { Ports: somePorts(weather) },
    TaskTemplate: {
      Networks: someNetworks(weather),
      ContainerSpec: {
        Mounts:
          random(3) === 0
            ? [{ Type: 'cluster', Source: weather.pick([...VOLUMES, 'group:pool']), Target: '/data' }]
            : [],
        Secrets: secrets
          .filter(() => random(2) === 0)
          .map(({ ID, Spec }) => ({ SecretID: ID, SecretName: Spec.Name, File: { Name: Spec.Name } })),
      },
      RestartPolicy: { Delay: random(3) * 1e9 + 5e8 },
      Resources: { Reservations: { NanoCPUs: weather.pick([0, 0, 1e9, 3e9]) } },
      Placement: somePlacement(weather),
    },
  });
}

const someNetworks = ({ random }: Weather) => NETWORKS.filter(() => random(4) === 0).map((Target) => ({ Target }));

function somePorts(weather: Weather): PortConfig[] {
  const host = { PublishMode: 'host', TargetPort: 80, PublishedPort: 80 };
  return weather.pick([[], [], [], [host], [{ TargetPort: 80 }], [{ TargetPort: 80, PublishedPort: 30000 }]]);
}

function someLabels(weather: Weather): Record<string, string> {
  return weather.strikes(3) ? { 'starling.on-disconnect': 'keep' } : {};
}

function somePlacement(weather: Weather): object {
  return weather.pick([{}, {}, { Constraints: ['node.labels.zone!=b'] }, { MaxReplicas: 1 + weather.random(2) }]);
}

async function someService(docker: SimCluster['docker'], weather: Weather): Promise<string> {
  const names = (await docker.get('/services')).map(({ Spec }) => Spec.Name);
  return weather.pick(names.length > 0 ? names : NAMES);
}

const edit =
  (change: (spec: ShownSpec, weather: Weather) => void): Action =>
  async ({ docker }, weather) =>
    docker.update(await someService(docker, weather), (spec) => change(spec, weather));

const create: Action = async ({ docker }, weather) =>
  docker.ok('POST', '/services/create', someSpec(weather, await docker.get('/secrets')));

/** Every volume has a single writer. */
const createVolume: Action = ({ docker }, weather) =>
  docker.ok('POST', '/volumes/create', {
    Name: weather.pick(VOLUMES),
    Driver: 'disks',
    ClusterVolumeSpec: {
      Group: 'pool',
      AccessMode: {
        Scope: weather.pick(['single', 'multi']),
        Sharing: weather.pick(['none', 'onewriter']),
        MountVolume: {},
      },
    },
  });

const createNetwork: Action = ({ docker }, weather) =>
  docker.ok('POST', '/networks/create', { Name: weather.pick(NETWORKS) });

const createSecret: Action = ({ docker }, weather) =>
  docker.ok('POST', '/secrets/create', { Name: weather.pick(NAMES), Data: btoa('value') });

/** What is there before the storm, so that its first moves have something to act on. */
export const FURNISHINGS: Action[] = [
  createVolume,
  createSecret,
  createNetwork,
  create,
  create,
  create,
  createScheduledJob,
];

const changeImage = edit(({ TaskTemplate: { ContainerSpec } }, weather) => {
  if (ContainerSpec.Image !== 'job:1') ContainerSpec.Image = weather.pick(SERVICE_IMAGES);
});

/** An update whose tasks no node can take. */
const askTooMuch = edit(({ TaskTemplate }, weather) =>
  Object.assign(
    TaskTemplate,
    weather.pick([
      { Placement: { Constraints: ['node.labels.zone==nowhere'] } },
      { Placement: { Constraints: ['node.labels.zone==a'] } },
      { Resources: { Reservations: { NanoCPUs: 64e9 } } },
    ]),
  ),
);

/** In a large cluster most nodes run nothing, and what befalls those shows little. */
function someNode(cluster: SimCluster, weather: Weather): SimNode {
  const busy = cluster.nodes.filter(({ engine }) => engine.running().length > 0);
  return weather.pick(busy.length > 0 && weather.random(2) === 0 ? busy : cluster.nodes);
}

/** What operators do. Any of these may be refused, or fail half-way. */
export const OPERATOR_ACTIONS: Action[] = [
  create,
  create,
  create,
  changeImage,
  changeImage,
  changeImage,
  askTooMuch,
  askTooMuch,
  ...SCHEDULE_MOVES,
  edit(({ Mode }, { random }) => Object.assign(Mode.Replicated ?? {}, { Replicas: random(7) })),
  edit(({ TaskTemplate }, weather) => Object.assign(TaskTemplate, { Placement: somePlacement(weather) })),
  edit((spec, weather) => Object.assign(spec, { Labels: someLabels(weather) })),
  ...MOVES,
  createVolume,
  async ({ docker }, weather) => {
    const { ID, Version } = (await docker.get(`/volumes/${weather.pick(VOLUMES)}`)).ClusterVolume;
    const Spec = { Availability: weather.pick(['active', 'active', 'drain']) };
    await docker.ok('PUT', `/volumes/${ID}?version=${Version.Index}`, { Spec });
  },
  ({ docker }, weather) =>
    docker.ok('DELETE', weather.pick([`/volumes/${weather.pick(VOLUMES)}`, `/secrets/${weather.pick(NAMES)}`])),
  createSecret,
  createNetwork,
  ({ docker }, weather) => docker.ok('DELETE', `/networks/${weather.pick(NETWORKS)}`),
  edit((spec, weather) => {
    spec.TaskTemplate.Networks = someNetworks(weather);
    spec.EndpointSpec.Ports = somePorts(weather);
  }),
  ({ docker }, weather) => docker.rollBack(weather.pick(NAMES)),
  ({ docker }, weather) => docker.ok('DELETE', `/services/${weather.pick(NAMES)}`),
  (cluster, weather) =>
    cluster.docker.updateNode(someNode(cluster, weather).id, { Labels: { zone: weather.pick(['a', 'b']) } }),
  (cluster, weather) =>
    cluster.docker.updateNode(someNode(cluster, weather).id, {
      Availability: weather.pick(['active', 'active', 'pause', 'drain'] as const),
    }),
  // The last node stays, or nothing could delete the volumes.
  async ({ docker, nodes }, weather) =>
    nodes.length > 1 && weather.strikes(3) && docker.ok('DELETE', `/nodes/${nodes[0]?.id}?force=1`),
];

function cutOff(cluster: SimCluster, weather: Weather): SimNode {
  const { clock } = cluster;
  const node = someNode(cluster, weather);
  node.isCutOff = true;
  clock.after(weather.random(40_000), () => Object.assign(node, { isCutOff: false }));
  return node;
}

/** What befalls hosts, and the sweeps: the next that is due, or that of everything which a server's start makes. */
export const ACCIDENTS: Action[] = [
  (cluster, weather) =>
    weather.random(2) === 0
      ? cluster.clock.advance(SWEEP_PERIOD_MS)
      : cluster.until(runner.performAll(cluster.context, [{ controller: 'sweep', everything: true }])),
  async (cluster, weather) => cutOff(cluster, weather),
  async (cluster, weather) => {
    const { engine } = cutOff(cluster, weather);
    for (const { task } of engine.running()) engine.exit(task.id, 1);
  },
  async (cluster, weather) => {
    const node = someNode(cluster, weather);
    await cluster.until(weather.strikes(3) ? node.powerOff() : node.stop());
    await node.start();
  },
  async ({ storages }, weather) => {
    const method = weather.pick([
      'create',
      'delete',
      'attach',
      'detach',
      'stage',
      'publish',
      'unpublish',
      'unstage',
    ] as const);
    for (const storage of storages)
      storage.fail(method, 'the storage timed out', { times: 2, afterEffect: weather.strikes(2) });
  },
  async (cluster, weather) => {
    const running = cluster.running();
    if (running.length === 0) return;
    const { task } = weather.pick(running);
    cluster.node(task.nodeId).engine.exit(task.id, 1);
  },
];
