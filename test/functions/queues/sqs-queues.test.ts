import { CreateQueueCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { STSClient } from '@aws-sdk/client-sts';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../../core/util/clock.ts';
import { secureRandom } from '../../../core/util/ids.ts';
import type { Work } from '../../../functions/queues/queues.ts';
import { SqsQueues } from '../../../functions/queues/sqs-queues.ts';
import { TimerNotes } from '../../../functions/queues/timer-notes.ts';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import { Store } from '../../../functions/store/store.ts';
import { DUMMY_CREDENTIALS, NODE_ROLE_ARN, REGION } from '../../support/aws/account.ts';
import { startSqsAndSts } from '../../support/aws/sqs-and-sts.ts';
import { MemoryStorage } from '../../support/memory-storage.ts';
import { NODE, queuesContract, resync } from './queues-contract.ts';

async function start(clock = systemClock) {
  const { endpoint, stop } = await startSqsAndSts('127.0.0.1');
  onTestFinished(stop);
  const options = { endpoint, region: REGION, credentials: DUMMY_CREDENTIALS };
  const sqs = new SQSClient(options);
  const { QueueUrl = '' } = await sqs.send(new CreateQueueCommand({ QueueName: 'work' }));
  const auxiliary = new EmbeddedTable(new MemoryStorage());
  const queues = new SqsQueues({
    sqs,
    timers: new TimerNotes(new Store(auxiliary, secureRandom), clock),
    sts: new STSClient(options),
    region: REGION,
    workQueueUrl: QueueUrl,
    nodeQueuePrefix: 'cluster-',
    nodeRoleArn: NODE_ROLE_ARN,
  });
  const due: Work[] = [];
  const woken = async () => {
    const { Messages = [] } = await sqs.send(new ReceiveMessageCommand({ QueueUrl }));
    due.push(...Messages.map(({ Body = '' }) => JSON.parse(Body)));
    return due;
  };
  return { queues, woken, sqs, auxiliary };
}

describe('the queues on SQS', () => {
  queuesContract(start);

  test('a delay is rounded up to whole seconds, and capped at what SQS takes', async () => {
    const { queues, sqs } = await start();
    const send = vi.spyOn(sqs, 'send');
    for (const delayMs of [-1, 0, 1, 1001, 900_001])
      await queues.wake({ controller: 'node', nodeId: `${delayMs}` }, delayMs);
    expect(send.mock.calls.map(([{ input }]) => input)).toMatchObject(
      [0, 0, 1, 2, 900].map((DelaySeconds) => ({ DelaySeconds })),
    );
  });

  test('relies on no timer that was not sent, or that may have run by another clock', async () => {
    let now = 0;
    const { queues, sqs } = await start({ ...systemClock, now: () => now });
    const send = vi.spyOn(sqs, 'send').mockImplementationOnce(() => Promise.reject(new Error('throttled')));
    const wake = () => queues.wake({ controller: 'unplaced' }, 60_000);
    await expect(wake()).rejects.toThrow('throttled');
    const sent = [];
    for (now of [0, 58_000, 59_500]) sent.push(await wake().then(() => send.mock.calls.length - 1));
    expect(sent).toEqual([1, 1, 2]);
  });

  test("an idle cluster's timers, and retries, cost no call of the table", async () => {
    const { queues, auxiliary } = await start();
    await queues.wake({ controller: 'liveness', due: Date.now() + 40_000 }, 40_000, { isUnique: true });
    await queues.wake({ controller: 'unplaced' }, 1000);
    expect(auxiliary.usage).toMatchObject({ readUnits: 0, writeUnits: 0 });
  });

  test('opens a queue that another release made with other settings', async () => {
    const { queues, sqs } = await start();
    const Attributes = { FifoQueue: 'true', VisibilityTimeout: '77' };
    const { QueueUrl } = await sqs.send(new CreateQueueCommand({ QueueName: `cluster-${NODE}.fifo`, Attributes }));
    expect(await queues.open(NODE)).toMatchObject({ url: QueueUrl });
  });

  test('passes on any failure but a missing queue', async () => {
    const { queues, sqs } = await start();
    vi.spyOn(sqs, 'send').mockImplementation(() => Promise.reject(new Error('throttled')));
    await expect(queues.send(NODE, resync(1))).rejects.toThrow('throttled');
    await expect(queues.close(NODE)).rejects.toThrow('throttled');
    await expect(queues.open(NODE)).rejects.toThrow('throttled');
  });
});
