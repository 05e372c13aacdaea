import pLimit from 'p-limit';
import type { LogsParams } from '../../core/protocol/logs.ts';
import { nodes } from '../nodes/records.ts';
import type { ServicesContext } from '../services/context.ts';
import { groups, services } from '../services/records.ts';
import { checksumOf } from '../store/checksum.ts';
import { values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import type { Task } from '../tasks/records.ts';
import { assignments, taskKey, tasks } from '../tasks/records.ts';

const PARALLEL_QUERIES = 16;

/** Each node that has selected tasks, and the ID of one of them. */
export type Sources = ReadonlyMap<string, string>;

/** Whose logs are wanted. */
export interface Selection {
  selector: Pick<LogsParams, 'serviceId' | 'taskId'>;
  /** As they are now, or undefined once what was selected has been removed. */
  sources(): Promise<Sources | undefined>;
}

function sourcesOf(selected: Task[]): Sources {
  return new Map(selected.flatMap(({ id, nodeId }) => (nodeId === undefined ? [] : [[nodeId, id] as const])));
}

/** Reads a group's tasks again only when the group has changed, so that following a large service stays cheap. */
export function selectService(
  { store }: ServicesContext,
  serviceId: string,
  onlyNodeId: string | undefined,
): Selection {
  const handle = handleOf(serviceId);
  const known = new Map<number, { rev: string; sources: Sources }>();
  return {
    selector: { serviceId },
    async sources() {
      const [service, all] = await Promise.all([store.get(services.at(handle)), store.list(groups(handle))]);
      if (service?.value.id !== serviceId) return undefined;
      const ofGroups = await pLimit(PARALLEL_QUERIES).map(all, async ({ rev, value: { index, checksum } }) => {
        const last = known.get(index);
        if (last?.rev === rev) return last.sources;
        const read = values(await store.list(tasks({ handle, group: index })));
        const sources = sourcesOf(read.filter(({ nodeId }) => onlyNodeId === undefined || nodeId === onlyNodeId));
        if (checksumOf(read.map(({ id }) => id)) === checksum) known.set(index, { rev, sources });
        return sources;
      });
      return new Map(ofGroups.flatMap((sources) => [...sources]));
    },
  };
}

export function selectTask({ store }: ServicesContext, taskId: string): Selection {
  return {
    selector: { taskId },
    async sources() {
      const task = await store.get(taskKey(taskId));
      return task && sourcesOf([task.value]);
    },
  };
}

export function selectNode({ store }: ServicesContext, nodeId: string): Selection {
  return {
    selector: {},
    async sources() {
      const [node, some] = await Promise.all([
        store.get(nodes.at(nodeId)),
        store.list(assignments(nodeId), { limit: 1 }),
      ]);
      return node && new Map(some.map(({ ref }) => [nodeId, ref.sk]));
    },
  };
}
