import { Command } from 'commander';
import { ClusterStatus } from '../../core/protocol/diagnosis.ts';
import { call } from '../client/cluster.ts';
import { statusText } from '../diagnosis/text.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';

export function statusCommand(): Command {
  return withClusterOptions(new Command('status'))
    .description('show the cluster on one screen; exits with 1 if something is wrong')
    .option('--json', 'print JSON, with every problem')
    .action(async ({ json }: { json?: boolean }, command: Command) => {
      const status = await call(await clusterOf(command), { path: '/starling/diagnosis' }, ClusterStatus);
      console.log(
        json ? JSON.stringify(status, null, 2) : statusText(status, process.stdout.columns || Number.POSITIVE_INFINITY),
      );
      if (!status.Healthy) process.exitCode = 1;
    });
}
