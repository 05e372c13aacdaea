import { createHmac } from 'node:crypto';
import { STATUS_CODES } from 'node:http';
import { unescape as percentDecoded } from 'node:querystring';
import type { Random } from '../../core/util/ids.ts';
import { CallError, withGuardedFetch } from '../outbound/https.ts';
import { readValue } from '../secrets/vault.ts';
import type { ServicesContext } from '../services/context.ts';
import type { Message, Target, Try, Webhook } from './records.ts';

// One signed call to a receiver, as the Standard Webhooks specification has it.

const TIMEOUT_MS = 5000;
const SECRET_PREFIX = 'whsec_';
const SECRET_BYTES = 32;

export function newSecret(random: Random): string {
  return SECRET_PREFIX + Buffer.from(Array.from({ length: SECRET_BYTES }, () => random(256))).toString('base64');
}

export function signedHeaders(secret: string, id: string, body: string, now: number): Record<string, string> {
  const timestamp = Math.floor(now / 1000);
  const key = Buffer.from(secret.slice(SECRET_PREFIX.length), 'base64');
  const signature = createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64');
  return { 'webhook-id': id, 'webhook-timestamp': `${timestamp}`, 'webhook-signature': `v1,${signature}` };
}

function loginIn({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(percentDecoded(`${username}:${password}`)).toString('base64')}`;
}

/** The answer leaves out the receiver's own words, which may quote the URL. */
export async function post(
  context: ServicesContext,
  webhook: Webhook,
  { id, body }: Pick<Message, 'id' | 'body'>,
): Promise<Try> {
  const target: Target = JSON.parse(String(await readValue(context, webhook.target)));
  const url = new URL(target.url);
  const at = context.clock.now();
  const notice = { json: body, headers: signedHeaders(target.secret, id, body, at) };
  try {
    const { status } = await withGuardedFetch(context, { callee: url.host, totalMs: TIMEOUT_MS }, (fetch) =>
      fetch({ url, authorization: loginIn(url), notice }),
    );
    return { at, isDelivered: status >= 200 && status < 300, answer: `${status} ${STATUS_CODES[status] ?? ''}`.trim() };
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    return { at, isDelivered: false, answer: error.message };
  }
}
