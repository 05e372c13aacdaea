import type { ClusterVolumeSpec, VolumeCreate } from '../../../core/engine/volume.ts';
import type { ClusterSpec } from './project.ts';
import { fullName, type Scope, stackLabels } from './scope.ts';

/** Those with an `x-cluster-spec`, and those that a service mounts with `type: cluster`. */
export function clusterVolumes(scope: Scope): VolumeCreate[] {
  const { services = {}, volumes = {} } = scope.project;
  const mounts = Object.values(services).flatMap((service) => service.volumes ?? []);
  return Object.entries(volumes).flatMap(([key, volume]) => {
    const spec = volume['x-cluster-spec'];
    const isMounted = mounts.some(({ type, source }) => type === 'cluster' && source === key);
    if (volume.external || !(spec || isMounted)) return [];
    if (!volume.driver) {
      scope.findings.at('volumes', key).refuse('a cluster volume needs a driver; name its CSI plugin, or set external');
    }
    return {
      Name: fullName(scope, 'volumes', key),
      Driver: volume.driver,
      DriverOpts: volume.driver_opts,
      Labels: stackLabels(scope, volume.labels),
      ClusterVolumeSpec: clusterSpec(spec ?? {}, scope),
    };
  });
}

/** The defaults are those of `docker volume create`. */
function clusterSpec(spec: ClusterSpec, scope: Scope): ClusterVolumeSpec {
  const { access_mode: access = {}, accessibility_requirements: where, capacity_range: capacity } = spec;
  const { mount_volume: mount, block_volume: block } = access;
  return {
    Group: spec.group,
    AccessMode: {
      Scope: access.scope ?? 'single',
      Sharing: access.sharing ?? 'none',
      MountVolume: mount || !block ? { FsType: mount?.fs_type, MountFlags: mount?.mount_flags } : undefined,
      BlockVolume: block && {},
    },
    AccessibilityRequirements: where && {
      Requisite: where.requisite?.map(({ segments }) => ({ Segments: segments })),
      Preferred: where.preferred?.map(({ segments }) => ({ Segments: segments })),
    },
    CapacityRange: capacity && { RequiredBytes: capacity.required_bytes, LimitBytes: capacity.limit_bytes },
    Secrets: spec.secrets?.map(({ key, secret = '' }) => ({
      Key: key,
      Secret: scope.project.secrets?.[secret] ? fullName(scope, 'secrets', secret) : secret,
    })),
    Availability: spec.availability ?? 'active',
  };
}
