import { Command } from 'commander';
import { call } from '../client/cluster.ts';
import { importSwarm } from '../import/import.ts';
import { reportText } from '../import/report-text.ts';
import { DEFAULT_HELPER_IMAGE, readSecrets } from '../import/secret-reader.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { openSwarm } from '../swarm/client.ts';
import { readSnapshot } from '../swarm/snapshot.ts';
import { stopSignal } from '../terminal/stop-signal.ts';

interface Flags {
  from: string;
  stack?: string[];
  dryRun?: boolean;
  json?: boolean;
  keepSubnets?: boolean;
  useExisting?: boolean;
  helperImage: string;
}

export function importCommand(): Command {
  return withClusterOptions(new Command('import'))
    .description("copy a live Swarm's networks, configs, secrets and services into this cluster")
    .requiredOption('--from <docker-host>', 'a manager of the Swarm: unix://PATH, tcp://HOST:PORT or ssh://USER@HOST')
    .option('--stack <name...>', 'only these stacks, and what their services use')
    .option('--dry-run', 'report what would happen, and change nothing on either side')
    .option('--json', 'print the report as JSON')
    .option('--keep-subnets', 'keep the subnets that Swarm seems to have chosen, too')
    .option('--use-existing', 'let services use networks, configs and secrets that are here under the same names')
    .option('--helper-image <image>', 'the image of the task that reads the secrets', DEFAULT_HELPER_IMAGE)
    .action(runImport);
}

async function runImport(flags: Flags, command: Command): Promise<void> {
  const { stack: stacks = [], dryRun = false, keepSubnets = false, useExisting = false } = flags;
  const cluster = await clusterOf(command);
  const swarm = openSwarm(flags.from);
  let signal: AbortSignal | undefined;
  try {
    const snapshot = await readSnapshot(swarm);
    // Until now there was nothing to clear away, so Ctrl-C ended the process at once.
    const reading = { swarm, snapshot, image: flags.helperImage, signal: stopSignal() };
    signal = reading.signal;
    const report = await importSwarm(
      snapshot,
      { stacks, dryRun, keepSubnets, useExisting },
      {
        call: (route, reply) => call(cluster, route, reply),
        readSecrets: (secrets) => readSecrets(reading, secrets),
        signal,
      },
    );
    console.log(flags.json ? JSON.stringify(report, null, 2) : reportText(report));
    if (report.Steps.some(({ Action }) => Action === 'refuse')) process.exitCode = 1;
  } catch (error) {
    const wasStopped = signal?.aborted && error instanceof Error && error.name === 'AbortError';
    throw wasStopped ? new Error('The import was stopped. Run it again to finish it.') : error;
  } finally {
    swarm.close();
  }
}
