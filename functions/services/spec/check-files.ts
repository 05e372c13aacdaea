import type { ContainerSpec } from '../../../core/engine/container-spec.ts';
import { fileReferences, targetPath } from '../../../core/engine/task-files.ts';
import { invalid } from '../../http/errors.ts';

const LARGEST_OWNER = 2 ** 32 - 2;

/** The form of a service's secrets and configs. Whether they exist is settled when the service is written. */
export function checkFiles(container: ContainerSpec): void {
  const owners = new Map<string, string>();
  for (const { kind, id, name, file } of fileReferences(container)) {
    if (!id || !name) throw invalid(`malformed ${kind} reference: give both its ID and its name`);
    if (!file) continue;
    const path = targetPath(kind, file);
    if (!file.Name || path === '/' || path.includes('\0')) {
      throw invalid(`malformed file ${kind} reference to '${name}': the target must name a file`);
    }
    for (const owner of [file.UID, file.GID]) {
      if (owner && !(/^\d+$/.test(owner) && Number(owner) <= LARGEST_OWNER)) {
        throw invalid(`${kind} '${name}': uid and gid must be numbers, not "${owner}"`);
      }
    }
    const rival = owners.get(path);
    if (rival) throw invalid(`${kind} references '${rival}' and '${name}' have a conflicting target: '${file.Name}'`);
    owners.set(path, name);
  }
}
