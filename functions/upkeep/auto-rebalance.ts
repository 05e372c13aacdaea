import { z } from 'zod';
import { currentNodes } from '../nodes/context.ts';
import { defineController } from '../runtime/controller.ts';
import { SWEEP_PERIOD_MS } from '../runtime/sweep.ts';
import type { ServicesContext } from '../services/context.ts';
import { readServices } from '../services/orchestrator/resync.ts';
import { policyOf } from '../services/policy/policy.ts';
import { type Service, services } from '../services/records.ts';
import { values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { readGroups } from './reads.ts';
import { draftRebalance, startRebalance } from './rebalance.ts';

/** A node is given tasks unasked only once nothing about it has changed for this long. One that flaps never is. */
const STABLE_MS = 5 * 60_000;
const REST_AFTER_FAILURE_MS = 60 * 60_000;

const isAutomatic = ({ spec, removed }: Service): boolean => !removed && policyOf(spec.Labels).rebalance === 'auto';

/** Evens out the services that ask for it. Only the sweep wakes it, from what the sweep has read anyway. */
export const rebalanceController = defineController({
  name: 'rebalance',
  key: z.object({}),
  watches: [],
  async resync(_: ServicesContext, { now, isDue, once }) {
    const asking = (await once(readServices)).map(({ service }) => service.value).filter(isAutomatic);
    const [first] = asking;
    if (!first) return [];
    const stableAt = [...(await once(currentNodes)).values()].map(({ updatedAt }) => updatedAt + STABLE_MS);
    const isRecent = (at: number): boolean => at <= now && now - at < 3 * SWEEP_PERIOD_MS;
    return isDue(first.id) || [...stableAt, ...asking.map(({ updatedAt }) => updatedAt)].some(isRecent) ? [{}] : [];
  },
  async reconcile(context: ServicesContext) {
    const now = context.clock.now();
    const all = values(await context.store.list(services));
    const asking = all.filter(isAutomatic);
    const groups = await readGroups(
      context,
      asking.map(({ id }) => handleOf(id)),
    );
    const resting = values(groups).filter(({ relocations = [] }) =>
      relocations.some(({ givenUpAt }) => givenUpAt !== undefined && now - givenUpAt < REST_AFTER_FAILURE_MS),
    );
    const chosen = asking.filter(({ id }) => !resting.some(({ serviceId }) => serviceId === id));
    const draft = await draftRebalance(context, all, chosen, ({ updatedAt }) => now - updatedAt >= STABLE_MS);
    await startRebalance(context, draft);
    return {};
  },
});
