import { sum } from '../../../core/util/collections.ts';
import type { Slot } from '../../tasks/records.ts';
import type { Group } from '../records.ts';

// A service has one budget for every replacement that could wait. A slot asks in its group's status, is given a permit
// here, and returns it when its new task has settled. A task that has died, or lost its node, needs no permit.

interface Disruptions {
  /** How many slots hold a permit for the update, or ask for one. */
  outstanding: number;
  /** The slots that get a permit now. */
  granted: Slot[];
}

/** Up to `limit` slots hold a permit at once, or all if it is 0. Those that have least to lose go first. */
export function spendBudget(groups: Group[], limit = 0): Disruptions {
  const asking = [
    ...groups.flatMap(({ status }) => status?.disrupted ?? []),
    ...groups.flatMap(({ status }) => status?.outdated ?? []),
  ];
  const held = sum(groups, ({ rollout }) => rollout.permits.length);
  return { outstanding: held + asking.length, granted: within(limit, heldIn(groups), asking) };
}

/** The slots that may move now. They get what the update leaves, once it has been `granted` its own. */
export function spendOnMoves(groups: Group[], granted: Slot[], limit = 0): Slot[] {
  const asking = groups.flatMap(({ status }) => status?.movable ?? []);
  return within(limit, heldIn(groups) + granted.length, asking);
}

const heldIn = (groups: Group[]): number =>
  sum(groups, ({ rollout }) => rollout.permits.length + (rollout.moving?.length ?? 0));

const within = (limit: number, held: number, asking: Slot[]): Slot[] =>
  limit ? asking.slice(0, Math.max(0, limit - held)) : asking;
