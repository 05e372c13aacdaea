import { z } from 'zod';
import { count, struct, text, textMap, texts } from './scalars.ts';

/** Where a node is, or where a volume can be reached from. */
export const Topology = z.object({ Segments: textMap });
export type Topology = z.infer<typeof Topology>;

const Topologies = z.array(struct({ Segments: textMap }));

export const ClusterVolumeSpec = struct({
  Group: text,
  AccessMode: struct({
    Scope: z.enum(['', 'single', 'multi']),
    Sharing: z.enum(['', 'none', 'readonly', 'onewriter', 'all']),
    MountVolume: struct({ FsType: text, MountFlags: texts }),
    BlockVolume: struct({}),
  }),
  AccessibilityRequirements: struct({ Requisite: Topologies, Preferred: Topologies }),
  CapacityRange: struct({ RequiredBytes: count, LimitBytes: count }),
  Secrets: z.array(struct({ Key: text, Secret: text })),
  Availability: z.enum(['', 'active', 'pause', 'drain']),
});
export type ClusterVolumeSpec = z.infer<typeof ClusterVolumeSpec>;

export const VolumeCreate = struct({
  Name: text,
  Driver: text,
  DriverOpts: textMap,
  Labels: textMap,
  ClusterVolumeSpec,
});
export type VolumeCreate = z.infer<typeof VolumeCreate>;
