import { z } from 'zod';
import { NodeSpec } from '../engine/node.ts';
import { count, Driver, flag, struct, text, textMap } from '../engine/scalars.ts';
import { ServiceSpec } from '../engine/service-spec.ts';

// What `starling import` and the routes under /starling/imports say to each other.

export const IMPORTS = '/starling/imports';
/** They are kept in the service's own record. */
export const MAX_HOMES = 500;

const id = text.regex(/^[0-9a-z]{25}$/, 'expected an ID');
const hostname = text.min(1).max(255);
const slot = count.max(100_000);

/** The host that holds a slot's data, or with no slot, a global service's. `Node` is its ID, here or in the Swarm. */
export const Home = z.object({ Slot: slot.optional(), Node: id, Hostname: hostname });
export type Home = z.infer<typeof Home>;

/** Where a service's tasks may start. */
export const Pins = z.object({
  Homes: z.array(Home).max(MAX_HOMES),
  /** No one knows where the other slots' data is, so they wait. Without this they may start anywhere. */
  OthersWait: flag.optional(),
  /** Swarm can write to its data from any host, so no task starts until someone says that Swarm has stopped it. */
  Held: flag.optional(),
});
export type Pins = z.infer<typeof Pins>;

/** A task that ended for good in the Swarm: in a slot, or for a global service on a node. */
export const Finished = z.object({ Slot: slot.or(id), State: z.enum(['complete', 'failed']) });
export type Finished = z.infer<typeof Finished>;

const Pool = struct({ Subnet: text, IPRange: text, Gateway: text, AuxiliaryAddresses: textMap });
const Network = struct({
  Driver: text,
  EnableIPv6: flag,
  IPAM: struct({ Driver: text, Config: z.array(Pool) }),
  Internal: flag,
  Attachable: flag,
  Options: textMap,
  Labels: textMap,
});
const File = struct({ Labels: textMap, Data: text, Templating: Driver });

/** `From` is the object's ID in the Swarm. */
const origin = { Name: text, From: id };

export const Item = z.discriminatedUnion('Kind', [
  z.object({ Kind: z.literal('host'), Name: hostname, From: id, Spec: NodeSpec, HasLeft: flag }),
  /** A subnet that is drawn for it overlaps nothing in `Avoid`. */
  z.object({ Kind: z.literal('network'), ...origin, Spec: Network, Avoid: z.array(z.cidrv4()) }),
  z.object({ Kind: z.literal('secret'), ...origin, Spec: File }),
  z.object({ Kind: z.literal('config'), ...origin, Spec: File }),
  /** The spec names its networks, secrets and configs. */
  z.object({
    Kind: z.literal('service'),
    ...origin,
    Spec: ServiceSpec,
    Pins: Pins.optional(),
    Finished: z.array(Finished).max(MAX_HOMES),
  }),
]);
export type Item = z.infer<typeof Item>;
export type ItemOf<Kind extends Item['Kind']> = Extract<Item, { Kind: Kind }>;

export const Verdict = z.object({
  /** `taken` is a name that belongs to something that no import of this object made. */
  State: z.enum(['absent', 'imported', 'taken']),
  /** Why an absent object cannot be made. */
  Refusal: text.optional(),
  Warnings: z.array(text).default([]),
  /** Those that an imported service has now. */
  Pins: Pins.optional(),
});
export type Verdict = z.infer<typeof Verdict>;

export const PinList = z.array(z.object({ Service: text, Pins }));
export type PinList = z.infer<typeof PinList>;

/** `Host` is a node, or a host of the Swarm that has yet to join. */
export const PinRequest = z.object({ Host: hostname, Slot: slot.optional() });
export type PinRequest = z.infer<typeof PinRequest>;
