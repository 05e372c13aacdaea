import { Command, Option } from 'commander';
import { Diagnosis, hasError } from '../../core/protocol/diagnosis.ts';
import { type Cluster, call, Refusal } from '../client/cluster.ts';
import { lastLines } from '../diagnosis/last-lines.ts';
import { diagnosisText } from '../diagnosis/text.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';

const TYPES = ['service', 'node', 'task'] as const;

export function whyCommand(): Command {
  return withClusterOptions(new Command('why'))
    .description('say what is wrong with a service, a task or a node, and what to do; exits with 1 if anything is')
    .argument('<name>', 'a name, an ID or the start of an ID; for a task, also SERVICE.SLOT')
    .addOption(new Option('--type <type>', 'what the name is of, if several things have it').choices(TYPES))
    .option('--json', 'print JSON')
    .action(async (name: string, { type, json }: { type?: Diagnosis['Type']; json?: boolean }, command: Command) => {
      const cluster = await clusterOf(command);
      const diagnosis = await find(cluster, name, type ? [type] : TYPES);
      const Problems = await Promise.all(
        diagnosis.Problems.map(async (problem) =>
          problem.Task?.HasLog ? { ...problem, ...(await lastLines(cluster, problem.Task.ID)) } : problem,
        ),
      );
      console.log(json ? JSON.stringify({ ...diagnosis, Problems }, null, 2) : diagnosisText(diagnosis, Problems));
      if (hasError(Problems)) process.exitCode = 1;
    });
}

/** A whole name outranks the start of an ID: `n1` may be both. */
async function find(cluster: Cluster, name: string, types: readonly Diagnosis['Type'][]): Promise<Diagnosis> {
  let byPrefix: Diagnosis | undefined;
  let ambiguity: Refusal | undefined;
  for (const type of /^\.*$/.test(name) ? [] : types) {
    if (type === 'task' && byPrefix) break;
    try {
      const found = await call(
        cluster,
        { path: `/starling/diagnosis/${type}s/${encodeURIComponent(name)}?probe=1` },
        Diagnosis,
      );
      if (found.Name === name || found.ID === name) return found;
      byPrefix ??= found;
    } catch (error) {
      if (!(error instanceof Refusal) || error.message.startsWith('page not found')) throw error;
      if (error.status === 400) ambiguity ??= error;
      else if (error.status !== 404) throw error;
    }
  }
  if (byPrefix) return byPrefix;
  const kinds = new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(types);
  throw (
    ambiguity ??
    new Error(`There is no ${kinds} "${name}". \`docker service ls\` and \`docker node ls\` list the names.`)
  );
}
