import { isTerminal } from '../../core/engine/task-state.ts';
import { groupBy } from '../../core/util/collections.ts';
import type { Group } from '../services/records.ts';
import type { Task } from '../tasks/records.ts';

// Tasks are stored by group, so a page is a few whole groups, and costs the same for a service of any size.

const SLOTS_PER_PAGE = 50;

type Counted = Pick<Group, 'index' | 'counts'> & { spec: Pick<Group['spec'], 'slots'> };

/** A global service's groups list no slots. */
const slotsIn = ({ spec, counts }: Counted): number => Math.max(spec.slots.length, counts.active + counts.completed);

export const lacksTasks = (group: Counted): boolean => group.counts.running + group.counts.completed < slotsIn(group);

/** The groups of each page. There is always a first. */
export function pagesOf(all: Counted[]): number[][] {
  const pages: number[][] = [[]];
  let slots = 0;
  for (const group of all) {
    const size = Math.max(1, slotsIn(group));
    if (slots > 0 && slots + size > SLOTS_PER_PAGE) {
      pages.push([]);
      slots = 0;
    }
    pages.at(-1)?.push(group.index);
    slots += size;
  }
  return pages;
}

const isUp = ({ status }: Task): boolean => status.state === 'running';

/** Each slot's tasks, newest first. Without its history, a slot that is down still shows the task that ended last. */
export function tasksToShow(tasks: Task[], { short, history }: { short: boolean; history: boolean }): Task[] {
  const newestFirst = tasks.toSorted((a, b) => b.serial - a.serial);
  return [...groupBy(newestFirst, ({ slot }) => slot).values()].flatMap((slot) => {
    const isDone = slot[0]?.iteration !== undefined && slot[0].status.state === 'complete';
    if (short && (slot.some(isUp) || isDone)) return [];
    const ended = slot.some(isUp) ? undefined : slot.find(({ status }) => isTerminal(status.state));
    return slot.filter((task) => history || task === ended || !isTerminal(task.status.state));
  });
}
