import { randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { Sha256 } from '@smithy/core/checksum';
import { SignatureV4 } from '@smithy/signature-v4';
import { z } from 'zod';
import type { QueueAccess } from '../../core/protocol/agent.ts';
import { HttpClient } from '../../platform/http-client.ts';
import type { ServerLink } from '../control-plane/server-link.ts';
import { LONG_POLL_MS, type QueueMessage, type QueueReceiver } from './mailbox.ts';

const LARGEST_BATCH = 10;
const LONGEST_COMPLAINT = 500;

const Received = z.object({ Messages: z.array(z.object({ Body: z.string(), ReceiptHandle: z.string() })).nullish() });

type Call = (action: string, parameters: object, signal: AbortSignal) => Promise<string>;

/**
 * Reads the node's queue, whether SQS or the control plane itself serves it. It takes only the signer from the AWS SDK,
 * as the whole client would stay in every node's memory for the sake of two calls.
 */
export class SqsReceivers {
  readonly #server: ServerLink;
  /** By endpoint, for any but the control plane, which the system's roots vouch for. */
  readonly #elsewhere = new Map<string, HttpClient>();
  /** Kept until a receive is answered: SQS then gives again what a lost reply held, rather than hiding it. */
  #attemptId = randomUUID();

  constructor(server: ServerLink) {
    this.#server = server;
  }

  open(access: QueueAccess): QueueReceiver {
    const call = this.#caller(access);
    return {
      receive: (signal) => this.#receive(call, signal),
      async acknowledge(receipts, signal) {
        const Entries = receipts.map((ReceiptHandle, index) => ({ Id: String(index), ReceiptHandle }));
        // A message that could not be deleted comes again, and is then ignored as old.
        await call('DeleteMessageBatch', { Entries }, signal);
      },
    };
  }

  close(): void {
    for (const client of this.#elsewhere.values()) client.close();
  }

  #httpClientFor(endpoint: string): HttpClient {
    const client = this.#elsewhere.get(endpoint) ?? new HttpClient(new URL(endpoint));
    this.#elsewhere.set(endpoint, client);
    return client;
  }

  #caller({ url: QueueUrl, endpoint, region, credentials }: QueueAccess): Call {
    const signer = new SignatureV4({ service: 'sqs', region, credentials, sha256: Sha256 });
    return async (action, parameters, signal) => {
      const { protocol, host, hostname, pathname } = new URL(endpoint ?? this.#server.url);
      const request = {
        method: 'POST',
        headers: { host, 'content-type': 'application/x-amz-json-1.0', 'x-amz-target': `AmazonSQS.${action}` },
        body: JSON.stringify({ QueueUrl, ...parameters }),
      };
      const { headers } = await signer.sign({ ...request, protocol, hostname, path: pathname.replace(/\/*$/, '/') });
      const client = endpoint === undefined ? await this.#server.client() : this.#httpClientFor(endpoint);
      const reply = await client.open('/', { ...request, headers, signal, isRepeatable: true });
      const body = await text(reply);
      if (reply.statusCode === 200) return body;
      throw new Error(`${host} refused ${action} (HTTP ${reply.statusCode}): ${body.slice(0, LONGEST_COMPLAINT)}`);
    };
  }

  async #receive(call: Call, signal: AbortSignal): Promise<QueueMessage[]> {
    const parameters = {
      MaxNumberOfMessages: LARGEST_BATCH,
      WaitTimeSeconds: LONG_POLL_MS / 1000,
      ReceiveRequestAttemptId: this.#attemptId,
    };
    // A reply with no messages may have no body.
    const { Messages } = Received.parse(JSON.parse((await call('ReceiveMessage', parameters, signal)) || '{}'));
    this.#attemptId = randomUUID();
    return (Messages ?? []).map(({ Body, ReceiptHandle }) => ({ body: Body, receipt: ReceiptHandle }));
  }
}
