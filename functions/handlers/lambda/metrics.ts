import { z } from 'zod';
import { chunks, sum } from '../../../core/util/collections.ts';
import type { Logger } from '../../../core/util/log.ts';
import type { AppContext } from '../../app/context.ts';
import { isPending } from '../../services/orchestrator/group-status.ts';
import { unplaced } from '../../services/records.ts';
import { kindOf } from '../../store/partition.ts';
import { sidesOf, values } from '../../store/store.ts';
import type { Change } from '../../store/table.ts';
import { tasks } from '../../tasks/records.ts';

const UNITS = {
  PlacementLatency: 'Milliseconds',
  Conflicts: 'Count',
  PendingTasks: 'Count',
  LoggedErrors: 'Count',
} as const;
type Name = keyof typeof UNITS;

/** The embedded metric format's limit. */
const MAX_VALUES = 100;

/** Log lines that CloudWatch turns into a metric, which takes no call and no permission. No values make no line. */
export function metricLines(cluster: string, now: number, name: Name, samples: number[]): string[] {
  const directive = { Namespace: 'Starling', Dimensions: [['Cluster']], Metrics: [{ Name: name, Unit: UNITS[name] }] };
  const _aws = { Timestamp: now, CloudWatchMetrics: [directive] };
  return chunks(samples, MAX_VALUES).map((some) => `${JSON.stringify({ _aws, Cluster: cluster, [name]: some })}\n`);
}

export type Measure = (name: Name, samples: number[]) => void;

/** Lambda counts only invocations that throw, so a reply of 500, a failed controller or a skipped record would go unseen. */
export function countingErrors(log: Logger, measure: Measure): Logger {
  return {
    debug: log.debug.bind(log),
    info: log.info.bind(log),
    warn: log.warn.bind(log),
    error: (fields, message) => {
      log.error(fields, message);
      measure('LoggedErrors', [1]);
    },
  };
}

/** Parsed, so that a damaged record cannot fail its batch for the sake of a metric. */
const Placement = z.object({ nodeId: z.string(), createdAt: z.number() });

/** The age of each task that these changes give a node. */
export function agesAtPlacement(changes: Change[], now: number): number[] {
  return changes.flatMap((change) => {
    if (!change.after || kindOf(change.key.pk) !== 'tasks') return [];
    const [was, task] = sidesOf(change).map((side) => Placement.safeParse(side).data);
    return task && !was ? Math.max(0, now - task.createdAt) : [];
  });
}

/** Reads only the groups that have such tasks, so it costs one read while there are none. */
export async function countPending({ store }: Pick<AppContext, 'store'>): Promise<number> {
  let pending = 0;
  for (const some of chunks(values(await store.list(unplaced)), 16)) {
    const groups = await Promise.all(some.map((key) => store.list(tasks(key))));
    pending += sum(groups, (group) => values(group).filter(isPending).length);
  }
  return pending;
}
