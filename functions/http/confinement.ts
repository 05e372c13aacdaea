import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import type { FileKind } from '../../core/engine/task-files.ts';
import type { VolumeCreate } from '../../core/engine/volume.ts';
import type { Call } from './route.ts';

export type WrittenKind = FileKind | 'network' | 'volume';
export type WrittenSpec = Pick<VolumeCreate, 'Name' | 'Labels' | 'ClusterVolumeSpec'>;

/** Each throws a 403 if the write would reach beyond the caller's scope. A caller with no scope costs no read. */
export interface Confinement {
  /** Gives the spec to write in place of the one that was sent. */
  service(c: Call, wanted: ServiceSpec, current?: ServiceSpec): Promise<{ spec: ServiceSpec; warnings: string[] }>;
  serviceRemoval(c: Call, current: ServiceSpec): Promise<void>;
  object(c: Call, kind: WrittenKind, wanted: WrittenSpec, current?: { labels: Record<string, string> }): Promise<void>;
}
