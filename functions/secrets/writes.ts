import { timingSafeEqual } from 'node:crypto';
import type { FileKind } from '../../core/engine/task-files.ts';
import { isZero } from '../http/body.ts';
import { namingOthers } from '../http/discretion.ts';
import { alreadyExists, invalid } from '../http/errors.ts';
import { checkLabels } from '../http/labels.ts';
import type { Context } from '../runtime/context.ts';
import { beginRemoval } from '../store/in-use.ts';
import { nameKey } from '../store/names.ts';
import { type Commit, retrying, type Stored } from '../store/store.ts';
import { firstVersion, nextVersion } from '../store/versioned.ts';
import { checkFile, dataOf, type FileSpec } from './check.ts';
import type { SecretsContext } from './context.ts';
import { files, type StoredFile } from './records.ts';
import { discardValue, readValue, withDeposit } from './vault.ts';

/** Gives the new ID, which is also its value's. */
export function createFile(context: Context, kind: FileKind, spec: FileSpec, importedFrom?: string): Promise<string> {
  const { store, clock } = context;
  const { Name: name = '', Labels: labels = {} } = spec;
  const data = dataOf(spec);
  checkFile(kind, spec, data);
  const isTemplate = !isZero(spec.Templating);
  return withDeposit(context, data, ({ id, adopt }) =>
    retrying(context, async () => {
      if (await store.get(nameKey(kind, name))) throw alreadyExists(`${kind} ${name} already exists`);
      await store.write((commit) => {
        commit.create(nameKey(kind, name), id);
        commit.create(files(kind).at(id), { ...firstVersion(id, clock.now()), name, labels, isTemplate, importedFrom });
        adopt(commit);
      });
      return id;
    }),
  );
}

/** `docker stack deploy` sends the whole spec again, so what has not changed is let through. */
export async function relabelFile(context: Context, stored: Stored<StoredFile>, spec: FileSpec): Promise<void> {
  const file = stored.value;
  const data = dataOf(spec);
  const isSame =
    spec.Name === file.name &&
    isZero(spec.Driver) &&
    (isZero(spec.Templating) || (file.isTemplate && spec.Templating?.Name === 'golang')) &&
    (data.length === 0 || (await hasValue(context, file.id, data)));
  if (!isSame) throw invalid('only updates to Labels are allowed');
  checkLabels(spec.Labels);
  const relabelled = nextVersion({ ...file, labels: spec.Labels ?? {} }, context.clock.now());
  await context.store.write((commit) => commit.update(stored, relabelled));
}

export async function hasValue(context: Context, id: string, data: Buffer): Promise<boolean> {
  const value = await readValue(context, id);
  return value.length === data.length && timingSafeEqual(value, data);
}

export async function removeFile(context: SecretsContext, kind: FileKind, stored: Stored<StoredFile>): Promise<void> {
  const { name } = stored.value;
  const commit = await beginRemoval(context.store, { ...stored.value, kind }, context.usersOfFile, (users) => {
    const noun = users.kind === 'service' && users.names.length === 1 ? users.kind : `${users.kind}s`;
    const by = `the following ${noun}: ${users.names.join(', ')}`;
    return namingOthers(invalid(`${kind} '${name}' is in use by ${by}`), by, `a ${users.kind}`);
  });
  deleteFile(commit, kind, stored);
  await commit.apply();
}

/** For a commit that fails if the file gains a user. */
export function deleteFile(commit: Commit, kind: FileKind, stored: Stored<StoredFile>): void {
  commit.delete(stored);
  commit.clear(nameKey(kind, stored.value.name));
  discardValue(commit, stored.value.id);
}
