import { storedOptions } from '../../core/driver/read-options.ts';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { type FileKind, fileReferences } from '../../core/engine/task-files.ts';
import { isDefined, unique } from '../../core/util/collections.ts';
import { Id } from '../../core/util/ids.ts';
import { Unavailable } from '../networks/unavailable.ts';
import { files, type StoredFile } from '../secrets/records.ts';
import type { FindUsers } from '../store/in-use.ts';
import { nameKey } from '../store/names.ts';
import { type Commit, type Ref, type Store, values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import { taskKey } from '../tasks/records.ts';
import type { Volume } from '../volumes/records.ts';
import { type ReferenceGuard, referencesKey, type Service, services } from './records.ts';

// Whatever a service's present spec names exists. A condition cannot guard a query, so a write that makes a service
// name something new and a removal both write one guard, and of two that race, one starts again.

/** Reads are no snapshot, so the guard names this many of the last commits that wrote it. */
const REMEMBERED = 16;

type Named = Pick<StoredFile, 'name' | 'formerNames'>;

const answersTo = (named: Named | undefined, name: string): boolean =>
  named !== undefined && [named.name, ...(named.formerNames ?? [])].includes(name);

interface Reference {
  kind: string;
  id: string;
  name: string;
  key: Ref<Named>;
}

/** Everything that the spec needs to exist. A new kind of thing is added here. */
function referencesOf(spec: ServiceSpec | undefined): Reference[] {
  return fileReferences(spec?.TaskTemplate?.ContainerSpec).map(({ kind, id, name }) => {
    return { kind, id, name, key: files(kind).at(id) };
  });
}

/** The `auth` option gives a secret's name alone. Names are the same in any letter case. */
function authOf(spec: ServiceSpec | undefined): string | undefined {
  return storedOptions(spec?.TaskTemplate?.ContainerSpec).auth?.toLowerCase();
}

/** One that nothing has the name of gets no ID, and so is missing. */
async function secretNamed(store: Store, name: string): Promise<Reference> {
  const id = (await store.get(nameKey('secret', name)))?.value ?? '';
  const key = files('secret').at(id);
  return { kind: 'secret', id, name: (id && (await store.get(key))?.value.name) || name, key };
}

async function openGuard(store: Store): Promise<ReferenceGuard & { save(commit: Commit, next: ReferenceGuard): void }> {
  const stored = await store.get(referencesKey);
  return {
    ...(stored?.value ?? { writers: [], removed: [] }),
    save: (commit, { writers, removed }) =>
      commit.save(referencesKey, stored, { writers: writers.slice(-REMEMBERED), removed: removed.slice(-REMEMBERED) }),
  };
}

/** The commit fails if anything is removed meanwhile. A change that names nothing new, as in scaling, costs nothing. */
export async function claimReferences(
  store: Store,
  commit: Commit,
  before: Service | undefined,
  after: Service,
): Promise<Service> {
  const identityOf = ({ kind, id, name }: Reference): string => JSON.stringify([kind, id, name]);
  const held = new Set(referencesOf(before?.spec).map(identityOf));
  const added = referencesOf(after.spec).filter((reference) => !held.has(identityOf(reference)));
  const auth = authOf(after.spec);
  if (auth !== undefined && auth !== authOf(before?.spec)) added.push(await secretNamed(store, auth));
  if (added.length === 0) return after;

  const guard = await openGuard(store);
  const possible = added.filter(({ id }) => Id.safeParse(id).success && !guard.removed.includes(id));
  const records = await store.getMany(possible.map(({ key }) => key));
  const found = new Set(possible.filter(({ name }, at) => answersTo(records[at]?.value, name)));
  const missing = added.filter((each) => !found.has(each)).map(({ kind, name }) => `${kind} not found: ${name}`);
  if (missing.length > 0) throw new Unavailable(missing.join('; '));
  guard.save(commit, { ...guard, writers: [...guard.writers, [handleOf(after.id), after.version]] });
  return after;
}

const namesOf = (all: Service[]): string[] => all.flatMap(({ spec, removed }) => (removed ? [] : (spec.Name ?? '')));

/** The names of the services whose present spec names the file, or has it as its `auth` if it is a secret. */
export function usersAmong(all: Service[], file: StoredFile & { kind: FileKind }): string[] {
  const isUser = ({ spec }: Service): boolean =>
    referencesOf(spec).some(({ id }) => id === file.id) ||
    (file.kind === 'secret' && authOf(spec) === file.name.toLowerCase());
  return namesOf(all.filter(isUser)).sort();
}

export const servicesWithFile: FindUsers<StoredFile & { kind: FileKind }> = async (store, file, commit) => {
  const guard = await openGuard(store);
  const all = new Map((await store.list(services)).map((service) => [service.ref.sk, service]));
  // The query missed half of a commit, or the service has since gone. A check tells which.
  const unseen = guard.writers.filter(([handle, version]) => (all.get(handle)?.value.version ?? 0) < version);
  for (const handle of new Map(unseen).keys()) commit.check(services.at(handle), all.get(handle));
  guard.save(commit, { ...guard, removed: [...guard.removed, file.id] });
  return { kind: 'service', names: usersAmong(values(all.values()), file) };
};

/** Those with a live task on it. The volume's own record is the guard, as placing a task there writes it. */
export const servicesOnVolume: FindUsers<Volume> = async (store, { users }) => {
  const tasks = values((await store.getMany(Object.keys(users).map(taskKey))).filter(isDefined)).filter(isLive);
  const owners = await store.getMany(unique(tasks.map(({ serviceId }) => handleOf(serviceId))).map(services.at));
  return { kind: 'service', names: namesOf(values(owners.filter(isDefined))) };
};
