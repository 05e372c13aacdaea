import { Command, Option } from 'commander';
import { type DrainFlags, drain } from '../moves/drain.ts';
import { type RebalanceFlags, rebalance } from '../moves/rebalance.ts';
import { timeoutOf } from '../options/deploy.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';

function withMoveFlags(command: Command): Command {
  return withClusterOptions(
    command
      .option('-d, --detach', 'exit once it has begun')
      .addOption(
        new Option('--timeout <duration>', 'how long to wait; the moves go on after that')
          .argParser(timeoutOf)
          .default(600_000, '10m'),
      )
      .option('--json', 'print the result as JSON, and all else on standard error'),
  );
}

export function drainCommand(): Command {
  return withMoveFlags(new Command('drain').option('-y, --yes', 'move tasks away from their local volumes unasked'))
    .description('empty a node, and stop each task only once its replacement is ready')
    .argument('<node>', 'a host name, an ID or the start of an ID')
    .action(async (node: string, flags: DrainFlags, command: Command) => drain(await clusterOf(command), node, flags));
}

export function rebalanceCommand(): Command {
  return withMoveFlags(new Command('rebalance').option('--dry-run', 'print the moves, and change nothing'))
    .description('even out tasks across the nodes, with as few moves as it can')
    .argument('[services...]', 'the services to move; by default, all')
    .action(async (services: string[], flags: RebalanceFlags, command: Command) =>
      rebalance(await clusterOf(command), services, flags),
    );
}
