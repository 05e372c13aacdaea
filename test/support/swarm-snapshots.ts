import { type Snapshot, SwarmNode, SwarmService, SwarmTask } from '../../cli/swarm/snapshot.ts';

const meta = (name: string) => ({ ID: `id-${name}`, Version: { Index: 1 } });

/** Ready and active. A name that starts with `m` is a manager's. */
export function node(name: string, { Labels = {}, isUp = true } = {}) {
  const Role = name.startsWith('m') ? 'manager' : 'worker';
  return SwarmNode.parse({
    ...meta(name),
    Spec: { Role, Availability: 'active', Labels },
    Description: { Hostname: name },
    Status: { State: isUp ? 'ready' : 'down', Addr: '192.0.2.1' },
    ManagerStatus: Role === 'manager' ? { Reachability: isUp ? 'reachable' : 'unreachable' } : undefined,
  });
}

export function service(Name: string, { container = {}, template = {}, ...spec }: Record<string, object> = {}) {
  const TaskTemplate = { ContainerSpec: { Image: 'x', ...container }, ...template };
  return SwarmService.parse({ ...meta(Name), Spec: { Name, TaskTemplate, ...spec } });
}

export const withVolume = (Source: string) => ({ Mounts: [{ Type: 'volume', Source, Target: '/data' }] });

/** A task on each of these hosts. */
export const tasks = (name: string, hosts: string[], State = 'running') =>
  hosts.map((host, at) =>
    SwarmTask.parse({
      ID: `${name}.${at + 1}`,
      CreatedAt: '2026-01-01T00:00:00Z',
      ServiceID: `id-${name}`,
      Slot: at + 1,
      NodeID: `id-${host}`,
      DesiredState: State === 'running' ? State : 'shutdown',
      Status: { State, ContainerStatus: { ContainerID: 'c' } },
    }),
  );

export const snapshot = (fields: Partial<Snapshot>): Snapshot => ({
  ...{ id: 'swarm', managerId: 'id-m1', nodes: [], services: [], tasks: [] },
  ...{ networks: [], secrets: [], configs: [], addressPool: { ranges: ['10.0.0.0/8'], subnetSize: 24 } },
  ...fields,
});
