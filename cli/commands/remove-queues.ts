import { Command, InvalidArgumentError } from 'commander';
import { messageOf } from '../../core/util/log.ts';

const NOTES = `
It uses your AWS credentials and region, as "sst deploy" does. A node that is still running makes its queue again.

Example:
  AWS_REGION=eu-west-1 starling remove-queues starling-production-node-`;

export function removeQueuesCommand(): Command {
  return new Command('remove-queues')
    .description("delete the nodes' queues of a cluster on AWS, which `sst remove` leaves behind")
    .argument('<prefix>', 'the nodeQueuePrefix that the deployment printed', queuePrefix)
    .option('--dry-run', 'only list them')
    .addHelpText('after', NOTES)
    .action(async (prefix: string, { dryRun = false }: { dryRun?: boolean }) => {
      // Loaded late, so that no other command waits for the SQS client.
      const { removeQueues } = await import('../client/node-queues.ts');
      await removeQueues(prefix, dryRun).catch((error: unknown) => {
        throw new Error(
          `SQS said: ${messageOf(error)}. Check AWS_REGION and your AWS credentials, and run this again.`,
        );
      });
    });
}

function queuePrefix(text: string): string {
  if (/^[\w-]+-node-$/.test(text)) return text;
  throw new InvalidArgumentError('Give the whole prefix, as in starling-production-node-.');
}
