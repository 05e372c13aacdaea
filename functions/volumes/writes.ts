import type { ClusterVolumeSpec, VolumeCreate } from '../../core/engine/volume.ts';
import { sameJson } from '../../core/util/collections.ts';
import { randomId } from '../../core/util/ids.ts';
import { isZero } from '../http/body.ts';
import { namingOthers } from '../http/discretion.ts';
import { alreadyExists, failedPrecondition, invalid } from '../http/errors.ts';
import { findNamed } from '../http/lookup.ts';
import { files } from '../secrets/records.ts';
import { beginRemoval } from '../store/in-use.ts';
import { nameKey } from '../store/names.ts';
import type { Stored } from '../store/store.ts';
import { firstVersion, nextVersion } from '../store/versioned.ts';
import type { TasksContext } from '../tasks/context.ts';
import { checkVolume } from './check.ts';
import type { VolumesContext } from './context.ts';
import { type Volume, volumes } from './records.ts';

export async function createVolume({ store, clock, random }: TasksContext, request: VolumeCreate): Promise<Volume> {
  const spec = checkVolume(request);
  const { Name: name = '', Driver: driver = '', DriverOpts: options = {}, Labels: labels = {} } = request;
  if (await store.get(nameKey('volume', name))) {
    throw alreadyExists(`volume ${name} already exists; if it was just removed, wait until it is no longer listed`);
  }
  const named = spec.Secrets ?? [];
  const secrets = await Promise.all(
    named.map(({ Secret = '' }) => findNamed(store, 'secret', files('secret'), Secret)),
  );
  const Secrets = spec.Secrets?.map(({ Key }, at) => ({ Key, Secret: secrets[at]?.value.id }));

  const id = randomId(random);
  const volume = { ...firstVersion(id, clock.now()), name, driver, options, labels, users: {}, publications: {} };
  return store.write((commit) => {
    // The secret's own record notes the volume, so that a removal which races with this sees it or starts again.
    for (const secret of new Map(secrets.map((each) => [each.value.id, each])).values()) {
      commit.update(secret, { ...secret.value, lastVolume: id });
    }
    commit.create(nameKey('volume', name), id);
    return commit.create<Volume>(volumes.at(id), { ...volume, spec: { ...spec, Secrets } }).value;
  });
}

export async function updateVolume(
  { store, clock }: TasksContext,
  stored: Stored<Volume>,
  sent: ClusterVolumeSpec,
): Promise<void> {
  const { spec } = stored.value;
  const { Availability, ...rest } = sent;
  const changed = Object.entries(rest).filter(([field, value]) => differs(value, Reflect.get(spec, field)));
  if (changed.length > 0)
    throw invalid(`only Availability can be updated, not ${changed.map(([field]) => field).join(', ')}`);
  const updated = { ...stored.value, spec: { ...spec, Availability: Availability || spec.Availability } };
  await store.write((commit) => commit.update(stored, nextVersion(updated, clock.now())));
}

/** A client's types add and drop empty fields. */
function differs(sent: unknown, stored: unknown): boolean {
  const pruned = (value: unknown): unknown =>
    JSON.parse(JSON.stringify([value], (_, each) => (isZero(each) ? undefined : each)) ?? '[]');
  return !isZero(sent) && !sameJson(pruned(sent), pruned(stored));
}

/** Tasks that are winding down do not stand in the way: the plugin is asked to delete it once they have let go. */
export async function removeVolume(context: VolumesContext, stored: Stored<Volume>, force: boolean): Promise<void> {
  const { store, clock, usersOfVolume } = context;
  const volume = stored.value;
  const commit = await beginRemoval(store, volume, force ? [] : usersOfVolume, ({ names }) => {
    const by = `by ${names.join(', ')}`;
    return namingOthers(failedPrecondition(`volume is still in use ${by}`), by, 'by a service');
  });
  commit.update<Volume>(stored, nextVersion({ ...volume, deleting: true, removed: force || undefined }, clock.now()));
  if (force) commit.clear(nameKey('volume', volume.name));
  await commit.apply();
}
