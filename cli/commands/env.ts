import { homedir } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { z } from 'zod';
import { exportsOf, type Variables } from '../../core/util/shell.ts';
import { call } from '../client/cluster.ts';
import { writeClientFolder } from '../env/docker-config.ts';
import { localVariables, ownSettings, remoteVariables, restoredVariables } from '../env/docker-env.ts';
import { clusterOf, HOME_DIR, withClusterOptions } from '../options/options.ts';

const EXAMPLES = `
Examples:
  eval "$(starling env)"                                      the cluster on this machine
  eval "$(starling env --server https://HOST:2378 --token T)" a cluster elsewhere
  eval "$(starling env --unset)"                              back to what this shell had before`;

export function envCommand(): Command {
  return withClusterOptions(new Command('env'))
    .description('print the shell commands that point docker at a cluster')
    .option('--unset', 'print the commands that undo this')
    .addHelpText('after', EXAMPLES)
    .action(async ({ unset }: { unset?: boolean }, command: Command) => {
      console.log(exportsOf(unset ? restoredVariables(process.env) : await variablesFor(command)));
      if (process.stdout.isTTY) console.error('# To apply these, run this command inside: eval "$(…)"');
    });
}

async function variablesFor(command: Command): Promise<Variables> {
  const cluster = await clusterOf(command);
  // Called as docker will call it, so that a wrong token or name fails here, with a clear reason.
  const asDocker = cluster.kind === 'remote' ? { ...cluster, checkName: true } : cluster;
  await call(asDocker, { path: '/swarm' }, z.object({ ID: z.string() }));
  if (cluster.kind === 'local') return localVariables(process.env, cluster.socket);

  const folder = await writeClientFolder(cluster, {
    clients: join(HOME_DIR, 'clients'),
    userConfig: ownSettings(process.env).DOCKER_CONFIG ?? join(homedir(), '.docker'),
    extraRoots: process.env.NODE_EXTRA_CA_CERTS,
  });
  return remoteVariables(process.env, cluster.server + cluster.halves.path, folder);
}
