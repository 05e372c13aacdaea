import { Command } from 'commander';
import { clusterOf, withClusterOptions } from '../options/options.ts';

export function historyCommand(): Command {
  return withClusterOptions(new Command('history'))
    .description("list a stack's releases, oldest first")
    .argument('<stack>', "the stack's name")
    .option('--json', 'print JSON')
    .action(async (stack: string, { json }: { json?: boolean }, command: Command) => {
      const { historyText, readHistory } = await import('../deploy/history.ts');
      const history = await readHistory(await clusterOf(command), stack);
      console.log(json ? JSON.stringify(history, null, 2) : historyText(stack, history));
    });
}
