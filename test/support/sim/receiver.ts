import { createHmac } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { type AlertPayload, WEBHOOKS_API, WebhookCreated } from '../../../core/protocol/alerts.ts';
import type { SimCluster } from './cluster.ts';
import type { Answer } from './internet.ts';

export function isSigned(secret: string, headers: IncomingHttpHeaders, body: string): boolean {
  const hmac = createHmac('sha256', Buffer.from(secret.replace('whsec_', ''), 'base64'));
  hmac.update(`${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`);
  return headers['webhook-signature'] === `v1,${hmac.digest('base64')}`;
}

/** The far end of a webhook, at NAME.test. */
export class Receiver {
  readonly tries: { id: string; at: number; status: number; headers: IncomingHttpHeaders; body: string }[] = [];
  answer: () => Answer = () => ({});
  secret = '';

  constructor(
    private readonly cluster: SimCluster,
    readonly name: string,
  ) {
    cluster.internet.serve(`${name}.test`, ({ headers, body }) => {
      const answer = this.answer();
      const id = String(headers['webhook-id']);
      this.tries.push({ id, at: cluster.clock.now(), status: answer.status ?? 200, headers, body });
      return answer;
    });
  }

  async add(URL = `https://${this.name}.test/T0PSECRET`): Promise<this> {
    const created = await this.cluster.docker.ok('POST', WEBHOOKS_API, { Name: this.name, URL });
    this.secret = WebhookCreated.parse(created).Secret;
    return this;
  }

  /** Those that it took, each once. */
  get messages(): AlertPayload[] {
    const taken = new Map(this.tries.filter(({ status }) => status === 200).map(({ id, body }) => [id, body]));
    return [...taken.values()].map((body) => JSON.parse(body));
  }

  /** A line for each message. */
  get heard(): string[] {
    return this.messages.map(({ alerts }) => alerts.map((a) => `${a.status} ${a.kind} ${a.name}`).join(', '));
  }
}
