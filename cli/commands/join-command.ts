import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import { joinCommand, WHERE_FROM } from '../../core/protocol/join-command.ts';
import { joinAddressOf } from '../client/join-address.ts';
import { joinTokenFor, type Role } from '../client/join-tokens.ts';
import { TOKEN_WARNING, type UserData, userData } from '../hosts/cloud-init.ts';
import { webAddress } from '../hosts/options.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';

interface Flags {
  foreground?: boolean;
  cloudInit?: boolean;
  agentUrl?: string;
  agentSha256?: string;
}

export function joinCommandCommand(): Command {
  return withClusterOptions(new Command('join-command'))
    .description('print what to run on a new host')
    .addArgument(new Argument('[role]', 'the role of the new node').choices(['worker', 'manager']).default('worker'))
    .option('--foreground', 'print the command that runs the agent, rather than the one that installs it')
    .addOption(new Option('--cloud-init', 'print user data for a host that nobody logs in to').conflicts('foreground'))
    .option('--agent-url <url>', 'where such a host downloads the archive from "host build-agent"', webAddress)
    .option('--agent-sha256 <hex>', "that archive's checksum", checksum)
    .addHelpText('after', `\n${WHERE_FROM}`)
    .action(async (role: Role, flags: Flags, command: Command) => {
      const archive = archiveIn(flags);
      const cluster = await clusterOf(command);
      const token = await joinTokenFor(cluster, role);
      const { server, warning } = await joinAddressOf(cluster);
      if (warning) console.error(warning);
      if (!flags.foreground) console.error(archive ? TOKEN_WARNING : `${WHERE_FROM} Then run there:`);
      console.log(archive ? userData({ server, token, ...archive }) : joinCommand(server, token, flags));
    });
}

function archiveIn({ cloudInit, agentUrl, agentSha256 }: Flags): Omit<UserData, 'server' | 'token'> | undefined {
  if (cloudInit && agentUrl && agentSha256) return { agentUrl, agentSha256 };
  if (!cloudInit && !agentUrl && !agentSha256) return undefined;
  throw new Error(
    'Give --cloud-init, --agent-url and --agent-sha256 together. `starling host build-agent --archive FILE` writes ' +
      'the archive and prints its checksum. Put it where the hosts can download it.',
  );
}

function checksum(text: string): string {
  if (/^[\da-f]{64}$/i.test(text)) return text;
  throw new InvalidArgumentError('Give the 64 hexadecimal digits that "host build-agent --archive" printed.');
}
