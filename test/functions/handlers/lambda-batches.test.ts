import type { DynamoDBRecord, SQSRecord } from 'aws-lambda';
import { describe, expect, test, vi } from 'vitest';
import { consumeQueue, consumeStream } from '../../../functions/handlers/lambda/batches.ts';
import { readEnvironment } from '../../../functions/handlers/lambda/environment.ts';
import { metricLines } from '../../../functions/handlers/lambda/metrics.ts';
import { perProcess } from '../../../functions/handlers/lambda/wiring.ts';
import type { Work } from '../../../functions/queues/queues.ts';
import type { Change } from '../../../functions/store/table.ts';

const service = (handle: string): Work => ({ controller: 'service', handle });

function consumerWhere(...failing: Work[]) {
  return {
    log: { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() },
    perform: vi.fn(async (_: Work[]) => failing),
    record: vi.fn(async (_: Change[]) => {}),
    finished: vi.fn(),
    learn: vi.fn(async (_: Change[]) => {}),
    queues: { wake: vi.fn(async () => {}) },
    workFor: (changes: Change[]) => changes.map(({ after }) => service(JSON.parse(after?.data ?? ''))),
  };
}

describe('a batch from the stream', () => {
  function record(SequenceNumber: string, data: string | undefined): DynamoDBRecord {
    const Keys = { pk: { S: 'p' }, sk: { S: SequenceNumber } };
    const NewImage = data === undefined ? Keys : { ...Keys, rev: { S: 'r' }, data: { S: data } };
    return { eventName: 'INSERT', dynamodb: { SequenceNumber, Keys, NewImage } };
  }
  const records = [record('100', '"a"'), record('200', '"b"')];

  test('succeeds when its failed work could be queued', async () => {
    const consumer = consumerWhere(service('b'));
    expect(await consumeStream(records, consumer)).toEqual({ batchItemFailures: [] });
    expect(consumer.perform.mock.calls).toEqual([[[service('a'), service('b')]]]);
    expect(consumer.queues.wake.mock.calls).toEqual([[service('b'), 1000]]);
  });

  test('comes again from its first record when it could not', async () => {
    const consumer = consumerWhere(service('b'));
    consumer.queues.wake.mockRejectedValue(new Error('throttled'));
    expect(await consumeStream(records, consumer)).toEqual({ batchItemFailures: [{ itemIdentifier: '100' }] });
  });

  test('does its work, and comes again, when its events could not be recorded', async () => {
    const consumer = consumerWhere();
    consumer.record.mockRejectedValue(new Error('throttled'));
    expect(await consumeStream(records, consumer)).toEqual({ batchItemFailures: [{ itemIdentifier: '100' }] });
    expect(consumer.perform.mock.calls).toEqual([[[service('a'), service('b')]]]);
  });

  test('is not held up by records that cannot be read', async () => {
    const consumer = consumerWhere();
    const batch = [record('1', undefined), ...records, record('300', 'not JSON')];
    expect(await consumeStream(batch, consumer)).toEqual({ batchItemFailures: [] });
    expect(consumer.perform.mock.calls).toEqual([[[service('a'), service('b')]]]);
    expect(consumer.log.error).toHaveBeenCalledTimes(2);
  });
});

describe('a batch from the work queue', () => {
  async function failuresOf(bodies: (Work | string)[], consumer: ReturnType<typeof consumerWhere>) {
    const records = bodies.map(
      (body, index) =>
        ({ messageId: `${index}`, body: typeof body === 'string' ? body : JSON.stringify(body) }) as SQSRecord,
    );
    return (await consumeQueue(records, consumer)).batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
  }

  test('runs equal work once, and fails only the messages whose work failed', async () => {
    const consumer = consumerWhere(service('a'));
    expect(await failuresOf([service('a'), service('b'), service('a')], consumer)).toEqual(['0', '2']);
    expect(consumer.perform.mock.calls).toEqual([[[service('a'), service('b')]]]);
  });

  test('fails the messages that it cannot read, and runs the rest', async () => {
    expect(await failuresOf(['{', service('a'), '{"controller":"newer"}'], consumerWhere())).toEqual(['0', '2']);
  });

  test('queues follow-up work that failed, and repeats the batch only if it cannot', async () => {
    const consumer = consumerWhere({ controller: 'unplaced' });
    expect(await failuresOf([service('a'), service('b')], consumer)).toEqual([]);
    expect(consumer.queues.wake.mock.calls).toEqual([[{ controller: 'unplaced' }, 1000]]);
    consumer.queues.wake.mockRejectedValue(new Error('throttled'));
    expect(await failuresOf([service('a'), service('b')], consumer)).toEqual(['0', '1']);
  });
});

test('a warm process keeps its wiring, but not a failure to make it', async () => {
  const make = vi.fn(async () => 'wired').mockRejectedValueOnce(new Error('throttled'));
  const wiring = perProcess(make);
  await expect(wiring()).rejects.toThrow('throttled');
  expect([await wiring(), await wiring()]).toEqual(['wired', 'wired']);
  expect(make).toHaveBeenCalledTimes(2);
});

test('a wrong environment is refused by name, and no secret is shown', () => {
  const read = () => readEnvironment({ STARLING_CLUSTER_KEY: 'too-short' });
  expect(read).toThrow(/32 bytes in base64\s+→ at STARLING_CLUSTER_KEY/);
  expect(read).not.toThrow('too-short');
});

test('a metric is written in the embedded format, at most 100 values to a line', () => {
  const lines = metricLines('production', 7, 'PlacementLatency', Array(101).fill(5)).map((line) => JSON.parse(line));
  expect(lines.map(({ PlacementLatency }) => PlacementLatency.length)).toEqual([100, 1]);
  const Metrics = [{ Name: 'PlacementLatency', Unit: 'Milliseconds' }];
  expect(lines[1]).toEqual({
    _aws: { Timestamp: 7, CloudWatchMetrics: [{ Namespace: 'Starling', Dimensions: [['Cluster']], Metrics }] },
    Cluster: 'production',
    PlacementLatency: [5],
  });
  expect(metricLines('production', 7, 'Conflicts', [])).toEqual([]);
});
