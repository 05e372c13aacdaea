import { randomUUID } from 'node:crypto';
import {
  CreateQueueCommand,
  DeleteQueueCommand,
  QueueDoesNotExist,
  QueueNameExists,
  SendMessageCommand,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import { AssumeRoleCommand, type STSClient } from '@aws-sdk/client-sts';
import { QueueAccess, type QueuedMessage } from '../../core/protocol/agent.ts';
import { ACCESS_MS, bodyOf, NODE_ACTIONS, VISIBILITY_MS, waitFor } from './limits.ts';
import type { Queues, Work } from './queues.ts';
import type { TimerNotes } from './timer-notes.ts';

/** A node that was away for longer is better served by the complete set. */
const RETENTION_SECONDS = 600;

export interface SqsQueuesOptions {
  sqs: SQSClient;
  sts: STSClient;
  timers: TimerNotes;
  region: string;
  /** The nodes' queues are in the same account and region as this one. */
  workQueueUrl: string;
  /** Begins the name of every node's queue, and sets this cluster's apart from any other's. */
  nodeQueuePrefix: string;
  /** May read every node's queue. Each session is narrowed to one. */
  nodeRoleArn: string;
}

/** A FIFO queue for each node, and one standard queue for work, as only those can delay a single message. */
export class SqsQueues implements Queues {
  readonly #options: SqsQueuesOptions;

  constructor(options: SqsQueuesOptions) {
    this.#options = options;
  }

  async open(nodeId: string): Promise<QueueAccess> {
    const [credentials] = await Promise.all([this.#credentialsFor(nodeId), this.#create(nodeId)]);
    const url = this.#urlOf(nodeId);
    return { url, endpoint: new URL(url).origin, region: this.#options.region, credentials, validForMs: ACCESS_MS };
  }

  async close(nodeId: string): Promise<void> {
    await this.#options.sqs
      .send(new DeleteQueueCommand({ QueueUrl: this.#urlOf(nodeId) }))
      .catch(ignoring(QueueDoesNotExist));
  }

  async send(nodeId: string, message: QueuedMessage): Promise<void> {
    const command = new SendMessageCommand({
      QueueUrl: this.#urlOf(nodeId),
      MessageBody: bodyOf(message),
      MessageGroupId: nodeId,
      // SQS would silently drop a message that is sent again on purpose, if its ID followed from its content.
      MessageDeduplicationId: randomUUID(),
    });
    await this.#options.sqs.send(command).catch(ignoring(QueueDoesNotExist));
  }

  async wake(work: Work, delayMs: number, { isUnique = false } = {}): Promise<void> {
    const { sqs, timers, workQueueUrl } = this.#options;
    const waitMs = waitFor(delayMs);
    const command = new SendMessageCommand({
      QueueUrl: workQueueUrl,
      MessageBody: JSON.stringify(work),
      DelaySeconds: Math.ceil(waitMs / 1000),
    });
    await (isUnique ? sqs.send(command) : timers.unlessPending(work, waitMs, () => sqs.send(command)));
  }

  async #create(nodeId: string): Promise<void> {
    const command = new CreateQueueCommand({
      QueueName: this.#nameOf(nodeId),
      Attributes: {
        FifoQueue: 'true',
        VisibilityTimeout: String(VISIBILITY_MS / 1000),
        MessageRetentionPeriod: String(RETENTION_SECONDS),
      },
      tags: { 'starling:cluster': this.#options.nodeQueuePrefix, 'starling:node': nodeId },
    });
    // SQS complains only if the queue that exists has other settings, as one made by another release may.
    await this.#options.sqs.send(command).catch(ignoring(QueueNameExists));
  }

  async #credentialsFor(nodeId: string): Promise<QueueAccess['credentials']> {
    const { sts, region, nodeRoleArn } = this.#options;
    const [, partition, , , account] = nodeRoleArn.split(':');
    const Resource = `arn:${partition}:sqs:${region}:${account}:${this.#nameOf(nodeId)}`;
    const { Credentials } = await sts.send(
      new AssumeRoleCommand({
        RoleArn: nodeRoleArn,
        RoleSessionName: nodeId,
        DurationSeconds: ACCESS_MS / 1000,
        Policy: JSON.stringify({
          Version: '2012-10-17',
          Statement: [{ Effect: 'Allow', Action: NODE_ACTIONS, Resource }],
        }),
      }),
    );
    return QueueAccess.shape.credentials.parse({
      accessKeyId: Credentials?.AccessKeyId,
      secretAccessKey: Credentials?.SecretAccessKey,
      sessionToken: Credentials?.SessionToken,
    });
  }

  #nameOf(nodeId: string): string {
    return `${this.#options.nodeQueuePrefix}${nodeId}.fifo`;
  }

  #urlOf(nodeId: string): string {
    return new URL(this.#nameOf(nodeId), this.#options.workQueueUrl).href;
  }
}

function ignoring(harmless: typeof QueueDoesNotExist | typeof QueueNameExists): (error: unknown) => void {
  return (error) => {
    if (!(error instanceof harmless)) throw error;
  };
}
