import { buffer } from 'node:stream/consumers';
import { Command } from 'commander';
import { systemClock } from '../../core/util/clock.ts';
import { secureRandom } from '../../core/util/ids.ts';
import { type Cluster, call, forward, refusalIn } from '../client/cluster.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { followRun, startRun, type Terminal } from '../run/run-job.ts';
import { printable } from '../terminal/printable.ts';

export function runCommand(): Command {
  return withClusterOptions(new Command('run'))
    .description('run a job now and show its output; exits with the code of its container')
    .argument('<job>', 'the name or ID of a job, with a schedule or without')
    .option('--replace', 'stop the run that is under way, if there is one')
    .option('-d, --detach', 'start the run and do not wait for it')
    .action(async (job: string, flags: { replace?: boolean; detach?: boolean }, command: Command) => {
      const terminal = terminalOf(await clusterOf(command));
      const run = await startRun(terminal, job, flags.replace ?? false);
      if (!flags.detach) process.exitCode = await followRun(terminal, run);
    });
}

function terminalOf(cluster: Cluster): Terminal {
  return {
    clock: systemClock,
    random: secureRandom,
    signal: new AbortController().signal,
    reporter: { warn: (text) => console.error(`starling: ${printable(text)}`) },
    call: (route, reply) => call(cluster, route, reply),
    async download(path) {
      const response = await forward(cluster, path, {});
      if (response.statusCode !== 200) throw await refusalIn(cluster, response);
      return buffer(response);
    },
    write: ({ stream, bytes }) => void process[stream].write(bytes),
  };
}
