#!/usr/bin/env node
import { Command } from 'commander';
import { messageOf } from '../core/util/log.ts';
import { VERSION } from '../core/util/version.ts';
import { alertCommand } from './commands/alert.ts';
import { auditCommand } from './commands/audit.ts';
import { backupCommand, restoreCommand } from './commands/backup.ts';
import { connectCommand } from './commands/connect.ts';
import { deployCommand, rollbackCommand } from './commands/deploy.ts';
import { doctorCommand } from './commands/doctor.ts';
import { envCommand } from './commands/env.ts';
import { execCommand, signalCommand } from './commands/exec.ts';
import { exportCommand } from './commands/export.ts';
import { historyCommand } from './commands/history.ts';
import { holdSocketCommand } from './commands/hold-socket.ts';
import { hostCommand } from './commands/host.ts';
import { importCommand } from './commands/import.ts';
import { joinCommandCommand } from './commands/join-command.ts';
import { drainCommand, rebalanceCommand } from './commands/moves.ts';
import { networkCommand } from './commands/network.ts';
import { pinCommand } from './commands/pin.ts';
import { portForwardCommand } from './commands/port-forward.ts';
import { proxyIpv6Command } from './commands/proxy-ipv6.ts';
import { pushCommand } from './commands/push.ts';
import { relayPortCommand } from './commands/relay-port.ts';
import { removeQueuesCommand } from './commands/remove-queues.ts';
import { resolveNamesCommand } from './commands/resolve-names.ts';
import { rotateClusterKeyCommand } from './commands/rotate-cluster-key.ts';
import { rotateNetworkKeysCommand } from './commands/rotate-network-keys.ts';
import { runCommand } from './commands/run.ts';
import { serverCommand } from './commands/server.ts';
import { statusCommand } from './commands/status.ts';
import { tokenCommand, whoamiCommand } from './commands/token.ts';
import { uiCommand } from './commands/ui.ts';
import { upCommand } from './commands/up.ts';
import { whyCommand } from './commands/why.ts';

const GETTING_STARTED = `
Getting started:
  starling up --example       run a cluster on this machine
  eval "$(starling env)"      in another shell, point docker at it
  docker service ls`;

// A variable that is set but empty, as unit files and templates leave them, counts as not set.
for (const [name, value] of Object.entries(process.env)) {
  if (name.startsWith('STARLING_') && value === '') delete process.env[name];
}

const program = new Command('starling')
  .description('Docker Swarm with no managers.')
  .version(VERSION)
  .addHelpText('after', GETTING_STARTED)
  .addCommand(upCommand())
  .addCommand(serverCommand())
  .addCommand(envCommand())
  .addCommand(uiCommand())
  .addCommand(deployCommand())
  .addCommand(historyCommand())
  .addCommand(rollbackCommand())
  .addCommand(runCommand())
  .addCommand(statusCommand())
  .addCommand(whyCommand())
  .addCommand(networkCommand())
  .addCommand(alertCommand())
  .addCommand(drainCommand())
  .addCommand(rebalanceCommand())
  .addCommand(connectCommand())
  .addCommand(tokenCommand())
  .addCommand(whoamiCommand())
  .addCommand(auditCommand())
  .addCommand(hostCommand())
  .addCommand(joinCommandCommand())
  .addCommand(rotateClusterKeyCommand())
  .addCommand(rotateNetworkKeysCommand())
  .addCommand(importCommand())
  .addCommand(pinCommand())
  .addCommand(backupCommand())
  .addCommand(restoreCommand())
  .addCommand(exportCommand())
  .addCommand(execCommand())
  .addCommand(signalCommand())
  .addCommand(portForwardCommand())
  .addCommand(pushCommand())
  .addCommand(doctorCommand())
  .addCommand(removeQueuesCommand())
  .addCommand(relayPortCommand(), { hidden: true })
  .addCommand(holdSocketCommand(), { hidden: true })
  .addCommand(proxyIpv6Command(), { hidden: true })
  .addCommand(resolveNamesCommand(), { hidden: true });

try {
  await program.parseAsync();
} catch (error) {
  console.error(`error: ${messageOf(error)}`);
  process.exitCode = 1;
}
