import { readFile } from 'node:fs/promises';
import { Command } from 'commander';

/** A process of its own, as the library blocks for seconds and prints warnings that mean nothing. */
export function embedProgramCommand(): Command {
  return new Command('embed-program')
    .arguments('<node> <blob> <fuse>')
    .action(async (node: string, blob: string, sentinelFuse: string) => {
      const { inject } = (await import('postject')).default;
      await inject(node, 'NODE_SEA_BLOB', await readFile(blob), { sentinelFuse });
    });
}
