import { Command } from 'commander';
import { z } from 'zod';
import { messageOf } from '../../core/util/log.ts';
import { call } from '../client/cluster.ts';
import { httpChecks } from '../doctor/http-checks.ts';
import { quotaCheck } from '../doctor/quota-check.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';

export function doctorCommand(): Command {
  return withClusterOptions(new Command('doctor'))
    .description('check a deployment on AWS for what only AWS can show; needs an admin token')
    .action(async (_flags: object, command: Command) => {
      const cluster = await clusterOf(command);
      const { OperatingSystem } = await call(cluster, { path: '/info' }, z.object({ OperatingSystem: z.string() }));
      if (cluster.kind === 'local' || OperatingSystem !== 'Starling (aws)') {
        throw new Error('This cluster is not on AWS. Name a deployment with --server and --token.');
      }
      // Loaded late, so that no other command waits for the SQS client.
      const { ProbeChecks } = await import('../doctor/probe-checks.ts');
      const probes = new ProbeChecks(cluster);
      const checks = [...httpChecks(cluster), quotaCheck(cluster), ...probes.checks];
      let failures = 0;
      for (const { claim, advice, run } of checks) {
        try {
          const remark = await run();
          console.log(`ok    ${claim}${remark ? `. ${remark}` : ''}`);
        } catch (error) {
          failures++;
          console.log(`FAIL  ${claim}\n      ${messageOf(error)}\n      ${advice}`);
        }
      }
      await probes.close();
      if (failures > 0) throw new Error(`${failures} of ${checks.length} checks failed.`);
    });
}
