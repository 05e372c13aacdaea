import { Command } from 'commander';
import { RELAY_COMMAND } from '../../agent/port-forward/relay-command.ts';

/** Not for people: an agent runs its own program with this, so every program that holds an agent must have it. */
export function relayPortCommand(): Command {
  return new Command(RELAY_COMMAND)
    .argument('<port>')
    .action(async (port: string) => (await import('../../agent/port-forward/relay.ts')).relayPort(port));
}
