import type { Mount } from '../../core/engine/container-spec.ts';
import type { ClusterVolumeSpec, VolumeCreate } from '../../core/engine/volume.ts';
import { isZero } from '../http/body.ts';
import { firstRepeat } from '../http/checks.ts';
import { badRequest, invalid } from '../http/errors.ts';
import { checkLabels } from '../http/labels.ts';
import { MAX_CLUSTER_MOUNTS } from './choose.ts';
import { isVolumeName } from './reads.ts';

const MAX_SPEC_BYTES = 16 * 1024;
const MAX_SECRETS = 32;

/** Throws on what could never be created, and returns the spec with its defaults. */
export function checkVolume({
  Name = '',
  Driver,
  DriverOpts,
  Labels,
  ClusterVolumeSpec: spec,
}: VolumeCreate): ClusterVolumeSpec {
  if (!spec) {
    throw badRequest(
      "this would be a volume of one node's own: create it on that node's engine, or just name it in a mount. " +
        'For a cluster volume, give --driver and --type mount',
    );
  }
  if (!isVolumeName(Name))
    throw invalid('a volume needs a name of up to 128 letters, digits, dots, dashes and underscores');
  if (!Driver || Driver === 'local' || Driver.length > 255)
    throw invalid('give the name of a CSI plugin with --driver');
  checkLabels(Labels);
  if (Buffer.byteLength(JSON.stringify([DriverOpts, spec])) > MAX_SPEC_BYTES) {
    throw invalid(`a volume's options and spec may take up ${MAX_SPEC_BYTES} bytes`);
  }

  const { AccessMode: access = {}, CapacityRange: { RequiredBytes = 0, LimitBytes } = {}, Secrets = [] } = spec;
  if (Boolean(access.MountVolume) === Boolean(access.BlockVolume)) {
    throw invalid('AccessMode needs exactly one of MountVolume and BlockVolume');
  }
  if (LimitBytes && LimitBytes < RequiredBytes) throw invalid('LimitBytes cannot be less than RequiredBytes');
  if (Secrets.length > MAX_SECRETS) throw invalid(`a volume may have up to ${MAX_SECRETS} secrets`);
  if (Secrets.some(({ Key, Secret }) => !Key || !Secret)) throw invalid('each secret needs a Key and a Secret');
  const repeated = firstRepeat(Secrets.map(({ Key = '' }) => Key));
  if (repeated) throw invalid(`the secret key ${repeated} is given twice`);

  const AccessMode = { ...access, Scope: access.Scope || 'single', Sharing: access.Sharing || 'none' } as const;
  return { ...spec, AccessMode, Availability: spec.Availability || 'active' };
}

export function checkClusterMounts(mounts: Mount[]): void {
  const cluster = mounts.filter(({ Type }) => Type === 'cluster');
  if (cluster.length > MAX_CLUSTER_MOUNTS)
    throw invalid(`a service may mount up to ${MAX_CLUSTER_MOUNTS} cluster volumes`);
  for (const { Source = '', Target, BindOptions, VolumeOptions, TmpfsOptions } of cluster) {
    if (!isVolumeName(Source) && !/^group:./.test(Source)) {
      throw invalid(
        `the cluster mount at ${Target} needs a volume's name or group:NAME as its source, with no template`,
      );
    }
    // Nothing is ever copied into a cluster volume, so NoCopy is met.
    if (!isZero([BindOptions, { ...VolumeOptions, NoCopy: false }, TmpfsOptions])) {
      throw invalid(`the cluster mount at ${Target} takes no options; give them to \`docker volume create\``);
    }
  }
}
