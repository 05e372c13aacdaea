import { homedir } from 'node:os';
import { join } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { parseRegistryList } from '../../core/engine/image-reference.ts';
import { messageOf } from '../../core/util/log.ts';
import { isEveryAddress, isHost, type ListenAddress, parseListenAddress } from '../../infra/local/addresses.ts';
import { type Cluster, localCluster, remoteCluster } from '../client/cluster.ts';

export const HOME_DIR = join(homedir(), '.starling');

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** What `server` and `up` share. */
export interface ServerFlags {
  dataDir: string;
  listen: ListenAddress;
  advertise?: string[];
  allowRegistry?: string[];
  defaultAddrPool?: string;
  defaultAddrPoolMaskLength?: string;
  auditDays?: string;
  logLevel: LogLevel;
}

export function withServerOptions(command: Command, logLevel: LogLevel): Command {
  return command
    .addOption(dataDirOption('where the cluster keeps its state'))
    .addOption(
      new Option('--listen <host:port>', 'where to serve HTTPS; 0.0.0.0:2378 lets other hosts in')
        .env('STARLING_LISTEN')
        .argParser(listenAddress)
        .default({ host: '127.0.0.1', port: 2378 }, '127.0.0.1:2378'),
    )
    .option('--advertise <name...>', 'further names or addresses by which clients reach this machine', advertisedNames)
    .addOption(
      new Option(
        '--allow-registry <host[:port]>',
        'a registry or webhook to call even at a loopback or link-local address',
      )
        .env('STARLING_ALLOW_REGISTRY')
        .argParser(allowedRegistries),
    )
    .addOption(
      new Option('--default-addr-pool <cidr,...>', "where networks' subnets are drawn from").env(
        'STARLING_DEFAULT_ADDR_POOL',
      ),
    )
    .addOption(
      new Option('--default-addr-pool-mask-length <bits>', 'the prefix length of those subnets').env(
        'STARLING_DEFAULT_ADDR_POOL_MASK_LENGTH',
      ),
    )
    .addOption(
      new Option('--audit-days <days>', 'how long the audit trail keeps a record (default: 90)').env(
        'STARLING_AUDIT_DAYS',
      ),
    )
    .addOption(
      new Option('--log-level <level>', 'the least to log')
        .env('STARLING_LOG_LEVEL')
        .choices(LOG_LEVELS)
        .default(logLevel),
    );
}

export function withClusterOptions(command: Command, tokenHelp = "an operator's token for --server"): Command {
  return command
    .addOption(dataDirOption('the folder of a server on this machine'))
    .addOption(new Option('--server <url>', 'a cluster elsewhere, as https://HOST:PORT').env('STARLING_SERVER'))
    .addOption(new Option('--token <token>', tokenHelp).env('STARLING_TOKEN'));
}

/** The cluster that a command's options name. A flag outranks a variable. */
export async function clusterOf(command: Command): Promise<Cluster> {
  const { dataDir, server, token } = command.opts<{ dataDir: string; server?: string; token?: string }>();
  const flagged = (name: string): boolean => command.getOptionValueSource(name) === 'cli';
  if (flagged('dataDir') && (flagged('server') || flagged('token'))) {
    throw new Error('Give either --data-dir, or --server and --token.');
  }
  // An empty --server is an unset shell variable, and must not send the command to the cluster on this machine.
  if (!server && (flagged('server') || flagged('token'))) throw new Error('Give the URL of the cluster with --server.');
  if (flagged('dataDir') || !server) return localCluster(dataDir);
  if (!token) throw new Error(`${server} needs a token. Give one with --token or STARLING_TOKEN.`);
  return remoteCluster(server, token);
}

function dataDirOption(description: string): Option {
  return new Option('--data-dir <dir>', description)
    .env('STARLING_DATA_DIR')
    .default(HOME_DIR, '~/.starling')
    .argParser((dir) => {
      if (dir === '') throw new InvalidArgumentError('Name a folder.');
      return dir;
    });
}

function listenAddress(text: string): ListenAddress {
  const address = parseListenAddress(text);
  if (!address) throw new InvalidArgumentError('Give HOST:PORT, such as 0.0.0.0:2378 or [::1]:2378.');
  return address;
}

function advertisedNames(name: string, earlier: string[] = []): string[] {
  if (!isHost(name) || isEveryAddress(name)) {
    throw new InvalidArgumentError('Give a host name or an address, with no scheme or port.');
  }
  return [...earlier, name];
}

function allowedRegistries(text: string, earlier: string[] = []): string[] {
  try {
    return [...earlier, ...parseRegistryList(text)];
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}
