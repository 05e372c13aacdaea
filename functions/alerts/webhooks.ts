import { randomId } from '../../core/util/ids.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { findNamed } from '../http/lookup.ts';
import type { Access } from '../http/subject.ts';
import { refusalToCall } from '../outbound/https.ts';
import { discardValue, withDeposit } from '../secrets/vault.ts';
import type { ServicesContext } from '../services/context.ts';
import { nameKey } from '../store/names.ts';
import { retrying, type Stored } from '../store/store.ts';
import { alertStateKey, MESSAGES_KEPT, messageKey, type Target, type Webhook, webhooks } from './records.ts';

/** Even if none of them answers, they hold only half of a process's places for work. */
const MAX_WEBHOOKS = 8;
const KIND = 'webhook';

export const findWebhook = ({ store }: ServicesContext, access: Access, reference: string): Promise<Stored<Webhook>> =>
  findNamed(store, KIND, webhooks, reference, {
    admitting: { access, subjectOf: ({ name }) => ({ kind: KIND, name }) },
  });

export async function addWebhook(context: ServicesContext, name: string, target: Target): Promise<Webhook> {
  const { store, cluster, random } = context;
  if (!/^https:\/\//i.test(target.url) || !URL.canParse(target.url)) {
    throw badRequest("a webhook's URL must be a whole one that starts with https://");
  }
  const url = new URL(target.url);
  const refusal = await refusalToCall(context, url);
  if (refusal) throw badRequest(refusal);

  const id = randomId(random);
  return withDeposit(context, Buffer.from(JSON.stringify(target)), (deposit) =>
    retrying(context, async () => {
      const own = await cluster.read();
      const [taken, state] = await Promise.all([store.get(nameKey(KIND, name)), store.get(alertStateKey)]);
      const count = own.value.webhooks ?? 0;
      if (taken) throw new ApiError(409, `webhook ${name} already exists; choose another name, or remove it first`);
      if (count >= MAX_WEBHOOKS) {
        throw new ApiError(409, `a cluster can have ${MAX_WEBHOOKS} webhooks; remove one with \`starling alert rm\``);
      }
      const added = { id, name, host: url.host, target: deposit.id, done: state?.value.sent ?? 0, dropped: 0 };
      await store.write((commit) => {
        deposit.adopt(commit);
        commit.create(nameKey(KIND, name), id);
        commit.create(webhooks.at(id), added);
        commit.update(own, { ...own.value, webhooks: count + 1 });
        if (state) commit.check(alertStateKey, state);
        else commit.create(alertStateKey, { tracked: [], ended: [], sent: 0, sentAt: 0 });
      });
      return added;
    }),
  );
}

/** The last one takes all that alerts have stored with it. */
export function removeWebhook(context: ServicesContext, access: Access, reference: string): Promise<void> {
  const { store, cluster } = context;
  return retrying(context, async () => {
    const own = await cluster.read();
    const [webhook, state] = await Promise.all([findWebhook(context, access, reference), store.get(alertStateKey)]);
    const left = (own.value.webhooks ?? 1) - 1;
    await store.write((commit) => {
      commit.delete(webhook);
      commit.clear(nameKey(KIND, webhook.value.name));
      discardValue(commit, webhook.value.target);
      commit.update(own, { ...own.value, webhooks: left || undefined });
      if (left > 0 || !state) return;
      commit.delete(state);
      for (let number = Math.min(state.value.sent, MESSAGES_KEPT); number > 0; number--) {
        commit.clear(messageKey(number));
      }
    });
  });
}
