import { everyMount } from '../../core/driver/read-options.ts';
import type { Mount } from '../../core/engine/container-spec.ts';
import { unique } from '../../core/util/collections.ts';
import type { Revision } from '../tasks/records.ts';

/** The local driver can also mount a share, which is the same on every node. */
const SHARES = /^(nfs4?|cifs|smb3|ceph|glusterfs)$/;

export function isLocalVolume({ Type, VolumeOptions }: Mount): boolean {
  const { Name, Options } = VolumeOptions?.DriverConfig ?? {};
  return Type === 'volume' && (Name || 'local') === 'local' && !SHARES.test(Options?.type ?? '');
}

/** The named volumes whose data is on the task's node alone. */
export function localVolumesOf({ template }: Revision): string[] {
  const local = everyMount(template.ContainerSpec).filter(isLocalVolume);
  return unique(local.flatMap(({ Source }) => Source || []));
}

/** Why an even spread is not worth moving such a task for. */
export function whyPinned(revision: Revision): string | undefined {
  const [volume] = localVolumesOf(revision);
  if (volume) return `it keeps data in the local volume ${volume}`;
  const mounts = everyMount(revision.template.ContainerSpec);
  const bind = mounts.find(({ Type, ReadOnly }) => Type === 'bind' && !ReadOnly);
  if (bind) return `it can write to ${bind.Source} on its node`;
  return mounts.some(({ Type }) => Type === 'cluster') ? 'it mounts a cluster volume' : undefined;
}
