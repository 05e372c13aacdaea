import type { DynamoDBBatchResponse, DynamoDBStreamEvent } from 'aws-lambda';
import { runner } from '../app/controllers.ts';
import { recordEvents } from '../events/record.ts';
import { consumeStream } from './lambda/batches.ts';
import { agesAtPlacement } from './lambda/metrics.ts';
import { BEGIN_WITHIN_MS } from './lambda/time-limit.ts';
import { awsContext } from './lambda/wiring.ts';

export async function handler({ Records }: DynamoDBStreamEvent): Promise<DynamoDBBatchResponse> {
  const context = await awsContext();
  const { log, queues, clock, measure } = context;
  return consumeStream(Records, {
    log,
    queues,
    workFor: (changes) => runner.workFor(changes),
    learn: (changes) => context.fleet.followAndTell(changes),
    perform: (works) => runner.performAll(context, works, BEGIN_WITHIN_MS),
    record: (changes) => recordEvents(context, changes),
    finished: (changes) => measure('PlacementLatency', agesAtPlacement(changes, clock.now())),
  });
}
