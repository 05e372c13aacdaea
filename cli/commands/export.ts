import { Command } from 'commander';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { printable } from '../terminal/printable.ts';

interface ExportFlags {
  output?: string;
  force?: boolean;
  runJobs?: boolean;
}

export function exportCommand(): Command {
  return withClusterOptions(new Command('export'))
    .description('write a stack as a stack file that Docker Swarm deploys')
    .argument('<stack>', "the stack's name")
    .option('-o, --output <dir>', 'the folder for the file and its configs (default: STACK-export)')
    .option('--force', 'overwrite files that are there')
    .option('--run-jobs', 'let Swarm run the jobs when it deploys the file')
    .action(async (name: string, flags: ExportFlags, command: Command) => {
      const [{ readLiveStack }, { exportStack }, { writeFolder }] = await Promise.all([
        import('../export/live-stack.ts'),
        import('../export/stack-file.ts'),
        import('../export/write-folder.ts'),
      ]);
      const { output = `${encodeURIComponent(name)}-export` } = flags;
      if (output === '') throw new Error('Name a folder with --output.');
      const stack = await readLiveStack(await clusterOf(command), name);
      const { files, advice } = exportStack(stack, flags);
      await writeFolder(output, files, flags.force);
      console.log([`Wrote ${printable(name)} to ${printable(output)}.`, ...advice].join('\n'));
    });
}
