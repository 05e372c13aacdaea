import { Command, Option } from 'commander';
import type { ExportFlags } from '../hosts/export-agent.ts';
import { ARCHITECTURES } from '../hosts/inspect.ts';
import { label, nodeMirrorOption, waitOption, withAgentSource, withHosts } from '../hosts/options.ts';
import type { RemoveFlags } from '../hosts/remove.ts';
import type { HostFlags } from '../hosts/steps.ts';
import type { MoveFlags } from '../move/move-hosts.ts';
import { clusterOf } from '../options/options.ts';
import { embedProgramCommand } from './embed-program.ts';

export function hostCommand(): Command {
  return new Command('host')
    .description('add, upgrade and remove hosts over ssh')
    .addCommand(addCommand())
    .addCommand(upgradeCommand())
    .addCommand(removeCommand())
    .addCommand(buildAgentCommand())
    .addCommand(embedProgramCommand(), { hidden: true });
}

function addCommand(): Command {
  return withAgentSource(withHosts(new Command('add')))
    .description('install the agent on hosts, and wait until their nodes are ready')
    .addOption(new Option('--role <role>', "the nodes' role; a new one is a worker").choices(['worker', 'manager']))
    .option('--label <key=value>', 'a label for the nodes; may be repeated', label)
    .option('--config <file>', "a file here with the nodes' configuration and policy")
    .option('--advertise-addr <ip>', "the node's address, for one host (default: the one that routes to the server)")
    .option('--docker-host <socket>', "the hosts' engine")
    .option('--agent-data-dir <dir>', "the agent's folder on the hosts (default: /var/lib/starling-agent)")
    .option('--ca-certs <file>', "a file here with the private authority behind the server's certificate")
    .option('--https-proxy <url>', "the agents' proxy")
    .option('--proxy-bypass <hosts>', 'NO_PROXY for the agents')
    .option('--from-swarm <docker-host>', 'move the hosts, in turn, out of the imported Swarm that this manager is in')
    .option('--dry-run', 'with --from-swarm, print the order and what will be split or down, and change nothing')
    .option('-y, --yes', 'with --from-swarm, move the hosts unasked')
    .action(async (hosts: string[], { fromSwarm, ...flags }: HostFlags & Partial<MoveFlags>, command: Command) => {
      if (flags.advertiseAddr && hosts.length > 1) throw new Error('With --advertise-addr, add one host at a time.');
      if (fromSwarm !== undefined) {
        const { moveHosts } = await import('../move/move-hosts.ts');
        return moveHosts(await clusterOf(command), hosts, { ...flags, fromSwarm });
      }
      if (flags.dryRun) throw new Error('--dry-run goes with --from-swarm.');
      await (await import('../hosts/add.ts')).addHosts(await clusterOf(command), hosts, flags);
    });
}

function upgradeCommand(): Command {
  return withAgentSource(withHosts(new Command('upgrade')))
    .description('replace the agent host by host; put the old one back and stop if the new one does not come up')
    .action(async (hosts: string[], flags: HostFlags, command: Command) =>
      (await import('../hosts/upgrade.ts')).upgradeHosts(await clusterOf(command), hosts, flags),
    );
}

function removeCommand(): Command {
  return withHosts(new Command('remove').alias('rm'))
    .description('drain each node, uninstall its agent and remove it from the cluster')
    .option('-y, --yes', 'move tasks away from their local volumes unasked')
    .addOption(waitOption('how long to wait for each drain', 600_000, '10m'))
    .action(async (hosts: string[], flags: RemoveFlags, command: Command) =>
      (await import('../hosts/remove.ts')).removeHosts(await clusterOf(command), hosts, flags),
    );
}

function buildAgentCommand(): Command {
  return new Command('build-agent')
    .description('write the folder that installs the agent, for --agent or to copy by hand')
    .addOption(
      new Option('--arch <processor>', "the hosts' processor")
        .choices(ARCHITECTURES)
        .default(process.arch === 'arm64' ? 'arm64' : 'x64', "this machine's"),
    )
    .option('--out <dir>', 'the folder to write', 'starling-agent')
    .option('--archive <file>', 'also write it as a .tar.gz file, for "join-command --cloud-init"')
    .option('--node <file>', "this version of Node for Linux on the hosts' processor, in place of a download")
    .addOption(nodeMirrorOption())
    .action(async (flags: ExportFlags) => (await import('../hosts/export-agent.ts')).exportAgent(flags));
}
