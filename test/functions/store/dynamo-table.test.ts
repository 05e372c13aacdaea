import {
  type BatchGetItemInput,
  PutItemCommand,
  TransactionCanceledException,
  TransactionConflictException,
  TransactionInProgressException,
} from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { keyAttributes } from '../../../functions/store/adapters/dynamo-items.ts';
import type { Change, Write } from '../../../functions/store/table.ts';
import { type ClientOptions, startDynamoDb } from '../../support/aws/dynamodb-lab.ts';
import { openStreamedTable } from '../../support/aws/streamed-table.ts';
import { describeInLab, Lab } from '../../support/lab/index.ts';
import { item, key, put, tableContract } from './table-contract.ts';

const cancelled = (...codes: string[]) =>
  new TransactionCanceledException({
    message: codes.join(),
    $metadata: {},
    CancellationReasons: codes.map((Code) => ({ Code })),
  });

const connectionReset = () => Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' });

function suite(): void {
  let lab: Lab;
  let clientOptions: ClientOptions;

  beforeAll(async () => {
    lab = await Lab.create();
    clientOptions = await startDynamoDb(lab);
  });
  afterAll(() => lab.close());

  async function open() {
    const { table, readFeed, client, name } = await openStreamedTable(clientOptions);
    const changes: Change[] = [];
    const feed = async () => {
      changes.push(...(await readFeed()));
      return changes;
    };

    /** Each fault takes the place of one attempt, beneath the SDK's own retries. */
    const faults: ((send: () => Promise<unknown>) => Promise<never>)[] = [];
    client.middlewareStack.add((next) => (args) => faults.shift()?.(() => next(args)) ?? next(args), {
      step: 'deserialize',
      priority: 'high',
    });
    const failWith = (...errors: Error[]) => faults.push(...errors.map((error) => () => Promise.reject(error)));
    const loseReply = () => faults.push((send) => send().then(() => Promise.reject(connectionReset())));
    return { table, feed, client, name, failWith, loseReply };
  }

  tableContract(open);

  const pair = [put(item('a'), 'absent'), put(item('b'), 'absent')];

  test.each<[string, Write[]]>([
    ['a put', [put(item('a'), 'absent')]],
    ['a replacement', [put(item('old', { rev: 'r2' }), { rev: 'r1' })]],
    ['a delete', [{ kind: 'delete', key: key('old'), expect: { rev: 'r1' } }]],
    ['a transaction', pair],
  ])('%s whose reply is lost is no conflict', async (_, writes) => {
    const { table, loseReply } = await open();
    await table.commit([put(item('old'))]);
    loseReply();
    expect(await table.commit(writes)).toBe('committed');
  });

  test("a retried write that meets another's is still a conflict", async () => {
    const { table, failWith } = await open();
    await table.commit([put(item('a', { rev: 'theirs' }))]);
    failWith(connectionReset());
    expect(await table.commit([put(item('a'), 'absent')])).toBe('conflict');
    failWith(connectionReset());
    expect(await table.commit([{ kind: 'delete', key: key('a'), expect: { rev: 'r1' } }])).toBe('conflict');
  });

  test('a clash with a running transaction is a conflict', async () => {
    const { table, failWith } = await open();
    failWith(new TransactionConflictException({ message: 'busy', $metadata: {} }));
    expect(await table.commit([put(item('a'))])).toBe('conflict');
    failWith(cancelled('None', 'TransactionConflict'));
    expect(await table.commit(pair)).toBe('conflict');
    failWith(cancelled('ThrottlingError', 'ConditionalCheckFailed'));
    expect(await table.commit(pair)).toBe('conflict');
  });

  test('a throttled transaction is tried again, but not for ever', async () => {
    const { table, failWith } = await open();
    failWith(
      cancelled('ThrottlingError', 'None'),
      cancelled('None', 'ProvisionedThroughputExceeded'),
      new TransactionInProgressException({ message: 'under way', $metadata: {} }),
    );
    expect(await table.commit(pair)).toBe('committed');
    expect(await table.get(key('b'))).toEqual(item('b'));
    failWith(...Array.from({ length: 20 }, () => cancelled('ThrottlingError', 'None')));
    await expect(table.commit(pair)).rejects.toThrow('ThrottlingError');
  });

  test.each(['ValidationError', 'ItemCollectionSizeLimitExceeded'])('%s is an error, not a conflict', async (code) => {
    const { table, failWith } = await open();
    failWith(cancelled('ConditionalCheckFailed', code));
    await expect(table.commit(pair)).rejects.toThrow(code);
  });

  test('asks again for unprocessed keys, for as long as that gets anywhere', async () => {
    const { table, client, name } = await open();
    const items = Array.from({ length: 30 }, (_, n) => item(`${n}`));
    await table.commit(items.map((each) => put(each)));
    let served = 2;
    client.middlewareStack.add(
      (next) => async (args) => {
        const Keys = (args.input as BatchGetItemInput).RequestItems?.[name]?.Keys ?? [];
        const asked = served > 0 ? Keys.slice(0, served) : [keyAttributes(key('nothing'))];
        const result = await next({ input: { RequestItems: { [name]: { Keys: asked } } } });
        Object.assign(result.output, { UnprocessedKeys: { [name]: { Keys: Keys.slice(served) } } });
        return result;
      },
      { step: 'initialize' },
    );
    expect(await table.getMany(items)).toEqual(items);
    served = 0;
    await expect(table.getMany(items)).rejects.toThrow('30 keys went unread');
  });

  test('names an item that something else wrote', async () => {
    const { table, client, name } = await open();
    await client.send(new PutItemCommand({ TableName: name, Item: keyAttributes(key('stray')) }));
    await expect(table.get(key('stray'))).rejects.toThrow('["p","stray"] was not written by Starling');
  });
}

describeInLab('the table on DynamoDB Local', suite, ['java']);
