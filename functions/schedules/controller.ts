import { z } from 'zod';
import { type Controller, defineController, type Outcome, onChange } from '../runtime/controller.ts';
import { SWEEP_PERIOD_MS } from '../runtime/sweep.ts';
import { runJob } from '../services/commands.ts';
import type { ServicesContext } from '../services/context.ts';
import { isResting } from '../services/on-demand.ts';
import { readServices } from '../services/orchestrator/resync.ts';
import { groups, type Service, services } from '../services/records.ts';
import { changedBy } from '../services/runs.ts';
import { ownerOf } from '../store/partition.ts';
import { nextVersion } from '../store/versioned.ts';
import { decideSchedule } from './decide.ts';
import { readRunState } from './outcome.ts';

/** Runs a job at its ticks, and records how each run ends. */
export const scheduleController: Controller<ServicesContext, { handle: string }> = defineController({
  name: 'schedule',
  key: z.object({ handle: z.string() }),
  watches: [
    onChange(services, (before, after, { sk }) =>
      after?.schedule && after.version !== before?.version ? [{ handle: sk }] : [],
    ),
    onChange(groups, (_, after, { pk }) =>
      after?.spec.onDemand === 'running' && after.counts.running === 0 ? [{ handle: ownerOf(pk) }] : [],
    ),
  ],
  async resync(_, { now, isDue, once }) {
    // Looking one sweep ahead replaces a lost timer before it is missed.
    const needsLook = (job: Service, handle: string): boolean =>
      job.schedule !== undefined && (job.schedule.nextAt <= now + SWEEP_PERIOD_MS || !isResting(job) || isDue(handle));
    const all = await once(readServices);
    return all.flatMap(({ service: { ref, value } }) => (needsLook(value, ref.sk) ? [{ handle: ref.sk }] : []));
  },
  contendsFor: ({ handle }) => `service ${handle}`,
  reconcile: fireIfDue,
});

/** The tick and the run that it starts are one write of the service, so a tick cannot fire twice. */
async function fireIfDue(context: ServicesContext, { handle }: { handle: string }): Promise<Outcome> {
  const { store, clock } = context;
  const stored = await store.get(services.at(handle));
  if (!stored?.value.schedule || stored.value.removed) return {};
  const state = await readRunState(context, stored.value);
  const now = clock.now();
  const { job, fires } = decideSchedule(stored.value, state, now);
  if (fires) await runJob(context, { ...stored, value: job }, 'controller');
  else if (job !== stored.value) {
    await store.write((commit) => commit.update(stored, nextVersion(changedBy('controller', job), now)));
  }
  return { wakeAt: job.schedule?.nextAt };
}
