import { mkdir, rmdir, unlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Placed } from './plugin.ts';

// Nothing here looks or deletes below a mount point: a dead file server would hang the one, and data go with the other.

type MountPoint = Placed['root'];

export function mountPoint(kind: 'staged' | 'published', { id, root }: Placed): MountPoint {
  return { onHost: join(root.onHost, kind, id), inPlugin: join(root.inPlugin, kind, id) };
}

/** Only root may pass through it, as the volume's own modes are meant for the container. */
export async function makeParentOf({ onHost }: MountPoint): Promise<void> {
  await mkdir(dirname(onHost), { recursive: true, mode: 0o700 });
}

export async function makeFolderAt(point: MountPoint): Promise<void> {
  await makeParentOf(point);
  await mkdir(point.onHost, { mode: 0o750 }).catch((error) => {
    if (error.code !== 'EEXIST') throw error;
  });
}

/** Removes what is left of a mount point, if that is empty. The kernel refuses while anything is mounted there. */
export async function confirmUnmounted({ onHost }: MountPoint): Promise<void> {
  await rmdir(onHost)
    .catch((error) => (error.code === 'ENOTDIR' ? unlink(onHost) : Promise.reject(error)))
    .catch((error) => {
      if (error.code === 'EBUSY') throw new Error(`${onHost} is still mounted`);
    });
}
