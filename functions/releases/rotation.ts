import type { FileKind } from '../../core/engine/task-files.ts';
import type { Rotation } from '../../core/protocol/releases.ts';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import { unique } from '../../core/util/collections.ts';
import { isZero } from '../http/body.ts';
import { namingOthers } from '../http/discretion.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { checkLabels } from '../http/labels.ts';
import { isId } from '../http/lookup.ts';
import { checkFile, checkFileName, dataOf } from '../secrets/check.ts';
import { files, type StoredFile } from '../secrets/records.ts';
import { withDeposit } from '../secrets/vault.ts';
import { hasValue } from '../secrets/writes.ts';
import { services } from '../services/records.ts';
import { usersAmong } from '../services/references.ts';
import { nameKey } from '../store/names.ts';
import { type Commit, Conflict, retrying, type Stored, values } from '../store/store.ts';
import { firstVersion, nextVersion } from '../store/versioned.ts';
import type { ReleasesContext } from './context.ts';
import { versionName } from './decide.ts';
import { requireUnfinished } from './history.ts';
import { type Holder, requireRelease } from './stack-record.ts';

// The current version of a file always has the plain name, so `docker stack deploy` finds what it expects.

/** A plain name in the stack that is being deployed. */
export interface Target extends Holder {
  kind: FileKind;
  name: string;
}

/** Adds to the commit the version that is to have the name, unless it is `current`, and gives its ID. */
type Successor = (commit: Commit, current: StoredFile | undefined) => Promise<string>;

/** Gives the ID of the version that now has the name. */
export function rotateFile(context: ReleasesContext, target: Target, rotation: Rotation): Promise<string> {
  const { ID, Data } = rotation;
  if ((ID === undefined) === (Data === undefined)) throw badRequest('give either Data or the ID of an earlier version');
  const labels = { ...rotation.Labels, [STACK_LABEL]: target.stack };
  checkFileName(target.name);
  checkLabels(labels);
  if (ID !== undefined) return giveName(context, target, earlierVersion(context, target, ID, labels));

  const { kind, name } = target;
  const data = dataOf(rotation);
  checkFile(kind, rotation, data);
  const isTemplate = !isZero(rotation.Templating);
  return withDeposit(context, data, ({ id, adopt }) =>
    giveName(context, target, async (commit, current) => {
      if (current?.isTemplate === isTemplate && (await hasValue(context, current.id, data))) return current.id;
      commit.create(files(kind).at(id), { ...firstVersion(id, context.clock.now()), name, labels, isTemplate });
      adopt(commit);
      return id;
    }),
  );
}

function earlierVersion(
  { store, clock }: ReleasesContext,
  { stack, kind, name }: Target,
  id: string,
  labels: Record<string, string>,
): Successor {
  return async (commit, current) => {
    if (current?.id === id) return id;
    const stored = isId(id) ? await store.get(files(kind).at(id)) : undefined;
    if (stored?.value.retiredFrom !== stack || !stored.value.formerNames?.includes(name)) {
      throw new ApiError(404, `${kind} ${name} has no earlier version ${id}; deploy a file with the content instead`);
    }
    commit.clear(nameKey(kind, stored.value.name));
    commit.update(stored, { ...renamed(stored.value, name, clock.now()), labels, retiredFrom: undefined });
    return id;
  };
}

function giveName(context: ReleasesContext, target: Target, successor: Successor): Promise<string> {
  const { kind, name } = target;
  return retrying(context, async () => {
    const { release, renew } = await requireRelease(context, target);
    requireUnfinished(release.value);
    const listed = release.value.files.find((file) => file.kind === kind && file.name === name);
    if (!listed) throw badRequest(`release ${release.value.number} has no ${kind} ${name}`);

    const { claim, current } = await currentVersion(context, target);
    const commit = context.store.begin();
    const id = await successor(commit, current?.value);
    if (id !== current?.value.id) {
      if (current) await setAside(context, commit, target, current, release.value.number);
      commit.save(nameKey(kind, name), claim, id);
    }
    const recorded = release.value.files.map((file) => (file === listed ? { ...file, id } : file));
    commit.update(release, { ...release.value, files: recorded });
    renew(commit);
    await commit.apply();
    return id;
  });
}

/** Frees the name, and keeps the version for the releases that ran with it. */
export async function retireFile(context: ReleasesContext, target: Target): Promise<void> {
  const { kind, name } = target;
  checkFileName(name);
  const { release, renew } = await requireRelease(context, target);
  requireUnfinished(release.value);
  const { claim, current } = await currentVersion(context, target);
  if (!claim || !current) return;
  const users = usersAmong(values(await context.store.list(services)), { ...current.value, kind });
  const by = `by ${users.join(', ')}`;
  if (users.length > 0) throw namingOthers(new ApiError(409, `${kind} ${name} is in use ${by}`), by, 'by a service');

  const commit = context.store.begin();
  await setAside(context, commit, target, current, release.value.number);
  commit.delete(claim);
  renew(commit);
  await commit.apply();
}

async function currentVersion(
  { store }: ReleasesContext,
  { stack, kind, name }: Target,
): Promise<{ claim?: Stored<string>; current?: Stored<StoredFile> }> {
  const claim = await store.get(nameKey(kind, name));
  if (!claim) return {};
  const current = await store.get(files(kind).at(claim.value));
  if (current?.value.name.toLowerCase() !== name.toLowerCase()) throw new Conflict(`${kind} ${name} is being changed`);
  if (current.value.labels[STACK_LABEL] !== stack) {
    throw new ApiError(409, `${kind} ${name} does not belong to stack ${stack}; rename it, or mark it as external`);
  }
  return { claim, current };
}

/** It loses the stack's label, or `docker stack rm` would list it, and fail if the controller removed it first. */
async function setAside(
  { store, clock }: ReleasesContext,
  commit: Commit,
  { stack, kind }: Target,
  stored: Stored<StoredFile>,
  release: number,
): Promise<void> {
  const file = stored.value;
  let version = Math.max(release - 1, 1);
  while (await store.get(nameKey(kind, versionName(file.name, version)))) version++;
  const name = versionName(file.name, version);
  const { [STACK_LABEL]: _, ...labels } = file.labels;
  commit.create(nameKey(kind, name), file.id);
  commit.update(stored, { ...renamed(file, name, clock.now()), labels, retiredFrom: stack });
}

function renamed(file: StoredFile, name: string, now: number): StoredFile {
  return nextVersion({ ...file, name, formerNames: unique([...(file.formerNames ?? []), file.name]) }, now);
}
