import { z } from 'zod';
import { sameJson } from '../../core/util/collections.ts';
import { randomId } from '../../core/util/ids.ts';
import { readCluster } from '../diagnosis/reads.ts';
import { nodes } from '../nodes/records.ts';
import { type Controller, defineController, type Outcome, onChange } from '../runtime/controller.ts';
import type { ServicesContext } from '../services/context.ts';
import { serviceCounts, services } from '../services/records.ts';
import { values } from '../store/store.ts';
import { taskPartitions } from '../tasks/records.ts';
import { decideAlerts, type Look } from './decide.ts';
import { deliveryController } from './delivery.ts';
import { findingsOfNode, findingsOfService } from './findings.ts';
import { alertsPayload } from './message.ts';
import { alertStateKey, messageKey, webhooks } from './records.ts';

/** All the changes of this long share one look. By then every process knows of a new webhook, too. */
const LOOK_DELAY_MS = 6000;

const hasWebhooks = async ({ cluster }: ServicesContext): Promise<boolean> =>
  Boolean((await cluster.recent()).webhooks);

const NOW = {};
const SOON = { soon: true };
/** For a new webhook, of which this process may not have heard yet. */
const FIRST = { soon: true, first: true };

const AlertsKey = z.object({ soon: z.boolean().optional(), first: z.boolean().optional() });

/** Looks at the whole cluster, and writes a message when there is news. */
export const alertsController: Controller<ServicesContext, z.infer<typeof AlertsKey>> = defineController({
  name: 'alerts',
  key: AlertsKey,
  watches: [
    onChange(webhooks, (before) => (before ? [] : [FIRST])),
    onChange(nodes, (before, after) => (before && before.status.state !== after?.status.state ? [SOON] : [])),
    onChange(serviceCounts, () => [SOON]),
    // The next update or run may wipe out these two at any moment.
    onChange(services, (before, after) => {
      const state = after?.updateStatus?.state;
      if (state === 'rollback_completed' && state !== before?.updateStatus?.state) return [NOW];
      return before?.version === after?.version ? [] : [SOON];
    }),
    onChange(taskPartitions, (before, after) =>
      after?.iteration !== undefined && after.exhausted && !before?.exhausted ? [NOW] : [],
    ),
  ],
  resync: async (context: ServicesContext) => ((await hasWebhooks(context)) ? [NOW] : []),
  async reconcile(context: ServicesContext, { soon, first }): Promise<Outcome> {
    if (!first && !(await hasWebhooks(context))) return {};
    if (!soon) return announce(context);
    await context.queues.wake(alertsController.work(NOW), LOOK_DELAY_MS);
    return {};
  },
});

async function look(context: ServicesContext): Promise<Look> {
  const { around, states, usageOf } = await readCluster(context);
  const { hosts, now } = around;
  return {
    findings: [
      ...hosts.flatMap((host) => findingsOfNode(host, usageOf(host.node.id), now)),
      ...states.flatMap(findingsOfService),
    ],
    ids: new Set([...around.nodes.keys(), ...states.map(({ service }) => service.id)]),
    now,
  };
}

async function announce(context: ServicesContext): Promise<Outcome> {
  const { store, cluster, queues, clock, random } = context;
  const stored = await store.get(alertStateKey);
  if (!stored) return {};
  const { state, alerts, wakeAt } = decideAlerts(stored.value, await look(context));
  const commit = store.begin();
  if (!sameJson(state, stored.value)) commit.update(stored, state);
  if (alerts.length > 0) {
    const { sent: number, sentAt: at } = state;
    const body = JSON.stringify(alertsPayload((await cluster.recent()).id, alerts, at));
    commit.overwrite(messageKey(number), { id: `msg_${randomId(random)}`, number, at, body });
  }
  await commit.apply();

  for (const { id, done, retry } of state.sent > 0 ? values(await store.list(webhooks)) : []) {
    const isIdle = (retry?.at ?? 0) <= clock.now();
    if (done < state.sent && isIdle) await queues.wake(deliveryController.work({ id }), 0);
  }
  return { wakeAt };
}
