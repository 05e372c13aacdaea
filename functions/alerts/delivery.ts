import { z } from 'zod';
import { backoff } from '../../core/util/clock.ts';
import { defineController, type Outcome } from '../runtime/controller.ts';
import type { ServicesContext } from '../services/context.ts';
import { Conflict } from '../store/store.ts';
import { post } from './post.ts';
import { alertStateKey, MESSAGES_KEPT, messageKey, type Webhook, webhooks } from './records.ts';

/** Longer than a try may take, so that no two overlap. */
const FIRST_RETRY_MS = 10_000;
const LONGEST_RETRY_MS = 5 * 60_000;
const GIVE_UP_MS = 24 * 3600_000;

/** Sends a webhook its messages, in order. Only timers wake it, so that no receiver can hold up the change feed. */
export const deliveryController = defineController({
  name: 'webhook',
  key: z.object({ id: z.string() }),
  watches: [],
  contendsFor: ({ id }) => `webhook ${id}`,
  reconcile: deliverNext,
});

const skipping = (webhook: Webhook, done: number): Webhook => ({
  ...webhook,
  done,
  dropped: webhook.dropped + done - webhook.done,
});

async function deliverNext(context: ServicesContext, { id }: { id: string }): Promise<Outcome> {
  const { store, clock, log } = context;
  const [stored, state] = await Promise.all([store.get(webhooks.at(id)), store.get(alertStateKey)]);
  const sent = state?.value.sent ?? 0;
  if (!stored || stored.value.done >= sent) return {};
  const { tries = 0, at: retryAt = 0 } = stored.value.retry ?? {};
  if (retryAt > clock.now()) return { wakeAt: retryAt };

  const webhook = skipping(stored.value, Math.max(stored.value.done, sent - MESSAGES_KEPT));
  const message = (await store.get(messageKey(webhook.done + 1)))?.value;
  if (message?.number !== webhook.done + 1) throw new Conflict('a message is being added');
  if (clock.now() - message.at > GIVE_UP_MS) {
    await store.write((commit) => commit.update(stored, skipping(webhook, message.number)));
    return { wakeAt: clock.now() };
  }

  // Written first, so that a rival keeps off, and a process that dies has used up a try.
  const retry = { tries: tries + 1, at: clock.now() + backoff(tries, FIRST_RETRY_MS, LONGEST_RETRY_MS) };
  const trying = await store.write((commit) => commit.update(stored, { ...webhook, retry }));
  const last = await post(context, webhook, message);
  const after = last.isDelivered ? { done: message.number, retry: undefined } : { retry };
  await store.write((commit) => commit.update(trying, { ...webhook, ...after, last }));
  if (last.isDelivered) return { wakeAt: message.number < sent ? clock.now() : undefined };
  log.warn({ webhook: webhook.name, answer: last.answer }, 'an alert was not delivered, and will be sent again');
  return { wakeAt: retry.at };
}
