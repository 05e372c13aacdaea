import { Command } from 'commander';
import { RESOLVE_COMMAND } from '../../agent/network/names.ts';

/** Not for people: an agent runs its own program with this, so every program that holds an agent must have it. */
export function resolveNamesCommand(): Command {
  return new Command(RESOLVE_COMMAND)
    .argument('<dir>')
    .action(async (dir: string) => (await import('../../agent/network/dns/resolver-process.ts')).runResolver(dir));
}
