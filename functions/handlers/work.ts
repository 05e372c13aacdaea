import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { runner } from '../app/controllers.ts';
import { consumeQueue } from './lambda/batches.ts';
import { BEGIN_WITHIN_MS } from './lambda/time-limit.ts';
import { awsContext } from './lambda/wiring.ts';

export async function handler({ Records }: SQSEvent): Promise<SQSBatchResponse> {
  const context = await awsContext();
  const { log, queues } = context;
  return consumeQueue(Records, { log, queues, perform: (works) => runner.performAll(context, works, BEGIN_WITHIN_MS) });
}
