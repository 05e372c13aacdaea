import { Command } from 'commander';
import { PROXY_COMMAND } from '../../agent/network/ipv6/contract.ts';

/** Not for people: an agent runs its own program with this, so every program that holds an agent must have it. */
export function proxyIpv6Command(): Command {
  return new Command(PROXY_COMMAND)
    .argument('<dir>')
    .action(async (dir: string) => (await import('../../agent/network/ipv6/proxy-process.ts')).runProxy(dir));
}
