import { DeleteQueueCommand, paginateListQueues, QueueDoesNotExist, SQSClient } from '@aws-sdk/client-sqs';
import pLimit from 'p-limit';
import { ID_LENGTH } from '../../core/util/ids.ts';

/** Prints each queue's name. The prefix has only letters, digits, underscores and hyphens. */
export async function removeQueues(prefix: string, dryRun: boolean): Promise<void> {
  const client = new SQSClient({ maxAttempts: 8, useQueueUrlAsEndpoint: false });
  // Another stage's prefix may begin with this one.
  const ours = new RegExp(`/${prefix}[0-9a-z]{${ID_LENGTH}}\\.fifo$`);
  const urls: string[] = [];
  // SQS gives further pages only to a caller that names a page size.
  for await (const { QueueUrls = [] } of paginateListQueues({ client, pageSize: 1000 }, { QueueNamePrefix: prefix })) {
    urls.push(...QueueUrls.filter((url) => ours.test(url)));
  }
  await pLimit(8).map(urls, async (QueueUrl) => {
    try {
      if (!dryRun) await client.send(new DeleteQueueCommand({ QueueUrl }));
    } catch (error) {
      // A deleted queue may stay listed for a minute.
      if (!(error instanceof QueueDoesNotExist)) throw error;
    }
    console.log(QueueUrl.split('/').at(-1));
  });
  console.error(`Queues ${dryRun ? 'to delete' : 'deleted'} in ${await client.config.region()}: ${urls.length}.`);
}
