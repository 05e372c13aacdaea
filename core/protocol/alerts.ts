import { z } from 'zod';
import { count, text } from '../engine/scalars.ts';

// The routes that manage webhooks, and what a webhook is sent.

export const WEBHOOKS_API = '/starling/webhooks';

/** One try at a receiver. `Answer` is its HTTP status, or why there was none. */
export const Attempt = z.object({ At: text, Delivered: z.boolean(), Answer: text });
export type Attempt = z.infer<typeof Attempt>;

export const WebhookReply = z.object({
  ID: text,
  Name: text,
  /** The rest of the URL is often a credential. */
  Host: text,
  /** How many messages are still to be delivered, and how many never will be. */
  Waiting: count,
  Dropped: count,
  Last: Attempt.optional(),
});
export type WebhookReply = z.infer<typeof WebhookReply>;

export const WebhookCreated = WebhookReply.extend({ Secret: text });
export type WebhookCreated = z.infer<typeof WebhookCreated>;

export type AlertKind =
  'node-down' | 'disk-low' | 'service-failing' | 'update-paused' | 'update-rolled-back' | 'job-failed';

export interface Alert {
  kind: AlertKind;
  status: 'firing' | 'resolved';
  /** Of the node or service. An alert that stands for several has the ID `*`, and a `count`. */
  id: string;
  name: string;
  count?: number;
  since: string;
  /** While it fires. */
  cause?: string;
  fix?: string;
  /** It is resolved because its node or service has gone. */
  removed?: true;
}

export interface AlertPayload {
  type: 'alerts' | 'test';
  timestamp: string;
  cluster: string;
  /** All that a chat service shows. */
  text: string;
  /** These three tell Slack to leave addresses in the text alone. */
  parse: 'none';
  unfurl_links: false;
  unfurl_media: false;
  alerts: Alert[];
}
