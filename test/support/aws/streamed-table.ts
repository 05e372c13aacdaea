import { randomUUID } from 'node:crypto';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoDBStreamsClient } from '@aws-sdk/client-dynamodb-streams';
import { systemClock } from '../../../core/util/clock.ts';
import { changeFrom } from '../../../functions/store/adapters/dynamo-items.ts';
import { DynamoTable } from '../../../functions/store/adapters/dynamo-table.ts';
import type { ClientOptions } from './dynamodb-lab.ts';
import { createTable, followStream } from './dynamodb-local.ts';

/** A new table on DynamoDB Local. Each call of `readFeed` gives the next changes from its stream. */
export async function openStreamedTable(clientOptions: ClientOptions) {
  const [client, name] = [new DynamoDBClient(clientOptions()), randomUUID()];
  const streamArn = await createTable(client, {
    name,
    hashKey: 'pk',
    rangeKey: 'sk',
    attributes: ['pk', 'sk'].map((key) => ({ name: key, type: 'S' })),
    streamEnabled: true,
    streamViewType: 'NEW_AND_OLD_IMAGES',
  });
  const read = await followStream(new DynamoDBStreamsClient(clientOptions()), streamArn);
  return {
    client,
    name,
    table: new DynamoTable({ client, name, clock: systemClock, random: () => 0 }),
    readFeed: async () => (await read()).map(changeFrom),
  };
}
