import { z } from 'zod';
import { sameJson, unique } from '../../core/util/collections.ts';
import { readUsage } from '../nodes/usage.ts';
import { defineController, type Outcome, onChange } from '../runtime/controller.ts';
import { autoscalingOf, replicasOf } from '../services/autoscaled.ts';
import { scaleService } from '../services/commands.ts';
import type { ServicesContext } from '../services/context.ts';
import { readServices } from '../services/orchestrator/resync.ts';
import { tasksOfServices } from '../services/reads.ts';
import { type Service, services } from '../services/records.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import { decide } from './decide.ts';

/** Usage wakes no controller, so the autoscaler looks this often. */
const LOOK_MS = 30_000;

const concerns = (service: Service | undefined): boolean =>
  service !== undefined && !service.removed && Boolean(service.autoscaler ?? autoscalingOf(service.spec));

/** Makes a service's count follow what its tasks use. */
export const autoscaleController = defineController({
  name: 'autoscale',
  key: z.object({ handle: z.string() }),
  watches: [
    onChange(services, (before, after, { sk }) =>
      after?.run !== before?.run && concerns(after) ? [{ handle: sk }] : [],
    ),
  ],
  resync: async (_: ServicesContext, { once }) =>
    (await once(readServices)).flatMap(({ service }) => (concerns(service.value) ? { handle: service.ref.sk } : [])),
  contendsFor: ({ handle }) => `service ${handle}`,
  reconcile: (context: ServicesContext, { handle }) => autoscaleService(context, handle),
});

async function autoscaleService(context: ServicesContext, handle: string): Promise<Outcome> {
  const { store, clock } = context;
  const stored = await store.get(services.at(handle));
  if (!stored || !concerns(stored.value)) return {};
  const service = stored.value;
  const autoscaling = autoscalingOf(service.spec);
  if (!autoscaling) {
    await store.write((commit) => commit.update(stored, { ...service, autoscaler: undefined }));
    return {};
  }

  const tasks = await tasksOfServices(store, [handle]);
  const running = tasks.filter((task) => isLive(task) && task.status.state === 'running');
  const usage = await readUsage(context, unique(running.flatMap(({ nodeId }) => nodeId ?? [])));
  const now = clock.now();
  const { replicas, state } = decide({ service, autoscaling, running, usage, now });

  const value = { ...service, autoscaler: state };
  if (replicas !== replicasOf(service.spec)) await scaleService(context, { ...stored, value }, replicas, 'controller');
  else if (!sameJson(state, service.autoscaler ?? {})) await store.write((commit) => commit.update(stored, value));
  return { wakeAt: now + LOOK_MS };
}
