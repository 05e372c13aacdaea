import './agent/small-footprint.ts';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { Command, Option } from 'commander';
import { NOT_A_MEMBER_STATUS, NotAMember } from '../agent/control-plane/not-a-member.ts';
import { DEFAULT_DOCKER_HOST } from '../agent/engine/endpoint.ts';
import type { AgentOptions } from '../agent/run.ts';
import { type Logger, messageOf } from '../core/util/log.ts';
import { VERSION } from '../core/util/version.ts';
import { adoptInstalledSettings, forgetJoinToken, runAgain } from './agent/installed-settings.ts';
import { checkReport, leaveReport } from './agent/reports.ts';
import { holdSocketCommand } from './commands/hold-socket.ts';
import { proxyIpv6Command } from './commands/proxy-ipv6.ts';
import { relayPortCommand } from './commands/relay-port.ts';
import { resolveNamesCommand } from './commands/resolve-names.ts';
import { type CsiFlags, csiDirOption, csiOptionsOf, csiPluginOption } from './options/csi.ts';

interface Flags extends CsiFlags {
  server?: string;
  joinToken?: string;
  dataDir: string;
  config?: string;
  dockerHost?: string;
  advertiseAddr?: string;
  secretsDir?: string;
  experimental?: string;
  logLevel: string;
}

const DEFAULT_DATA_DIR =
  process.getuid?.() === 0 ? '/var/lib/starling-agent' : join(homedir(), '.local', 'state', 'starling-agent');

const EXAMPLES = `
Examples:
  starling-agent --server https://10.0.0.1:2378 --join-token SWMTKN-1-...   Join a cluster
  starling-agent                                                            Carry on as the same node

\`starling join-command --foreground\` prints the first of these. Stopping the agent leaves its containers running.`;

const INSTALLED = `
Options that are not given come from the installed service's /etc/starling-agent/agent.env, or from STARLING_ENV_FILE.`;

/** A variable that is set but empty, as unit files and templates leave them, counts as not set. */
async function optionsOf(flags: Flags, log: Logger): Promise<AgentOptions & { signal: AbortSignal }> {
  const stop = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stop.abort());
  return {
    server: flags.server || undefined,
    joinToken: flags.joinToken || undefined,
    dataDir: resolve(flags.dataDir || DEFAULT_DATA_DIR),
    config: flags.config ? await (await import('../agent/config/load.ts')).loadConfig(flags.config) : undefined,
    experimental: flags.experimental || undefined,
    dockerHost: flags.dockerHost || undefined,
    advertiseAddr: flags.advertiseAddr || undefined,
    secretsDir: flags.secretsDir ? resolve(flags.secretsDir) : undefined,
    installId: process.env.STARLING_INSTALL_ID,
    ...csiOptionsOf(flags),
    log,
    signal: stop.signal,
  };
}

// Each command loads its code only when it runs, so that the companions, which are this program too, stay small.

async function run(flags: Flags): Promise<void> {
  const { default: pino } = await import('pino');
  const log = pino({ level: flags.logLevel, base: undefined });
  const options = await optionsOf(flags, log);
  try {
    const agent = await (await import('../agent/run.ts')).startAgent(options);
    log.info({ node: agent.nodeId, version: VERSION }, 'agent started');
    await agent.stopped;
  } catch (error) {
    if (!options.signal.aborted) throw error;
  }
  log.info({}, 'agent stopped; its containers keep running');
}

async function optionsAtTerminal(): Promise<AgentOptions & { signal: AbortSignal }> {
  const { terminalLog } = await import('./terminal/log.ts');
  return optionsOf(program.opts(), terminalLog('warn', console.error));
}

async function check(): Promise<void> {
  const trustedAtStart = process.env.NODE_EXTRA_CA_CERTS;
  await adoptInstalledSettings(program, DEFAULT_DATA_DIR);
  if (process.env.NODE_EXTRA_CA_CERTS !== trustedAtStart) process.exit(runAgain());
  const options = await optionsAtTerminal();
  const findings = await (await import('../agent/check/check.ts')).check(options);
  console.log(checkReport(findings));
  if (findings.some(({ verdict }) => verdict === 'failure')) process.exitCode = 1;
}

async function leave(): Promise<void> {
  const settingsFile = await adoptInstalledSettings(program, DEFAULT_DATA_DIR);
  const options = await optionsAtTerminal();
  const departure = await (await import('../agent/leave.ts')).leave(options);
  if (settingsFile) await forgetJoinToken(settingsFile);
  console.log(leaveReport(departure, options.dataDir));
}

const program: Command = new Command('starling-agent')
  .description("Runs a Starling cluster's tasks on this machine's Docker engine.")
  .version(VERSION)
  .addOption(new Option('--server <url>', 'the control plane; remembered after joining').env('STARLING_SERVER'))
  .addOption(new Option('--join-token <token>', 'needed only to join').env('STARLING_JOIN_TOKEN'))
  .addOption(
    new Option('--data-dir <dir>', "holds the node's identity and tasks")
      .env('STARLING_DATA_DIR')
      .default(DEFAULT_DATA_DIR),
  )
  .addOption(
    new Option('--config <file>', "the node's configuration and policy, in YAML or JSON").env('STARLING_CONFIG'),
  )
  .addOption(
    new Option(
      '--docker-host <socket>',
      `the engine (default: the configuration's endpoint, or ${DEFAULT_DOCKER_HOST})`,
    ).env('STARLING_DOCKER_HOST'),
  )
  .addOption(
    new Option('--advertise-addr <ip>', "this node's address (default: the one that routes to the server)").env(
      'STARLING_ADVERTISE_ADDR',
    ),
  )
  .addOption(
    new Option('--secrets-dir <dir>', 'a tmpfs for secrets and configs (default: /run or /dev/shm)').env(
      'STARLING_SECRETS_DIR',
    ),
  )
  .addOption(csiPluginOption())
  .addOption(csiDirOption())
  .addOption(
    new Option('--experimental [true|false]', 'let services install engine plugins on this node')
      .env('STARLING_EXPERIMENTAL')
      .preset('true'),
  )
  .addOption(
    new Option('--log-level <level>', 'how much to log')
      .env('STARLING_LOG_LEVEL')
      .choices(['debug', 'info', 'warn', 'error'])
      .default('info'),
  )
  .addCommand(relayPortCommand(), { hidden: true })
  .addCommand(holdSocketCommand(), { hidden: true })
  .addCommand(proxyIpv6Command(), { hidden: true })
  .addCommand(resolveNamesCommand(), { hidden: true })
  .usage('[options] [check | leave]')
  .configureHelp({ showGlobalOptions: true })
  .addHelpText('after', EXAMPLES)
  .showHelpAfterError('Run starling-agent --help for the flags.')
  .action(run);

program
  .command('check')
  .description('test Docker, the server, the clock and the network tools')
  .addHelpText('after', `\nIt says how to fix what it finds, and exits with 1 if the node could not work.${INSTALLED}`)
  .action(check);

program
  .command('leave')
  .description('remove all that the agent made on this host')
  .addHelpText('after', `\nStop the agent first. Images, and the data in volumes, are kept.${INSTALLED}`)
  .action(leave);

program.parseAsync().catch((error) => {
  console.error(`starling-agent: ${messageOf(error)}`);
  process.exitCode = error instanceof NotAMember ? NOT_A_MEMBER_STATUS : 1;
});
