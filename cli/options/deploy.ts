import { type Command, InvalidArgumentError, Option } from 'commander';
import { duration } from '../../core/driver/values.ts';
import { withClusterOptions } from './options.ts';

export const RESOLVE_IMAGE = ['always', 'changed', 'never'] as const;
export type ResolveImage = (typeof RESOLVE_IMAGE)[number];

/** What `deploy` and `rollback` share. */
export interface SharedFlags {
  dryRun?: boolean;
  detach?: boolean;
  /** In milliseconds. */
  timeout: number;
  withRegistryAuth?: boolean;
  json?: boolean;
}

export interface DeployFlags extends SharedFlags {
  file?: string[];
  profile?: string[];
  envFile?: string[];
  prune?: boolean;
  resolveImage: ResolveImage;
}

export interface RollbackFlags extends SharedFlags {
  to?: number;
  skipJobs?: boolean;
}

export function withSharedFlags(command: Command): Command {
  return withClusterOptions(
    command
      .option('--with-registry-auth', 'give the nodes your "docker login" for each image')
      .option('--dry-run', 'print the plan, and change nothing')
      .option('-d, --detach', 'exit once all is written; it still waits as depends_on asks')
      .addOption(
        new Option('--timeout <duration>', 'how long to wait for the services, and for another deploy before that')
          .argParser(timeoutOf)
          .default(600_000, '10m'),
      )
      .option('--json', 'print the result as JSON, and all else on standard error'),
  );
}

export function timeoutOf(text: string): number {
  const ms = duration.safeParse(/^\d+$/.test(text) ? `${text}s` : text).data;
  if (!ms) throw new InvalidArgumentError('Give a time above zero, such as 90s or 10m.');
  return ms;
}
