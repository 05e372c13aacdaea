import { z } from 'zod';
import { NodeSpec } from '../../core/engine/node.ts';
import { count, Driver, flag, Platform, struct, text, textMap } from '../../core/engine/scalars.ts';
import { PortConfig, ServiceSpec, TaskTemplate } from '../../core/engine/service-spec.ts';
import { TaskState } from '../../core/engine/task-state.ts';
import { STACK_LABEL } from '../../core/protocol/stack-label.ts';
import { unique } from '../../core/util/collections.ts';
import type { Swarm } from './client.ts';

const meta = { ID: text, Version: z.object({ Index: count }) };
const Iteration = struct({ Index: count });

export const SwarmNode = z.object({
  ...meta,
  Spec: NodeSpec,
  /** A node that has never reported has none. */
  Description: struct({ Hostname: text, Platform, Engine: struct({ EngineVersion: text, Labels: textMap }) }).default(
    {},
  ),
  Status: struct({ State: text, Addr: text }).default({}),
  ManagerStatus: struct({ Leader: flag, Reachability: text, Addr: text }).optional(),
});
export type SwarmNode = z.infer<typeof SwarmNode>;

export const SwarmService = z.object({
  ...meta,
  Spec: ServiceSpec.extend({ Name: text }),
  Endpoint: struct({ Ports: z.array(PortConfig) }).optional(),
  UpdateStatus: struct({ State: text }).optional(),
  JobStatus: struct({ JobIteration: Iteration }).optional(),
});
export type SwarmService = z.infer<typeof SwarmService>;

export const SwarmTask = z.object({
  ID: text,
  CreatedAt: text,
  ServiceID: text.default(''),
  Slot: count.optional(),
  NodeID: text.optional(),
  Spec: TaskTemplate.default({}),
  DesiredState: TaskState,
  Status: z.object({
    State: TaskState,
    Err: text.optional(),
    ContainerStatus: struct({ ContainerID: text }).optional(),
  }),
  JobIteration: Iteration.optional(),
});
export type SwarmTask = z.infer<typeof SwarmTask>;

const Pool = struct({ Subnet: text, IPRange: text, Gateway: text, AuxiliaryAddresses: textMap });

const SwarmNetwork = z.object({
  Id: text,
  Name: text,
  Scope: text,
  Driver: text.default(''),
  IPAM: struct({ Driver: text, Options: textMap, Config: z.array(Pool) }).default({}),
  ...struct({ Internal: flag, Attachable: flag, Ingress: flag, EnableIPv6: flag, Options: textMap, Labels: textMap })
    .shape,
});
export type SwarmNetwork = z.infer<typeof SwarmNetwork>;

/** A secret, or a config, which alone shows its `Data`. */
const SwarmFile = z.object({
  ...meta,
  Spec: z.object({ Name: text, ...struct({ Labels: textMap, Data: text, Templating: Driver, Driver }).shape }),
});
export type SwarmFile = z.infer<typeof SwarmFile>;

const Info = z.object({
  Swarm: struct({
    NodeID: text,
    ControlAvailable: flag,
    Cluster: struct({ ID: text, DefaultAddrPool: z.array(z.cidrv4()), SubnetSize: count }),
  }),
});

export interface Snapshot {
  /** The Swarm's own ID. */
  id: string;
  /** The node that answered. */
  managerId: string;
  nodes: SwarmNode[];
  services: SwarmService[];
  /** Those that have ended too, as far as Swarm remembers them. */
  tasks: SwarmTask[];
  /** The Swarm's, and the manager's own, such as `docker_gwbridge`. `Scope` tells them apart. */
  networks: SwarmNetwork[];
  secrets: SwarmFile[];
  configs: SwarmFile[];
  /** Where it draws subnets from. */
  addressPool: { ranges: string[]; subnetSize: number };
}

/** It only reads. */
export async function readSnapshot(swarm: Pick<Swarm, 'address' | 'call'>): Promise<Snapshot> {
  const { NodeID, ControlAvailable, Cluster } = (await swarm.call({ path: '/info' }, Info)).Swarm;
  if (!ControlAvailable || !NodeID || !Cluster?.ID) {
    throw new Error(`${swarm.address} is not a manager of a Swarm. Name one that "docker node ls" works on.`);
  }
  const list = <T>(path: string, item: z.ZodType<T>): Promise<T[]> => swarm.call({ path }, z.array(item));
  const services = await list('/services', SwarmService);
  return {
    id: Cluster.ID,
    managerId: NodeID,
    nodes: await list('/nodes', SwarmNode),
    services,
    tasks: await list('/tasks', SwarmTask),
    networks: await withPredefined(swarm, services, await list('/networks', SwarmNetwork)),
    secrets: await list('/secrets', SwarmFile),
    configs: await list('/configs', SwarmFile),
    addressPool: { ranges: Cluster.DefaultAddrPool ?? ['10.0.0.0/8'], subnetSize: Cluster.SubnetSize || 24 },
  };
}

/** Swarm lists neither `host` nor `bridge` under the IDs by which its services name them. */
async function withPredefined(
  swarm: Pick<Swarm, 'call'>,
  services: SwarmService[],
  listed: SwarmNetwork[],
): Promise<SwarmNetwork[]> {
  const named = services.flatMap(({ Spec }) => Spec.TaskTemplate?.Networks ?? []).flatMap(({ Target }) => Target ?? []);
  const unlisted = unique(named).filter((id) => !listed.some(({ Id }) => Id === id));
  const found = await Promise.all(
    unlisted.map((id) => swarm.call({ path: `/networks/${encodeURIComponent(id)}?scope=swarm` }, SwarmNetwork)),
  );
  return [...listed, ...found.map((network) => ({ ...network, Scope: 'local' }))];
}

export const hostnameOf = (node: SwarmNode): string => node.Description.Hostname ?? node.ID;

export const stackOf = ({ Labels }: { Labels?: Record<string, string> }): string | undefined => Labels?.[STACK_LABEL];
