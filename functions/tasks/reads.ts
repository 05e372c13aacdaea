import pLimit from 'p-limit';
import { isDefined } from '../../core/util/collections.ts';
import { type Store, type Stored, values } from '../store/store.ts';
import type { GroupKey } from './ids.ts';
import { assignments, type Task, taskKey, tasks } from './records.ts';

export const PARALLEL_QUERIES = 16;

export async function tasksOfNode(store: Store, nodeId: string): Promise<Stored<Task>[]> {
  const index = await store.list(assignments(nodeId));
  return (await store.getMany(index.map((entry) => taskKey(entry.ref.sk)))).filter(isDefined);
}

export async function tasksOfGroups(store: Store, keys: GroupKey[]): Promise<Task[]> {
  return (await pLimit(PARALLEL_QUERIES).map(keys, async (key) => values(await store.list(tasks(key))))).flat();
}
