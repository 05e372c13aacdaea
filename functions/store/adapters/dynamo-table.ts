import { randomUUID } from 'node:crypto';
import {
  BatchGetItemCommand,
  ConditionalCheckFailedException,
  type ConditionCheck,
  DeleteItemCommand,
  type DynamoDBClient,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
  ScanCommand,
  TransactionCanceledException,
  TransactionConflictException,
  TransactionInProgressException,
  type TransactWriteItem,
  TransactWriteItemsCommand,
} from '@aws-sdk/client-dynamodb';
import pLimit from 'p-limit';
import { backoff, type Clock, sleep } from '../../../core/util/clock.ts';
import type { Random } from '../../../core/util/ids.ts';
import {
  type Expectation,
  type Item,
  type Key,
  keyOf,
  type Page,
  type Query,
  type Table,
  type Write,
} from '../table.ts';
import { itemAttributes, itemFrom, keyAttributes } from './dynamo-items.ts';
import { meets } from './expectation.ts';
import { checkCommit, checkKey, checkQuery, identityOf } from './limits.ts';

const KEYS_PER_BATCH = 100;
const BATCHES_AT_ONCE = 8;

/** For what the SDK leaves to its caller: unprocessed keys and throttled transactions. About five seconds in all. */
const MAX_RETRIES = 8;

const CONFLICTS = new Set(['ConditionalCheckFailed', 'TransactionConflict']);
const THROTTLES = new Set(['ThrottlingError', 'ProvisionedThroughputExceeded', 'RequestLimitExceeded']);

export interface DynamoTableOptions {
  client: DynamoDBClient;
  name: string;
  clock: Clock;
  random: Random;
  onConflict?: () => void;
}

export class DynamoTable implements Table {
  readonly #client: DynamoDBClient;
  readonly #name: string;
  readonly #pause: (attempt: number) => Promise<void>;
  readonly #onConflict: (() => void) | undefined;

  constructor({ client, name, clock, random, onConflict }: DynamoTableOptions) {
    this.#client = client;
    this.#name = name;
    this.#onConflict = onConflict;
    this.#pause = (attempt) => sleep(clock, random(backoff(attempt, 100, 2000)));
  }

  async get(key: Key): Promise<Item | undefined> {
    checkKey(key);
    const { Item } = await this.#client.send(
      new GetItemCommand({ TableName: this.#name, Key: keyAttributes(key), ConsistentRead: true }),
    );
    return Item && itemFrom(Item);
  }

  async getMany(keys: Key[]): Promise<(Item | undefined)[]> {
    keys.forEach(checkKey);
    const distinct = [...new Map(keys.map((key) => [identityOf(key), key])).values()];
    const batches = Array.from({ length: Math.ceil(distinct.length / KEYS_PER_BATCH) }, (_, index) =>
      distinct.slice(index * KEYS_PER_BATCH, (index + 1) * KEYS_PER_BATCH),
    );
    const items = await pLimit(BATCHES_AT_ONCE).map(batches, (batch) => this.#getBatch(batch));
    const found = new Map(items.flat().map((item) => [identityOf(item), item]));
    return keys.map((key) => found.get(identityOf(key)));
  }

  async query(query: Query): Promise<Page> {
    checkQuery(query);
    const { pk, prefix = '', after, limit } = query;
    // DynamoDB refuses to start outside the prefix. Such a key comes before all of the matches, or after them all.
    const resumes = !!after && after.startsWith(prefix);
    if (after && !resumes && Buffer.from(after).compare(Buffer.from(prefix)) > 0) return { items: [] };
    const { Items = [], LastEvaluatedKey } = await this.#client.send(
      new QueryCommand({
        TableName: this.#name,
        ConsistentRead: true,
        KeyConditionExpression: prefix ? 'pk = :pk AND begins_with(sk, :prefix)' : 'pk = :pk',
        ExpressionAttributeValues: { ':pk': { S: pk }, ...(prefix && { ':prefix': { S: prefix } }) },
        ExclusiveStartKey: resumes ? keyAttributes({ pk, sk: after }) : undefined,
        Limit: limit && Math.min(limit, 2 ** 31 - 1),
      }),
    );
    const next = LastEvaluatedKey?.sk?.S;
    return { items: Items.map(itemFrom), ...(next && { next }) };
  }

  async scan(after?: Key): Promise<{ items: Item[]; next?: Key }> {
    if (after) checkKey(after);
    const { Items = [], LastEvaluatedKey: last } = await this.#client.send(
      new ScanCommand({
        TableName: this.#name,
        ConsistentRead: true,
        ExclusiveStartKey: after && keyAttributes(after),
      }),
    );
    return { items: Items.map(itemFrom), next: last && { pk: last.pk?.S ?? '', sk: last.sk?.S ?? '' } };
  }

  async commit(writes: Write[]): Promise<'committed' | 'conflict'> {
    checkCommit(writes);
    const [first] = writes;
    if (first === undefined) return 'committed';
    const done = writes.length === 1 ? await this.#writeOne(first) : await this.#transact(writes);
    if (!done) this.#onConflict?.();
    return done ? 'committed' : 'conflict';
  }

  async #getBatch(keys: Key[]): Promise<Item[]> {
    const items: Item[] = [];
    let Keys = keys.map(keyAttributes);
    for (let stalls = 0; ; ) {
      const { Responses, UnprocessedKeys } = await this.#client.send(
        new BatchGetItemCommand({ RequestItems: { [this.#name]: { Keys, ConsistentRead: true } } }),
      );
      items.push(...(Responses?.[this.#name] ?? []).map(itemFrom));
      const left = UnprocessedKeys?.[this.#name]?.Keys ?? [];
      if (left.length === 0) return items;
      stalls = left.length < Keys.length ? 0 : stalls + 1;
      if (stalls > MAX_RETRIES)
        throw new Error(`the table ${this.#name} is throttled: ${left.length} keys went unread`);
      Keys = left;
      await this.#pause(stalls);
    }
  }

  /** Half the price of a transaction. */
  async #writeOne(write: Write): Promise<boolean> {
    if (write.kind === 'check') return meets(await this.get(write.key), write.expect);
    const target = { TableName: this.#name, ...conditionOf(write.expect) };
    try {
      if (write.kind === 'put')
        await this.#client.send(new PutItemCommand({ ...target, Item: itemAttributes(write.item) }));
      else await this.#client.send(new DeleteItemCommand({ ...target, Key: keyAttributes(write.key) }));
      return true;
    } catch (error) {
      if (!(error instanceof ConditionalCheckFailedException || error instanceof TransactionConflictException))
        throw error;
      if ((error.$metadata.attempts ?? 1) === 1) return false;
      // The SDK tried again. If only the reply to its first try was lost, the write has tripped over itself.
      return meets(await this.get(keyOf(write)), write.kind === 'put' ? { rev: write.item.rev } : 'absent');
    }
  }

  async #transact(writes: Write[]): Promise<boolean> {
    const TransactItems = writes.map((write) => actionOf(this.#name, write));
    // A repeat with the same token is answered with success, so a lost reply does no harm.
    const ClientRequestToken = randomUUID();
    for (let attempt = 0; ; attempt++) {
      try {
        await this.#client.send(new TransactWriteItemsCommand({ TransactItems, ClientRequestToken }));
        return true;
      } catch (error) {
        const verdict = verdictOn(error);
        if (verdict === 'conflict') return false;
        if (verdict === 'fatal' || attempt === MAX_RETRIES) throw error;
        await this.#pause(attempt);
      }
    }
  }
}

function verdictOn(error: unknown): 'conflict' | 'retry' | 'fatal' {
  if (error instanceof TransactionInProgressException) return 'retry';
  if (!(error instanceof TransactionCanceledException)) return 'fatal';
  const reasons = (error.CancellationReasons ?? []).flatMap(({ Code = 'None' }) => (Code === 'None' ? [] : Code));
  if (reasons.length === 0 || reasons.some((code) => !CONFLICTS.has(code) && !THROTTLES.has(code))) return 'fatal';
  return reasons.some((code) => CONFLICTS.has(code)) ? 'conflict' : 'retry';
}

function actionOf(TableName: string, write: Write): TransactWriteItem {
  const target = { TableName, ...conditionOf(write.expect) };
  if (write.kind === 'put') return { Put: { ...target, Item: itemAttributes(write.item) } };
  const keyed = { ...target, Key: keyAttributes(write.key) };
  return write.kind === 'delete' ? { Delete: keyed } : { ConditionCheck: keyed };
}

function conditionOf(expect: Expectation): Pick<ConditionCheck, 'ConditionExpression' | 'ExpressionAttributeValues'> {
  if (expect === 'anything') return { ConditionExpression: undefined };
  if (expect === 'absent') return { ConditionExpression: 'attribute_not_exists(pk)' };
  return { ConditionExpression: 'rev = :rev', ExpressionAttributeValues: { ':rev': { S: expect.rev } } };
}
