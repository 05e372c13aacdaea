import { z } from 'zod';
import { ContainerSpec } from './container-spec.ts';
import {
  caseless,
  count,
  Driver,
  integer,
  nanoseconds,
  Platform,
  Resources,
  struct,
  text,
  textMap,
  texts,
} from './scalars.ts';

export const Placement = struct({
  Constraints: texts,
  Preferences: z.array(struct({ Spread: struct({ SpreadDescriptor: text }) })),
  MaxReplicas: count,
  Platforms: z.array(Platform),
});
export type Placement = z.infer<typeof Placement>;

export const RestartPolicy = struct({ Condition: text, Delay: nanoseconds, MaxAttempts: count, Window: nanoseconds });
export type RestartPolicy = z.infer<typeof RestartPolicy>;

const NetworkAttachment = struct({ Target: text, Aliases: texts, DriverOpts: textMap });

const PluginPrivilege = struct({ Name: text, Description: text, Value: texts });
export type PluginPrivilege = z.infer<typeof PluginPrivilege>;

const PluginSpec = struct({
  Name: text,
  Remote: text,
  Privileges: z.array(PluginPrivilege),
  Disabled: z.boolean(),
  Env: texts,
});
export type PluginSpec = z.infer<typeof PluginSpec>;

export const TaskTemplate = struct({
  ContainerSpec,
  PluginSpec,
  NetworkAttachmentSpec: struct({ ContainerID: text }),
  Resources: struct({
    Limits: struct({ NanoCPUs: count, MemoryBytes: count, Pids: integer }),
    Reservations: Resources,
    SwapBytes: integer,
    MemorySwappiness: integer,
  }),
  RestartPolicy,
  Placement,
  Networks: z.array(NetworkAttachment),
  LogDriver: Driver,
  ForceUpdate: count,
  Runtime: text,
});
export type TaskTemplate = z.infer<typeof TaskTemplate>;

const port = count.max(65535);

export const PortConfig = struct({
  Name: text,
  Protocol: caseless,
  TargetPort: port,
  PublishedPort: port,
  PublishMode: caseless,
});
export type PortConfig = z.infer<typeof PortConfig>;

export const UpdateConfig = struct({
  Parallelism: count,
  Delay: nanoseconds,
  FailureAction: text,
  Monitor: nanoseconds,
  MaxFailureRatio: z.number(),
  Order: text,
});
export type UpdateConfig = z.infer<typeof UpdateConfig>;

export const ServiceSpec = struct({
  Name: text,
  Labels: textMap,
  TaskTemplate,
  Mode: struct({
    Replicated: struct({ Replicas: count }),
    Global: struct({}),
    ReplicatedJob: struct({ MaxConcurrent: count, TotalCompletions: count }),
    GlobalJob: struct({}),
  }),
  UpdateConfig,
  RollbackConfig: UpdateConfig,
  /** Where clients before API 1.25 name networks. */
  Networks: z.array(NetworkAttachment),
  EndpointSpec: struct({ Mode: text, Ports: z.array(PortConfig) }),
});
export type ServiceSpec = z.infer<typeof ServiceSpec>;

export const DEFAULT_STOP_GRACE_NANOS = 10e9;
