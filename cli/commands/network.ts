import { Command } from 'commander';
import pLimit from 'p-limit';
import { z } from 'zod';
import { NetworkCheck } from '../../core/protocol/network-check.ts';
import { type Cluster, call, Refusal } from '../client/cluster.ts';
import { checkText } from '../network/check-text.ts';
import { type Ask, planSwitchover, switchOver } from '../network/encrypt-ingress.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { confirm } from '../terminal/confirm.ts';

const NETWORKS_AT_ONCE = 4;
const NOTHING_TO_CHECK = 'No overlay network is on two nodes, so there is no path to check.';

const Networks = z.array(z.object({ Id: z.string(), Name: z.string(), Driver: z.string() }));

export function networkCommand(): Command {
  const check = withClusterOptions(new Command('check'))
    .description(
      'have the nodes probe each other across an overlay; exits with 1 if a path fails, ' +
        'and with 2 if a node could not be checked',
    )
    .argument('[network]', 'a name or an ID (default: every overlay that is on two nodes or more)')
    .option('--json', 'print JSON')
    .action(async (network: string | undefined, { json }: { json?: boolean }, command: Command) => {
      const cluster = await clusterOf(command);
      const checks = network === undefined ? await checkAll(cluster) : [await checkNamed(cluster, network)];
      console.log(json ? JSON.stringify(checks, null, 2) : checks.map(checkText).join('\n\n') || NOTHING_TO_CHECK);
      const results = checks.map(({ Result }) => Result);
      if (results.includes('broken')) process.exitCode = 1;
      else if (results.includes('incomplete')) process.exitCode = 2;
    });
  const encrypt = withClusterOptions(new Command('encrypt-ingress'))
    .description('replace the ingress network with an encrypted one; published ports close until new tasks run')
    .option('-y, --yes', 'do not ask')
    .action(async ({ yes }: { yes?: boolean }, command: Command) => encryptIngress(await clusterOf(command), yes));
  return new Command('network')
    .description('check overlay networks, and encrypt ingress')
    .addCommand(check)
    .addCommand(encrypt);
}

async function encryptIngress(cluster: Cluster, isConfirmed = false): Promise<void> {
  const ask: Ask = (route, reply) => call(cluster, route, reply);
  const switchover = await planSwitchover(ask);
  if (!switchover) return console.log('The ingress network is encrypted already.');
  const names = switchover.services.map(({ name }) => name).join(', ');
  if (names) {
    console.error(
      `This replaces the tasks of ${names}. Each service's ports are closed until its first new task runs.`,
    );
    console.error('If this command is interrupted, `docker service rollback` gives a service its ports back.');
    if (!isConfirmed) await confirm('Go on?', 'To go on, add --yes.');
  }
  await switchOver(ask, switchover);
  console.log(`The ingress network is encrypted.${names && ' `starling status` shows the updates.'}`);
}

async function checkNamed(cluster: Cluster, name: string): Promise<NetworkCheck> {
  // In a path, dots would name another route.
  const check = /^\.*$/.test(name) ? undefined : await checkIfThere(cluster, name);
  if (!check) throw new Error(`There is no network "${name}". \`docker network ls\` lists the names.`);
  return check;
}

async function checkAll(cluster: Cluster): Promise<NetworkCheck[]> {
  const overlays = (await call(cluster, { path: '/networks' }, Networks))
    .filter(({ Driver }) => Driver === 'overlay')
    .sort((a, b) => a.Name.localeCompare(b.Name));
  const checks = await pLimit(NETWORKS_AT_ONCE).map(overlays, ({ Id }) => checkIfThere(cluster, Id));
  return checks.flatMap((check) => (check && check.Nodes > 1 ? check : []));
}

async function checkIfThere(cluster: Cluster, reference: string): Promise<NetworkCheck | undefined> {
  const path = `/starling/networks/${encodeURIComponent(reference)}/check`;
  try {
    return await call(cluster, { method: 'POST', path }, NetworkCheck);
  } catch (error) {
    if (!(error instanceof Refusal) || error.status !== 404) throw error;
    if (!error.message.startsWith('page not found')) return undefined;
    throw new Error('The control plane is too old to check a network. Upgrade it.');
  }
}
