import type { ContainerSpec, Mount } from '../../core/engine/container-spec.ts';
import { TaskFailure } from '../contracts/task.ts';

interface Feature {
  field: string;
  api: number;
  docker: string;
  isUsed(spec: ContainerSpec): boolean;
}

function inMounts(uses: (mount: Mount) => unknown): Feature['isUsed'] {
  return ({ Mounts = [] }) => Mounts.some(uses);
}

/** What an older engine would ignore. `ReadOnlyNonRecursive` is not here: it asks for what older engines always do. */
const FEATURES: Feature[] = [
  {
    field: 'BindOptions.CreateMountpoint',
    api: 42,
    docker: '23',
    isUsed: inMounts((mount) => mount.BindOptions?.CreateMountpoint),
  },
  {
    field: 'BindOptions.ReadOnlyForceRecursive',
    api: 44,
    docker: '25',
    isUsed: inMounts((mount) => mount.BindOptions?.ReadOnlyForceRecursive),
  },
  { field: 'Healthcheck.StartInterval', api: 44, docker: '25', isUsed: (spec) => !!spec.Healthcheck?.StartInterval },
  { field: 'VolumeOptions.Subpath', api: 45, docker: '26', isUsed: inMounts((mount) => mount.VolumeOptions?.Subpath) },
  {
    field: 'TmpfsOptions.Options',
    api: 46,
    docker: '27',
    isUsed: inMounts((mount) => mount.TmpfsOptions?.Options?.length),
  },
  {
    field: 'a mount of type image',
    api: 48,
    docker: '28',
    isUsed: inMounts((mount) => mount.Type?.toLowerCase() === 'image'),
  },
];

/** Rejects a task that would otherwise run without something it asked for. */
export function requireSupport(spec: ContainerSpec, api: number): void {
  const missing = FEATURES.find((feature) => api < feature.api && feature.isUsed(spec));
  if (missing !== undefined) {
    throw new TaskFailure(
      `${missing.field} needs Docker ${missing.docker} (API 1.${missing.api}) or later; this node's engine has API 1.${api}`,
    );
  }
}
