import { storedOptions } from '../../core/driver/read-options.ts';
import { FILE_KINDS, type FileKind, fileReferences } from '../../core/engine/task-files.ts';
import type { Stack, Step } from '../../core/protocol/stacks.ts';
import type { StoredFile } from '../secrets/records.ts';
import { usersAmong } from '../services/references.ts';
import type { Volume } from '../volumes/records.ts';
import { isOfStack, type Planning, sameName } from './present.ts';

/** Steps that prune the secrets and configs which the stack no longer has, unless something will still use them. */
export function pruneFiles({ stack: name, present }: Planning, stack: Stack, volumes: Volume[]): Step[] {
  const containers = stack.Services.map(({ Spec }) => Spec.TaskTemplate?.ContainerSpec);
  const outsiders = present.services.filter(({ spec }) => !isOfStack(name, spec.Labels));
  const mounted = (kind: FileKind): string[] =>
    containers.flatMap(fileReferences).flatMap((reference) => (reference.kind === kind ? reference.name : []));
  // A volume has a secret's name until it is created, and then its ID.
  const wanted = {
    secret: [
      ...stack.Secrets.map(({ Name }) => Name),
      ...mounted('secret'),
      ...containers.map((container) => storedOptions(container).auth),
      ...volumes.flatMap(({ spec }) => spec.Secrets ?? []).map(({ Secret }) => Secret),
    ],
    config: [...stack.Configs.map(({ Name }) => Name), ...mounted('config')],
  };
  const isNeeded = (kind: FileKind, file: StoredFile): boolean =>
    wanted[kind].some((each) => each === file.id || sameName(each, file.name)) ||
    usersAmong(outsiders, { ...file, kind }).length > 0;

  return FILE_KINDS.flatMap((Kind) =>
    present.files[Kind]
      .filter((file) => isOfStack(name, file.labels) && !isNeeded(Kind, file))
      .map(({ id, name }): Step => ({ Kind, Name: name, Action: 'remove', ID: id, Changes: [] })),
  );
}
