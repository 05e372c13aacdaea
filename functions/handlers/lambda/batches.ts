import type { DynamoDBBatchResponse, DynamoDBRecord, SQSBatchResponse, SQSRecord } from 'aws-lambda';
import type { Logger } from '../../../core/util/log.ts';
import { runner } from '../../app/controllers.ts';
import type { Queues, Work } from '../../queues/queues.ts';
import { changeFrom } from '../../store/adapters/dynamo-items.ts';
import type { Change } from '../../store/table.ts';

const RETRY_DELAY_MS = 1000;

interface Consumer {
  log: Logger;
  queues: Pick<Queues, 'wake'>;
  /** Gives back what failed, which may be work that followed from this. */
  perform(works: Work[]): Promise<Work[]>;
}

interface StreamConsumer extends Consumer {
  workFor(changes: Change[]): Work[];
  /** Brings caches up to date before the work begins. The sweep makes up for its failure. */
  learn(changes: Change[]): Promise<void>;
  /** Stores the events. Nothing else would make up for its failure, so that brings the batch back. */
  record(changes: Change[]): Promise<void>;
  /** Hears of a batch that will not come again. */
  finished(changes: Change[]): void;
}

/** A failed batch holds up its whole shard, so work that fails moves to the queue, where it holds up nothing. */
export async function consumeStream(
  records: DynamoDBRecord[],
  consumer: StreamConsumer,
): Promise<DynamoDBBatchResponse> {
  const { changes, works } = readable(records, consumer);
  await consumer.learn(changes).catch((err) => consumer.log.warn({ err }, 'could not pass on which ledgers changed'));
  const [recorded, failed] = await Promise.all([tryToRecord(changes, consumer), consumer.perform(works)]);
  if ((await handOver(failed, consumer)) && recorded) {
    consumer.finished(changes);
    return { batchItemFailures: [] };
  }
  // Work is merged from many records, so the retry starts from the first.
  return { batchItemFailures: [{ itemIdentifier: records[0]?.dynamodb?.SequenceNumber ?? '' }] };
}

async function tryToRecord(changes: Change[], { record, log }: StreamConsumer): Promise<boolean> {
  try {
    await record(changes);
    return true;
  } catch (err) {
    log.error({ err }, 'could not record events, so their batch will come again');
    return false;
  }
}

interface Readable {
  changes: Change[];
  works: Work[];
}

/** Leaves out the records that cannot be read. No retry would help them, and the sweep repairs what they missed. */
function readable(records: DynamoDBRecord[], { workFor, log }: StreamConsumer): Readable {
  const read = (some: DynamoDBRecord[]): Readable => {
    const changes = some.map(changeFrom);
    return { changes, works: workFor(changes) };
  };
  const isReadable = (record: DynamoDBRecord): boolean => {
    try {
      read([record]);
      return true;
    } catch (err) {
      log.error({ err, key: record.dynamodb?.Keys }, 'skipped a stream record that cannot be read');
      return false;
    }
  };
  try {
    return read(records);
  } catch {
    return read(records.filter(isReadable));
  }
}

/** A message that cannot be read counts as failed: a newer release may know it, and otherwise it is a dead letter. */
export async function consumeQueue(records: SQSRecord[], consumer: Consumer): Promise<SQSBatchResponse> {
  const messages = records.map(({ messageId, body }) => {
    try {
      return { messageId, work: runner.parse(JSON.parse(body)) };
    } catch (err) {
      consumer.log.error({ err, messageId }, 'a message on the work queue cannot be read');
      return { messageId, work: undefined };
    }
  });
  const distinct = new Map(messages.flatMap(({ work }) => (work ? [[JSON.stringify(work), work]] : [])));
  const failed = new Map((await consumer.perform([...distinct.values()])).map((work) => [JSON.stringify(work), work]));
  // Follow-up work has no message to bring it back, so it is given one. Work that has one keeps its count of tries.
  const followUps = [...failed].flatMap(([identity, work]) => (distinct.has(identity) ? [] : work));
  const handedOver = await handOver(followUps, consumer);
  return {
    batchItemFailures: messages
      .filter(({ work }) => !handedOver || work === undefined || failed.has(JSON.stringify(work)))
      .map(({ messageId }) => ({ itemIdentifier: messageId })),
  };
}

/** Puts work on the queue, and tells whether all of it got there. */
async function handOver(works: Work[], { queues, log }: Consumer): Promise<boolean> {
  const sends = await Promise.allSettled(works.map((work) => queues.wake(work, RETRY_DELAY_MS)));
  const refusal = sends.find((send) => send.status === 'rejected');
  if (refusal) log.error({ err: refusal.reason }, 'could not queue failed work, so its batch will come again');
  return refusal === undefined;
}
