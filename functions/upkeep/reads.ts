import pLimit from 'p-limit';
import { groupBy } from '../../core/util/collections.ts';
import type { ServicesContext } from '../services/context.ts';
import { slotView } from '../services/orchestrator/plan-group.ts';
import { viewOf } from '../services/orchestrator/reconcile-group.ts';
import type { SlotView } from '../services/orchestrator/slot-view.ts';
import { type Group, groups } from '../services/records.ts';
import { type Stored, values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { PARALLEL_QUERIES } from '../tasks/reads.ts';
import { tasks } from '../tasks/records.ts';

export async function readGroups({ store }: ServicesContext, handles: string[]): Promise<Stored<Group>[]> {
  return (await pLimit(PARALLEL_QUERIES).map(handles, (handle) => store.list(groups(handle)))).flat();
}

/** Each slot that has a task, as its own controller sees it. */
export async function readSlots(context: ServicesContext, of: Group[]): Promise<SlotView[]> {
  const slots = await pLimit(PARALLEL_QUERIES).map(of, async (group) => {
    const key = { handle: handleOf(group.serviceId), group: group.index };
    const members = values(await context.store.list(tasks(key)));
    const view = await viewOf(context, key, group, members);
    return [...groupBy(members, ({ slot }) => slot)].map(([slot, own]) => slotView(view, slot, own));
  });
  return slots.flat();
}
