import { expect } from 'vitest';
import { eventually, IMAGE } from './lab/index.ts';
import type { DockerClient } from './sim/docker.ts';

const SECOND = 1e9;
const SLEEPER = { Image: IMAGE, Args: ['sleep', '1d'], Init: true };
const BRIEF = { Image: IMAGE, Args: ['true'] };

/** Specs with as little as can be given, where Swarm fills in most, and one with every section present but sparse. */
function serviceSpecs(SecretID: string, ConfigID: string) {
  const plain = (Name, Mode, ContainerSpec) => ({ Name, Mode, TaskTemplate: { ContainerSpec } });
  const full = {
    Name: 'full',
    Labels: { a: 'b' },
    Mode: { Replicated: {} },
    UpdateConfig: { Monitor: SECOND / 10, FailureAction: 'continue' },
    RollbackConfig: {},
    EndpointSpec: { Ports: [{ TargetPort: 80, PublishedPort: 8080, PublishMode: 'HOST' }] },
    TaskTemplate: {
      ContainerSpec: {
        ...SLEEPER,
        Env: ['A=1'],
        Privileges: {},
        Healthcheck: { Test: ['NONE'] },
        DNSConfig: { Search: ['example'] },
        Mounts: [
          { Source: '/bin', Target: '/host', ReadOnly: true },
          { Type: 'volume', Target: '/data', VolumeOptions: { NoCopy: true } },
        ],
        Secrets: [{ SecretID, SecretName: 'one', File: { Name: 'key', UID: '0', GID: '0', Mode: 0o400 } }],
        Configs: [{ ConfigID, ConfigName: 'one', File: { Name: '/conf', UID: '0', GID: '0', Mode: 0o444 } }],
        Ulimits: [{ Name: 'core' }],
      },
      Resources: {
        Limits: { Pids: 50 },
        Reservations: { MemoryBytes: 2 ** 23 },
      },
      RestartPolicy: {},
      Placement: { Constraints: ['node.role==manager'] },
      LogDriver: { Name: 'json-file' },
      Networks: [{ Target: 'given', Aliases: ['www'] }],
    },
  };
  const waiting = {
    Name: 'waiting',
    EndpointSpec: { Ports: [{ TargetPort: 80, PublishedPort: 8081 }] },
    TaskTemplate: {
      ContainerSpec: { ...SLEEPER, Privileges: { SELinuxContext: {}, CredentialSpec: { File: 'a' } } },
      Placement: { Constraints: ['node.role==worker'] },
    },
  };
  return [
    plain('bare', undefined, SLEEPER),
    plain('global', { Global: {} }, SLEEPER),
    plain('job', { ReplicatedJob: {} }, BRIEF),
    plain('global-job', { GlobalJob: {} }, BRIEF),
    {
      Name: 'rejected',
      TaskTemplate: {
        ContainerSpec: { ...BRIEF, Mounts: [{ Source: '/absent', Target: '/a' }] },
        RestartPolicy: { Condition: 'none' },
      },
    },
    full,
    waiting,
  ];
}

const FINAL_STATES = {
  bare: 'running',
  global: 'running',
  job: 'complete',
  'global-job': 'complete',
  full: 'running',
  rejected: 'rejected',
  reserving: 'running',
  waiting: 'pending',
};

/** Makes one of everything in a cluster of one manager, and gives the replies by name: `KIND.WHICH`. */
export async function repliesOf(docker: DockerClient): Promise<Record<string, unknown>> {
  const replies: Record<string, unknown> = {};
  const write = async (name: string, method: string, path: string, spec?: object) => {
    const { status, body } = await docker.call(method, path, spec);
    expect(status, `${name}: ${JSON.stringify(body)}`).toBeLessThan(300);
    replies[`write.${name}`] = { status, body };
    return body;
  };
  // Swarm's own writes raise versions too.
  const update = (name: string, path: string, edit: (spec: object) => unknown) =>
    eventually(`${path} is updated`, async () => {
      const { Spec, Version } = await docker.get(path);
      edit(Spec);
      await write(`update-${name}`, 'POST', `${path}/update?version=${Version.Index}`, Spec);
    });
  const relabel = (spec) => Object.assign(spec.Labels, { new: 'label' });
  // The newest, since Swarm rejects a task that reaches the node before its network does.
  const untilTaskIs = (name: string, state: string) =>
    eventually(`the task of ${name} is ${state}`, async () => {
      const task = (await docker.tasks(name)).at(-1);
      expect(task.Status.State, task.Status.Err).toBe(state);
      if (state === 'pending') expect(task.Status.Err).toBeDefined();
      return task;
    });
  const since = Date.now() / 1000;

  const IPAM = { Config: [{ Subnet: '10.71.0.0/24', Gateway: '10.71.0.1' }] };
  await write('given', 'POST', '/networks/create', { Name: 'given', Driver: 'overlay', Labels: { a: 'b' }, IPAM });
  await write('drawn', 'POST', '/networks/create', { Name: 'drawn', Driver: 'overlay', Attachable: true });
  const file = { Name: 'one', Data: 'YQ==' };
  const secret = await write('secret', 'POST', '/secrets/create', file);
  const config = await write('config', 'POST', '/configs/create', { ...file, Templating: { Name: 'golang' } });
  for (const spec of serviceSpecs(secret.ID, config.ID)) await write(spec.Name, 'POST', '/services/create', spec);

  const replaced = await untilTaskIs('full', 'running');
  await update('service', '/services/full', (spec) => spec.TaskTemplate.ForceUpdate++);
  await eventually('the update ends', async () => expect((await docker.updateStatus('full')).State).toBe('completed'));
  // Last, since older Swarms reject a task that holds a generic resource whenever its node changes.
  const Reservations = { GenericResources: [{ DiscreteResourceSpec: { Kind: 'seat', Value: 1 } }] };
  await docker.create('reserving', { TaskTemplate: { ContainerSpec: SLEEPER, Resources: { Reservations } } });
  for (const [name, state] of Object.entries(FINAL_STATES)) replies[`task.${name}`] = await untilTaskIs(name, state);

  const node = `/nodes/${(await docker.get('/info')).Swarm.NodeID}`;
  await update('node', node, (spec) => Object.assign(spec, { Availability: 'pause' }));
  await update('swarm', '/swarm', relabel);
  await update('secret', '/secrets/one', relabel);
  await update('config', '/configs/one', relabel);

  const paths = {
    'task.inspect': `/tasks/${replies['task.bare'].ID}`,
    'task.replaced': `/tasks/${replaced.ID}`,
    'node.inspect': node,
    'node.list': '/nodes',
    'swarm.inspect': '/swarm',
    'swarm.key': '/swarm/unlockkey',
    'secret.inspect': '/secrets/one',
    'secret.list': '/secrets',
    'config.inspect': '/configs/one',
    'config.list': '/configs',
    'network.given': '/networks/given?scope=swarm',
    'network.drawn': '/networks/drawn',
    'network.list': '/networks?filters={"name":["drawn"]}',
    'info.inspect': '/info',
    'version.inspect': '/version',
  };
  for (const [name, path] of Object.entries(paths)) replies[name] = await docker.get(path);
  const listed = await docker.get('/services?status=true');
  for (const name of Object.keys(FINAL_STATES)) {
    replies[`service.${name}`] = await docker.get(`/services/${name}`);
    replies[`service.${name}-defaults`] = await docker.get(`/services/${name}?insertDefaults=true`);
    replies[`service.${name}-listed`] = listed.find(({ Spec }) => Spec.Name === name);
  }
  replies['network.pruned'] = await docker.ok('POST', '/networks/prune?filters={"label":["absent"]}');

  await write('remove-network', 'DELETE', '/networks/drawn');
  await write('remove-service', 'DELETE', '/services/bare');
  return { ...replies, ...(await eventsSince(docker, since)) };
}

/** Of each kind, the first that matches. Swarm also reports writes of its own, which have no counterpart. */
const EVENTS: Record<string, [type: string, action: string, attribute: string]> = {
  'service-create': ['service', 'create', 'name'],
  'service-update': ['service', 'update', 'updatestate.old'],
  'service-remove': ['service', 'remove', 'name'],
  'node-update': ['node', 'update', 'availability.new'],
  'network-remove': ['network', 'remove', 'name'],
  'secret-create': ['secret', 'create', 'name'],
  'config-update': ['config', 'update', 'name'],
};

function eventsSince(docker: DockerClient, since: number): Promise<Record<string, unknown>> {
  return eventually('every event is recorded', async () => {
    const reply = await docker.send(`/events?since=${since}&until=${Date.now() / 1000}`, {});
    const events = (await reply.text()).split('\n').flatMap((line) => (line.trim() ? JSON.parse(line) : []));
    const chosen = Object.entries(EVENTS).map(([name, [type, action, attribute]]) => {
      const event = events.find(
        ({ scope, Type, Action, Actor }) =>
          scope === 'swarm' && Type === type && Action === action && attribute in Actor.Attributes,
      );
      expect(event, name).toBeDefined();
      return [`event.${name}`, event];
    });
    return Object.fromEntries(chosen);
  });
}
