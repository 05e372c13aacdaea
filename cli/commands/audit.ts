import { Command, InvalidArgumentError } from 'commander';
import { AUDIT_API, type AuditEntry, AuditPage, MAX_AUDIT_PAGE } from '../../core/protocol/audit.ts';
import { parseToken } from '../../core/protocol/credentials.ts';
import { type Cluster, call } from '../client/cluster.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { printable } from '../terminal/printable.ts';
import { table } from '../terminal/table.ts';

interface Filters {
  since?: number;
  until?: number;
  token?: string;
  stack?: string;
}

export function auditCommand(): Command {
  return withClusterOptions(
    new Command('audit'),
    "only the calls of the token with this name; or an operator's token for --server",
  )
    .description('list who changed what, and what was refused, oldest first')
    .option('--since <time>', 'from this time, such as 2026-01-31T09:00Z, or this long ago, such as 2h or 7d', momentOf)
    .option('--until <time>', 'up to this time', momentOf)
    .option('--stack <name>', "only this stack's")
    .option('--limit <count>', 'how many of the newest to show', countOf, 100)
    .option('--json', 'print JSON')
    .action(
      async ({ since, until, stack, limit, json }: Filters & { limit: number; json?: boolean }, command: Command) => {
        const token = takeTokenName(command);
        const entries = await readEntries(await clusterOf(command), { since, until, token, stack }, limit);
        console.log(json ? JSON.stringify(entries, null, 2) : table([HEADINGS, ...entries.map(rowOf)]));
        if (entries.length === limit) console.error(`These are the newest ${limit}. Raise --limit to see any older.`);
      },
    );
}

/** A name is a filter, and leaves the credential to the environment. A token itself is the credential, as elsewhere. */
function takeTokenName(command: Command): string | undefined {
  const { token } = command.opts<{ token?: string }>();
  if (token === undefined || command.getOptionValueSource('token') !== 'cli' || parseToken(token)) return undefined;
  command.setOptionValueWithSource('token', process.env.STARLING_TOKEN, 'env');
  return token;
}

async function readEntries(cluster: Cluster, filters: Filters, limit: number): Promise<AuditEntry[]> {
  const entries: AuditEntry[] = [];
  let after: string | undefined;
  do {
    const given = Object.entries({ ...filters, after, limit: Math.min(limit - entries.length, MAX_AUDIT_PAGE) });
    const query = new URLSearchParams();
    for (const [name, value] of given) if (value !== undefined) query.set(name, `${value}`);
    const page = await call(cluster, { path: `${AUDIT_API}?${query}` }, AuditPage);
    entries.push(...page.Entries);
    after = page.Next;
  } while (after !== undefined && entries.length < limit);
  return entries.reverse();
}

const HEADINGS = ['TIME', 'TOKEN', 'ADDRESS', 'ACTION', 'OBJECT', 'STACK', 'OUTCOME'];

function rowOf(entry: AuditEntry): string[] {
  const { Time, Token, Address, Action, Stack, Outcome, Status, Count } = entry;
  const object = Count === undefined ? entry.Object : `${Count} or more calls in this hour`;
  const outcome = Status === undefined ? Outcome : `${Outcome} (${Status})`;
  return [Time.replace(/\.\d+/, ''), Token, Address, Action, object, Stack, outcome].map((cell) =>
    printable(cell || '-'),
  );
}

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3600_000, d: 86_400_000 };

function momentOf(text: string): number {
  const [, amount, unit = ''] = /^(\d+)([smhd])$/.exec(text) ?? [];
  if (amount !== undefined) return Math.max(0, Date.now() - Number(amount) * (UNIT_MS[unit] ?? 0));
  const at = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text) : Number.NaN;
  if (at >= 0) return at;
  throw new InvalidArgumentError('Give a time such as 2026-01-31T09:00Z, or how long ago, such as 30m, 2h or 7d.');
}

function countOf(text: string): number {
  if (/^[1-9]\d{0,6}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 1 to 9999999.');
}
