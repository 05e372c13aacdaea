import pLimit from 'p-limit';
import { isDefined } from '../../core/util/collections.ts';
import { type Store, values } from '../store/store.ts';
import { type GroupKey, handleOf } from '../tasks/ids.ts';
import { PARALLEL_QUERIES, tasksOfGroups } from '../tasks/reads.ts';
import type { Task } from '../tasks/records.ts';
import { groups, NO_COUNTS, type Service, type ServiceCounts, serviceCounts } from './records.ts';

/** About as many as one read unit of a query holds. */
const COUNTS_PER_UNIT = 32;

/** A batch is billed by the item, and a query by the size of all that it finds, so that is for many services. */
export async function readCounts(store: Store, of: Service[]): Promise<(service: Service) => ServiceCounts> {
  const found =
    of.length > COUNTS_PER_UNIT
      ? await store.list(serviceCounts)
      : await store.getMany(of.map(({ id }) => serviceCounts.at(handleOf(id))));
  const byHandle = new Map(found.filter(isDefined).map(({ ref, value }) => [ref.sk, value]));
  return ({ id }) => byHandle.get(handleOf(id)) ?? NO_COUNTS;
}

export async function groupsOfServices(store: Store, handles: string[]): Promise<GroupKey[]> {
  const keys = await pLimit(PARALLEL_QUERIES).map(handles, async (handle) =>
    values(await store.list(groups(handle))).map(({ index }) => ({ handle, group: index })),
  );
  return keys.flat();
}

export async function tasksOfServices(store: Store, handles: string[]): Promise<Task[]> {
  return tasksOfGroups(store, await groupsOfServices(store, handles));
}
