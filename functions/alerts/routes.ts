import { z } from 'zod';
import { type Attempt, WEBHOOKS_API, type WebhookCreated, type WebhookReply } from '../../core/protocol/alerts.ts';
import { randomId } from '../../core/util/ids.ts';
import { readStrictBody } from '../http/body.ts';
import { PlainName } from '../http/lookup.ts';
import { type Route, route } from '../http/route.ts';
import { timeOf } from '../http/views.ts';
import type { ServicesContext } from '../services/context.ts';
import { values } from '../store/store.ts';
import { testPayload } from './message.ts';
import { newSecret, post } from './post.ts';
import { alertStateKey, type Try, type Webhook, webhooks } from './records.ts';
import { addWebhook, findWebhook, removeWebhook } from './webhooks.ts';

const NewWebhook = z.object({
  Name: PlainName,
  URL: z.string().max(2048).regex(/^\S+$/, 'expected one URL, with no spaces'),
});

const attemptView = ({ at, isDelivered, answer }: Try): Attempt => ({
  At: timeOf(at),
  Delivered: isDelivered,
  Answer: answer,
});

function webhookView({ id, name, host, done, dropped, last }: Webhook, sent = done): WebhookReply {
  const Waiting = Math.max(0, sent - done);
  return { ID: id, Name: name, Host: host, Waiting, Dropped: dropped, Last: last && attemptView(last) };
}

export function alertRoutes(context: ServicesContext): Route[] {
  const { store, cluster, clock, random } = context;
  return [
    route('GET', WEBHOOKS_API, 'webhook.read', async (c) => {
      const [all, state] = await Promise.all([store.list(webhooks), store.get(alertStateKey)]);
      const byName = values(all).sort((a, b) => a.name.localeCompare(b.name));
      return c.json(byName.map((webhook) => webhookView(webhook, state?.value.sent)));
    }),
    route('POST', WEBHOOKS_API, 'webhook.create', async (c) => {
      const { Name, URL: url } = await readStrictBody(c.req, NewWebhook);
      c.var.admit({ kind: 'webhook', name: Name });
      const secret = newSecret(random);
      const webhook = await addWebhook(context, Name, { url, secret });
      return c.json({ ...webhookView(webhook), Secret: secret } satisfies WebhookCreated, 201);
    }),
    route('DELETE', `${WEBHOOKS_API}/:id`, 'webhook.remove', async (c) => {
      await removeWebhook(context, c.var, c.req.param('id'));
      return c.body(null, 204);
    }),
    route('POST', `${WEBHOOKS_API}/:id/test`, 'webhook.test', async (c) => {
      const webhook = await findWebhook(context, c.var, c.req.param('id'));
      const body = JSON.stringify(testPayload((await cluster.recent()).id, clock.now()));
      return c.json(attemptView(await post(context, webhook.value, { id: `msg_${randomId(random)}`, body })));
    }),
  ];
}
