import { Command } from 'commander';
import { z } from 'zod';
import { call } from '../client/cluster.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';

const Rotated = z.object({ EffectiveAt: z.string() });

export function rotateNetworkKeysCommand(): Command {
  return withClusterOptions(new Command('rotate-network-keys'))
    .description('replace the keys of encrypted networks; connections stay open')
    .action(async (_flags: object, command: Command) => {
      const request = { method: 'POST', path: '/starling/network-keys/rotate' } as const;
      const { EffectiveAt } = await call(await clusterOf(command), request, Rotated);
      console.log(`Nodes change to the new key at ${EffectiveAt}.`);
    });
}
