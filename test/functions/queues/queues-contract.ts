import { DeleteMessageBatchCommand, DeleteMessageCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { expect, onTestFinished, test } from 'vitest';
import { type NodeMessage, QueueAccess } from '../../../core/protocol/agent.ts';
import type { Work } from '../../../functions/queues/queues.ts';
import { MAX_MESSAGE_BYTES, type Queues } from '../../../functions/queues/queues.ts';
import { eventually } from '../../support/lab/eventually.ts';

export interface QueuesUnderTest {
  queues: Queues;
  /** Where a node goes when its access names no endpoint. */
  apiUrl?: string;
  /** All the work that has come due so far. */
  woken(): Promise<Work[]>;
}

export const NODE = 'a'.repeat(25);
const OTHER_NODE = 'b'.repeat(25);

export const resync = (version: number): NodeMessage => ({ protocol: 1, kind: 'resync', epoch: 1, version });

export function removal(taskId: string): NodeMessage {
  return { ...resync(2), kind: 'incremental', appliesTo: 1, tasks: [], specs: [], removed: [taskId] };
}

/** A node's side of its queue, through the stock SDK. */
function readerOf({ url: QueueUrl, endpoint, region, credentials }: QueueAccess, apiUrl: string | undefined) {
  const address = endpoint ?? apiUrl;
  if (address === undefined) throw new Error('the access names no endpoint');
  const sqs = new SQSClient({ endpoint: address, region, credentials, maxAttempts: 1 });
  onTestFinished(() => sqs.destroy());
  const receive = async (options: object = {}) => {
    const { Messages = [] } = await sqs.send(
      new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10, ...options }),
    );
    return Messages.map(({ Body = '', ReceiptHandle }) => ({ message: JSON.parse(Body), ReceiptHandle }));
  };
  const drain = async (): Promise<NodeMessage[]> => {
    const received = await receive();
    if (received.length === 0) return [];
    const Entries = received.map(({ ReceiptHandle }, index) => ({ Id: `${index}`, ReceiptHandle }));
    const { Successful } = await sqs.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }));
    expect(Successful).toHaveLength(Entries.length);
    return [...received.map(({ message }) => message), ...(await drain())];
  };
  const remove = (ReceiptHandle: string | undefined) => sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
  return { receive, drain, remove };
}

/** What every `Queues` must do. */
export function queuesContract(start: () => Promise<QueuesUnderTest>): void {
  async function joined() {
    const subject = await start();
    const access = QueueAccess.parse(await subject.queues.open(NODE));
    const reader = (changes: Partial<QueueAccess> = {}) => readerOf({ ...access, ...changes }, subject.apiUrl);
    return { ...subject, access, reader, node: reader() };
  }

  test('delivers messages in order, equal ones too', async () => {
    const { queues, node } = await joined();
    const messages = Array.from({ length: 25 }, (_, n) => resync(n >> 1));
    for (const message of messages) await queues.send(NODE, message);
    expect(await node.drain()).toEqual(messages);
  });

  test('carries any text, up to the limit', async () => {
    const { queues, node } = await joined();
    const spare = MAX_MESSAGE_BYTES - JSON.stringify(removal('')).length;
    const messages = [removal('é😀\0\ud800\ufffe\uffff'), removal('x'.repeat(spare))];
    for (const message of messages) await queues.send(NODE, message);
    await expect(queues.send(NODE, removal('x'.repeat(spare + 1)))).rejects.toThrow('holds at most');
    expect(await node.drain()).toEqual(messages);
  });

  test('holds later messages back until an earlier one is deleted', async () => {
    const { queues, node } = await joined();
    for (const version of [1, 2]) await queues.send(NODE, resync(version));
    const [first] = await node.receive({ MaxNumberOfMessages: 1 });
    expect(await node.receive()).toEqual([]);
    await node.remove(first?.ReceiptHandle);
    expect(await node.drain()).toEqual([resync(2)]);
  });

  test('delivers again what is not deleted in time', async () => {
    const { queues, node } = await joined();
    await queues.send(NODE, resync(1));
    expect(await node.receive({ VisibilityTimeout: 1 })).toHaveLength(1);
    await eventually('the message is back', async () => expect(await node.drain()).toEqual([resync(1)]), 8000);
  });

  test('a long poll gives the message that arrives during it', async () => {
    const { queues, node } = await joined();
    const poll = node.receive({ WaitTimeSeconds: 20 });
    expect(await node.receive({ WaitTimeSeconds: 1 })).toEqual([]);
    await queues.send(NODE, resync(1));
    expect(await poll).toMatchObject([{ message: resync(1) }]);
  });

  test('opening again keeps the messages, and the earlier access', async () => {
    const { queues, node, reader } = await joined();
    await queues.send(NODE, resync(1));
    expect(await reader(await queues.open(NODE)).drain()).toEqual([resync(1)]);
    await queues.send(NODE, resync(2));
    expect(await node.drain()).toEqual([resync(2)]);
  });

  test("a node reads its own queue and no other's", async () => {
    const { queues, access, reader } = await joined();
    const theirs = await queues.open(OTHER_NODE);
    await queues.send(OTHER_NODE, resync(1));
    await expect(reader({ url: theirs.url }).receive()).rejects.toMatchObject({ name: 'AccessDenied' });
    await expect(reader({ url: theirs.url }).remove('any')).rejects.toMatchObject({ name: 'AccessDenied' });
    const credentials = { ...access.credentials, sessionToken: `${access.credentials.sessionToken}0` };
    await expect(reader({ credentials }).receive()).rejects.toMatchObject({ name: 'InvalidClientTokenId' });
    expect(await reader().drain()).toEqual([]);
    expect(await reader(theirs).drain()).toEqual([resync(1)]);
  });

  test('drops a message for a queue that is missing', async () => {
    const { queues, reader } = await joined();
    await queues.send(OTHER_NODE, resync(1));
    expect(await reader(await queues.open(OTHER_NODE)).drain()).toEqual([]);
  });

  test('closing ends access, and may be repeated', async () => {
    const { queues, node } = await joined();
    await queues.send(NODE, resync(1));
    await queues.close(NODE);
    await queues.close(NODE);
    await expect(node.receive()).rejects.toMatchObject({
      name: expect.stringMatching(/DoesNotExist|InvalidClientTokenId/),
    });
  });

  test('wakes work once its delay has passed, and not before', async () => {
    const { queues, woken } = await start();
    const began = Date.now();
    await queues.wake({ controller: 'sweep' }, 30 * 24 * 3_600_000);
    await queues.wake({ controller: 'node', nodeId: NODE }, 1200.5);
    await queues.wake({ controller: 'unplaced' }, -5);
    await eventually('two are due', async () => expect((await woken()).length).toBeGreaterThanOrEqual(2));
    expect(Date.now() - began).toBeGreaterThan(1150);
    expect(await woken()).toEqual([{ controller: 'unplaced' }, { controller: 'node', nodeId: NODE }]);
  });

  test('timers for the same work merge into the earliest, and it can be woken again', async () => {
    const { queues, woken } = await start();
    const work: Work = { controller: 'volume', volumeId: 'data' };
    const last: Work = { controller: 'volume', volumeId: 'other' };
    await queues.wake(work, 600_000);
    for (const delayMs of [3000, 3000, 3000, 4000]) await queues.wake(work, delayMs);
    await queues.wake({ volumeId: 'data', controller: 'volume' }, 3000);
    await queues.wake(last, 5000);
    await eventually('the last is due', async () => expect(await woken()).toContainEqual(last));
    expect(await woken()).toEqual([work, last]);

    await queues.wake(work, 1100);
    await eventually('it is due again', async () => expect(await woken()).toEqual([work, last, work]));
  });
}
