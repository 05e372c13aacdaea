import { z } from 'zod';
import { count, flag, Platform, Resources, text, textMap } from './scalars.ts';
import { Topology } from './volume.ts';

/** A port, such as `22/tcp`, on which a program of the host's listens: at these addresses, or else at all. With none, on IPv6 alone. */
export const TakenPort = z.object({ Port: text, Addresses: z.array(z.ipv4()).optional() });
export type TakenPort = z.infer<typeof TakenPort>;

/** A plugin on a node, as its description lists it. The first four fields are Swarm's. */
export const CsiInfo = z.object({
  PluginName: text,
  /** Absent while the plugin has never answered, or if it serves no node. */
  NodeID: text.optional(),
  /** Zero or absent is no limit. */
  MaxVolumesPerNode: count.optional(),
  AccessibleTopology: Topology.optional(),
  /** What its controller service can do. Absent if this copy of the plugin has none. */
  Controller: z.object({ Creates: flag, Attaches: flag }).optional(),
  /** The plugin has a controller service, but this copy is only its node half. */
  ControllerElsewhere: flag.optional(),
  /** Why it cannot be used now. The other fields are then what it last said. */
  Error: text.optional(),
});
export type CsiInfo = z.infer<typeof CsiInfo>;

/** What a node can do for overlay networks. */
export const NodeNetworking = z.object({
  Overlay: z.boolean(),
  Encryption: z.boolean(),
  /** What to install or grant, when either is false. */
  Missing: text.optional(),
  /** For WireGuard, in base64. The private key never leaves the node. */
  PublicKey: z.base64().length(44).optional(),
  /** The agent finds paths through NAT, and can relay. `OtherAddress` is of the IP version that it does not advertise. */
  Mesh: z.object({ OtherAddress: z.union([z.ipv4(), z.ipv6()]).optional() }).optional(),
  /** Ingress leaves these alone. */
  TakenPorts: z.array(TakenPort).optional(),
});
export type NodeNetworking = z.infer<typeof NodeNetworking>;

/** What a node's configuration lets tasks do. */
export const NodePolicy = z.object({
  AllowPrivileged: z.boolean(),
  /** In capitals and without `CAP_`, or `ALL`. */
  AllowCaps: z.array(text),
  AllowDevices: z.array(text),
  Volumes: z.boolean(),
});
export type NodePolicy = z.infer<typeof NodePolicy>;

export const NodeDescription = z.object({
  Hostname: text,
  Platform,
  Resources,
  Engine: z.object({
    EngineVersion: text,
    Labels: textMap,
    Plugins: z.array(z.object({ Type: text, Name: text })),
  }),
  /** Starling's own. An agent of the first release leaves it out. */
  Agent: z.object({ Version: text, Features: z.array(text) }).optional(),
  CSIInfo: z.array(CsiInfo).optional(),
  /** Starling's own. A node that leaves it out can carry no overlay. */
  Networking: NodeNetworking.optional(),
  /** Starling's own. A node that leaves it out has the default policy. */
  Policy: NodePolicy.optional(),
  /** Starling's own. The node runs tasks whose runtime is `plugin`. */
  Experimental: z.boolean().optional(),
  /** Starling's own. The engine is in a swarm too, which may run tasks there. */
  InSwarm: z.boolean().optional(),
  /** Starling's own. The fingerprints of the images that were pushed to the node and are still there, by name. */
  PushedImages: textMap.optional(),
});
export type NodeDescription = z.infer<typeof NodeDescription>;

export const NodeRole = z.enum(['worker', 'manager']);
export type NodeRole = z.infer<typeof NodeRole>;

export const NodeSpec = z.object({
  Name: text.optional(),
  Labels: textMap.default({}),
  Role: NodeRole,
  Availability: z.enum(['active', 'pause', 'drain']),
});
export type NodeSpec = z.infer<typeof NodeSpec>;
