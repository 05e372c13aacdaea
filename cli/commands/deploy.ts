import { Command, InvalidArgumentError, Option } from 'commander';
import { type DeployFlags, RESOLVE_IMAGE, type RollbackFlags, withSharedFlags } from '../options/deploy.ts';

/** Loaded only when needed, so that the other commands start quickly. */
const load = (): Promise<typeof import('../deploy/run.ts')> => import('../deploy/run.ts');

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function deployCommand(): Command {
  const command = new Command('deploy')
    .description('deploy a Compose file as a stack; exits with 0 only once every service has converged')
    .argument('<stack>', "the stack's name")
    .option('-f, --file <file>', 'a Compose file, or - for standard input; repeat it to merge several', collect)
    .option('--profile <name>', 'a Compose profile to turn on; may be repeated', collect)
    .option('--env-file <file>', 'variables for the Compose file, in place of .env; may be repeated', collect)
    .option('--prune', 'remove the services, secrets and configs that the file no longer has')
    .addOption(
      new Option('--resolve-image <when>', "when to ask the registry for an image's digest")
        .choices(RESOLVE_IMAGE)
        .default('always'),
    );
  return withSharedFlags(command).action(async (stack: string, flags: DeployFlags) =>
    (await load()).runDeploy(stack, flags, command),
  );
}

export function rollbackCommand(): Command {
  const command = new Command('rollback')
    .description("restore an earlier release's services, secrets and configs, and remove those that it lacked")
    .argument('<stack>', "the stack's name")
    .option('--to <release>', 'its number; by default the last that succeeded before the current one', releaseNumber)
    .option('--skip-jobs', 'leave jobs as they are; otherwise one that differs is restored, and runs again');
  return withSharedFlags(command).action(async (stack: string, flags: RollbackFlags) =>
    (await load()).runRollback(stack, flags, command),
  );
}

function releaseNumber(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Give a number that "starling history" lists.');
  return Number(text);
}
