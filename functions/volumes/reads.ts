import { isDefined, unique } from '../../core/util/collections.ts';
import type { StoredFile } from '../secrets/records.ts';
import type { FindUsers } from '../store/in-use.ts';
import { nameKey } from '../store/names.ts';
import { type Store, type Stored, values } from '../store/store.ts';
import { type ClusterMount, namesGroup } from './choose.ts';
import { type Volume, volumes } from './records.ts';

export const isVolumeName = (name: string): boolean => /^[a-zA-Z0-9][\w.-]{0,127}$/.test(name);

/** At least the volumes that the mounts could be given. */
export async function volumesFor(store: Store, mounts: ClusterMount[]): Promise<Stored<Volume>[]> {
  if (mounts.some(namesGroup)) return store.list(volumes);
  const names = unique(mounts.map(({ source }) => source.toLowerCase())).filter(isVolumeName);
  const ids = await store.getMany(names.map((name) => nameKey('volume', name)));
  return (await store.getMany(values(ids.filter(isDefined)).map(volumes.at))).filter(isDefined);
}

/** The volumes that give the secret to their plugin. The secret's own record is the guard: it notes the last of them. */
export const volumesWithSecret: FindUsers<StoredFile> = async (store, { id, lastVolume }, commit) => {
  const all = lastVolume ? values(await store.list(volumes)) : [];
  // The query may have missed half of the commit that made the last of them.
  if (lastVolume && !all.some((volume) => volume.id === lastVolume)) commit.check(volumes.at(lastVolume), undefined);
  const users = all.filter(({ spec, removed }) => !removed && spec.Secrets?.some(({ Secret }) => Secret === id));
  return { kind: 'volume', names: users.map(({ name }) => name) };
};
