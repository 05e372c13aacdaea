import { DeleteMessageBatchCommand, ReceiveMessageCommand, SQSClient, SQSServiceException } from '@aws-sdk/client-sqs';
import { z } from 'zod';
import { Position, type QueueAccess } from '../../core/protocol/agent.ts';
import { LAST_HOP, PROBES, Probe } from '../../core/protocol/probe.ts';
import { call, type RemoteCluster } from '../client/cluster.ts';
import type { Check } from './http-checks.ts';

/** How long the next hop may take, cold starts included. */
const PATIENCE_MS = 45_000;

/** Plays the part of a node, with the queue and the credentials of a probe. */
export class ProbeChecks {
  readonly #cluster: RemoteCluster;
  readonly #probes: Probe[] = [];
  #hop = -1;

  readonly checks: Check[] = [
    {
      claim: "A change reaches a node's queue, and the node's credentials can read it",
      advice: 'Read the logs of the Api and Stream functions, and check that the stream has an enabled consumer.',
      run: async () => this.#follow(await this.#open(), 0),
    },
    {
      claim: `A chain of ${LAST_HOP} timers runs to its end`,
      advice:
        'Lost nodes would be noticed late. Check that the Work function allows recursive loops, and read its log.',
      run: () => this.#follow(this.#working(), LAST_HOP),
    },
    {
      claim: "A node's credentials cannot read another node's queue",
      advice: "Look for a policy on the queues, or in the account, that grants the node role more than its session's.",
      run: async () => expectRefusal(this.#working(), await this.#open()),
    },
  ];

  constructor(cluster: RemoteCluster) {
    this.#cluster = cluster;
  }

  async close(): Promise<void> {
    for (const { id } of this.#probes) {
      // One that is left expires by itself.
      await call(this.#cluster, { method: 'DELETE', path: `${PROBES}/${id}` }, z.unknown()).catch(() => undefined);
    }
  }

  async #open(): Promise<QueueAccess> {
    const probe = await call(this.#cluster, { method: 'POST', path: PROBES }, Probe);
    this.#probes.push(probe);
    // SQS asks for a second before a new queue is used.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    return probe.queue;
  }

  #working(): QueueAccess {
    const [first] = this.#probes;
    if (!first || this.#hop < 0) throw new Error('It cannot be tried until a queue works.');
    return first.queue;
  }

  async #follow(access: QueueAccess, wanted: number): Promise<void> {
    const [client, QueueUrl] = [clientOf(access), access.url];
    for (let deadline = Date.now() + PATIENCE_MS; this.#hop < wanted; ) {
      if (Date.now() > deadline) {
        const since = this.#hop < 0 ? '' : ` after timer ${this.#hop}`;
        throw new Error(`No message came for ${PATIENCE_MS / 1000} s${since}.`);
      }
      const receive = new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds: 5 });
      const { Messages = [] } = await client.send(receive);
      if (Messages.length === 0) continue;
      const Entries = Messages.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
      await client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }));
      this.#hop = Math.max(this.#hop, ...Messages.map(({ Body = '' }) => Position.parse(JSON.parse(Body)).version));
      deadline = Date.now() + PATIENCE_MS;
    }
  }
}

async function expectRefusal(own: QueueAccess, other: QueueAccess): Promise<void> {
  try {
    await clientOf(own).send(new ReceiveMessageCommand({ QueueUrl: other.url }));
  } catch (error) {
    if (error instanceof SQSServiceException && /AccessDenied|QueueDoesNotExist/.test(error.name)) return;
    throw error;
  }
  throw new Error('They could.');
}

function clientOf({ endpoint, region, credentials }: QueueAccess): SQSClient {
  return new SQSClient({
    ...{ endpoint, region, credentials, useFipsEndpoint: false, useDualstackEndpoint: false },
    requestHandler: { connectionTimeout: 10_000, requestTimeout: 20_000, throwOnRequestTimeout: true },
  });
}
