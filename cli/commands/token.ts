import { Command, InvalidArgumentError, Option } from 'commander';
import { z } from 'zod';
import { duration } from '../../core/driver/values.ts';
import { groupBy } from '../../core/util/collections.ts';
import { call } from '../client/cluster.ts';
import { removeEach } from '../client/remove-each.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { table } from '../terminal/table.ts';

const TOKENS = '/starling/tokens';

const Holder = z.object({
  Name: z.string(),
  Role: z.string(),
  Stacks: z.array(z.string()).optional(),
  Networks: z.array(z.string()).optional(),
  ExpiresAt: z.string().optional(),
});
const Listed = z.array(Holder.extend({ ID: z.string(), CreatedAt: z.string(), LastUsedAt: z.string().optional() }));
const Whoami = Holder.extend({ Actions: z.array(z.string()) });

interface CreateFlags {
  role: string;
  readOnly?: boolean;
  stack?: string[];
  network?: string[];
  expires?: number;
}

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

function secondsOf(text: string): number {
  const seconds = (duration.safeParse(text).data ?? 0) / 1000;
  if (seconds >= 1 && Number.isInteger(seconds)) return seconds;
  throw new InvalidArgumentError('Give whole seconds or more, with a unit, such as 90d, 12h or 30s.');
}

const toTheSecond = (time: string): string => time.replace(/\.\d+Z$/, 'Z');
const expiryOf = (time: string | undefined): string =>
  time === undefined ? 'never' : toTheSecond(time) + (Date.parse(time) <= Date.now() ? ' (expired)' : '');

function rowOf(token: z.infer<typeof Listed>[number]): string[] {
  const { ID, Name, Role, CreatedAt, Stacks, Networks, ExpiresAt, LastUsedAt } = token;
  const scope = [Stacks?.join(',') ?? '*', Networks?.join(',') || '-'];
  return [ID, Name, Role, toTheSecond(CreatedAt), ...scope, expiryOf(ExpiresAt), toTheSecond(LastUsedAt ?? '-')];
}

export function tokenCommand(): Command {
  const token = new Command('token').description("manage operators' tokens");

  withClusterOptions(token.command('create'))
    .description('make a token and print it; it is never shown again')
    .argument('<name>', 'who or what it is for')
    .addOption(
      new Option('--role <role>', 'a deployer changes only its stacks, and a viewer changes nothing')
        .choices(['admin', 'deployer', 'viewer'])
        .default('admin'),
    )
    .addOption(new Option('--read-only', 'the same as --role viewer').conflicts('role'))
    .option('--stack <name>', 'limit a deployer or a viewer to this stack; repeat it for more', collect)
    .option('--network <name>', 'share this network with those stacks; repeat it for more', collect)
    .option('--expires <duration>', 'end it after this long, such as 90d or 30s', secondsOf)
    .action(async (Name: string, { role, readOnly, stack, network, expires }: CreateFlags, command: Command) => {
      const Role = readOnly ? 'read-only' : role;
      const body = { Name, Role, Stacks: stack, Networks: network, ExpiresInSeconds: expires };
      const created = z.object({ Token: z.string() });
      console.log((await call(await clusterOf(command), { method: 'POST', path: TOKENS, body }, created)).Token);
    });

  withClusterOptions(token.command('ls').alias('list'))
    .description('list the tokens')
    .action(async (_flags: object, command: Command) => {
      const tokens = await call(await clusterOf(command), { path: TOKENS }, Listed);
      const head = ['ID', 'NAME', 'ROLE', 'CREATED', 'STACKS', 'NETWORKS', 'EXPIRES', 'LAST USED'];
      console.log(table([head, ...tokens.toSorted((a, b) => a.Name.localeCompare(b.Name)).map(rowOf)]));
    });

  withClusterOptions(token.command('rm').alias('remove'))
    .description('revoke tokens')
    .argument('<token...>', 'a name, an ID or the start of an ID')
    .action(async (references: string[], _flags: object, command: Command) =>
      removeEach(await clusterOf(command), TOKENS, references),
    );

  return token;
}

function whoamiText({ Name, Role, Stacks, Networks, ExpiresAt, Actions }: z.infer<typeof Whoami>): string {
  const byKind = groupBy(Actions, (action) => action.split('.')[0]);
  return table([
    ['Name:', Name],
    ['Role:', Role],
    ['Stacks:', Stacks?.join(', ') ?? 'all'],
    ...(Networks?.length ? [['Networks:', Networks.join(', ')]] : []),
    ['Expires:', expiryOf(ExpiresAt)],
    ...[...byKind.values()].map((actions, at) => [at === 0 ? 'Rights:' : '', actions.join(', ')]),
  ]);
}

export function whoamiCommand(): Command {
  return withClusterOptions(new Command('whoami'))
    .description('say whose token this is, and what it may do')
    .option('--json', 'print JSON')
    .action(async ({ json }: { json?: boolean }, command: Command) => {
      const holder = await call(await clusterOf(command), { path: '/starling/whoami' }, Whoami);
      console.log(json ? JSON.stringify(holder, null, 2) : whoamiText(holder));
    });
}
