import { z } from 'zod';
import { count, Driver, flag, struct, text, textMap } from '../engine/scalars.ts';
import { ServiceSpec } from '../engine/service-spec.ts';
import { VolumeCreate } from '../engine/volume.ts';

// What `starling deploy` and the routes under /starling/stacks say to each other.

export { STACK_LABEL } from './stack-label.ts';

const StackNetwork = struct({
  Name: text,
  Driver: text,
  EnableIPv6: flag,
  IPAM: struct({ Driver: text, Config: z.array(struct({ Subnet: text, IPRange: text, Gateway: text })) }),
  Internal: flag,
  Attachable: flag,
  Options: textMap,
  Labels: textMap,
});

/** A secret or a config, without its content. */
export const StackFile = z.object({
  Name: text,
  Labels: textMap,
  Templating: Driver.optional(),
  /** From a Compose file: the content's SHA-256 in hex, which is compared and never stored. */
  Sha256: z
    .string()
    .regex(/^[0-9a-f]{64}$/, 'expected 64 lower-case hex digits')
    .optional(),
  /** From a release: the version that it ran with. */
  ID: text.optional(),
});
export type StackFile = z.infer<typeof StackFile>;

export const Dependency = z.object({
  /** The full name, such as `shop_db`. */
  Service: text,
  Condition: z.enum(['service_started', 'service_healthy', 'service_completed_successfully']),
});
export type Dependency = z.infer<typeof Dependency>;

/** The spec names its networks, secrets and configs, and leaves their IDs out. */
export const StackService = z.object({ Spec: ServiceSpec, DependsOn: z.array(Dependency) });
export type StackService = z.infer<typeof StackService>;

/** All that a stack should be. What a service names and this does not list is external, and must exist. */
export const Stack = z.object({
  Networks: z.array(StackNetwork),
  /** Cluster volumes. A local one is described by the mounts that name it. */
  Volumes: z.array(VolumeCreate),
  Secrets: z.array(StackFile),
  Configs: z.array(StackFile),
  Services: z.array(StackService),
});
export type Stack = z.infer<typeof Stack>;

export const PlanRequest = z.object({ Stack, Prune: z.boolean() });
export type PlanRequest = z.infer<typeof PlanRequest>;

/** A side is absent where the field is. */
export const FieldChange = z.object({ Field: text, From: text.optional(), To: text.optional() });
export type FieldChange = z.infer<typeof FieldChange>;

export const Step = z.object({
  Kind: z.enum(['network', 'volume', 'secret', 'config', 'service']),
  Name: text,
  /** `rotate` gives a secret or config new content. `run` repeats an unchanged job whose last run did not succeed. */
  Action: z.enum(['create', 'update', 'rotate', 'run', 'remove', 'keep']),
  /** Of what exists already. */
  ID: text.optional(),
  Changes: z.array(FieldChange),
  /** How many of a service's tasks will be replaced. */
  Restarts: count.optional(),
  /** The write does not run the job, which has a schedule or is losing one. */
  OnDemand: z.boolean().optional(),
});
export type Step = z.infer<typeof Step>;

export const Plan = z.object({
  /** One for each object, in the order to take them. A service comes after those that it depends on. */
  Steps: z.array(Step),
  /** Why the deploy must not start. Each names its cause and its fix. */
  Errors: z.array(text),
  Warnings: z.array(text),
});
export type Plan = z.infer<typeof Plan>;
