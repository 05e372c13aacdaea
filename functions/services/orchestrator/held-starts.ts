import { sameJson } from '../../../core/util/collections.ts';
import { endpointsOf, fingerprintOf } from '../../networks/endpoints.ts';
import { SLOTS_PER_GROUP } from '../../tasks/ids.ts';
import type { Task } from '../../tasks/records.ts';
import { isGlobal } from '../mode.ts';
import type { Group } from '../records.ts';
import { isPlaced } from './group-status.ts';
import type { GroupView } from './slot-view.ts';

// A service's groups share a partition, and so do its endpoints, and its counts are one item. A write to each for every
// task that starts would limit a rollout to a few hundred tasks a second. So the starts in one group share a write.

/** A service's first tasks are counted, and get traffic, as soon as each runs. */
const PROMPT_SLOTS = 100;
const HOLD_MS_PER_SLOT = 5;
const LONGEST_HOLD_MS = 5000;

/** The more tasks come before a group's, the less its own are missed. */
function holdMs({ spec, nodes }: GroupView, { index }: Group): number {
  const slots = isGlobal(spec.mode) ? nodes.size : index * SLOTS_PER_GROUP;
  return slots < PROMPT_SLOTS ? 0 : Math.min(slots * HOLD_MS_PER_SLOT, LONGEST_HOLD_MS);
}

/** Until when the group's write can wait, if its only news is that some tasks run, and others are about to. */
export function heldUntil(view: GroupView, before: Group, after: Group, tasks: Task[]): number | undefined {
  const started = after.counts.running - before.counts.running;
  const isRunning = ({ status }: Task): boolean => status.state === 'running';
  const waitMs = holdMs(view, after);
  if (waitMs === 0 || started <= 0 || tasks.filter(isPlaced).every(isRunning)) return undefined;

  const latestFirst = tasks.filter(isRunning).sort((a, b) => (b.runningAt ?? 0) - (a.runningAt ?? 0));
  const until = (latestFirst[started - 1]?.runningAt ?? 0) + waitMs;
  const withoutThem: Group = {
    ...after,
    counts: { ...after.counts, running: before.counts.running },
    endpoints: fingerprintOf(endpointsOf(latestFirst.slice(started), view.revisionOf, view.nodes)),
  };
  return until > view.now && sameJson(withoutThem, before) ? until : undefined;
}
