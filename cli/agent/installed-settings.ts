import { spawnSync } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { isSea } from 'node:sea';
import { parseEnv } from 'node:util';
import type { Command } from 'commander';
import { decodeText } from '../../core/util/text.ts';
import { codeOf } from '../../platform/files.ts';

const DEFAULT_FILE = '/etc/starling-agent/agent.env';
const CONNECTION_VARIABLES = ['HTTPS_PROXY', 'NO_PROXY', 'https_proxy', 'no_proxy', 'NODE_EXTRA_CA_CERTS'];

/**
 * Fills in the options that were not given from the environment file of the installed service, so that a command run
 * by hand sees what the service sees. Gives the file, if it applies.
 */
export async function adoptInstalledSettings(program: Command, defaultDataDir: string): Promise<string | undefined> {
  const file = process.env.STARLING_ENV_FILE || DEFAULT_FILE;
  const content = await readFile(file).catch((error) => {
    if (codeOf(error) === 'ENOENT' && file === DEFAULT_FILE) return undefined;
    throw new Error(`Cannot read the service's settings in ${file} (${codeOf(error)}). Run this as root.`);
  });
  if (content === undefined) return undefined;
  const settings: NodeJS.ProcessEnv = { ...parseEnv(decodeText(content)) };
  const isGiven = (name: string): boolean => ['cli', 'env'].includes(program.getOptionValueSource(name) ?? '');
  // Another folder is another agent's.
  const itsDataDir = resolve(settings.STARLING_DATA_DIR || defaultDataDir);
  if (isGiven('dataDir') && resolve(program.getOptionValue('dataDir') || defaultDataDir) !== itsDataDir)
    return undefined;

  for (const option of program.options) {
    const [name, value] = [option.attributeName(), option.envVar && settings[option.envVar]];
    if (value && !isGiven(name)) program.setOptionValue(name, option.parseArg?.(value, undefined) ?? value);
  }
  for (const name of CONNECTION_VARIABLES) if (settings[name]) process.env[name] ||= settings[name];
  return file;
}

/** Runs this command again, for a variable that Node reads only as it starts. Gives the exit status. */
export function runAgain(): number {
  return spawnSync(process.execPath, process.argv.slice(isSea() ? 2 : 1), { stdio: 'inherit' }).status ?? 1;
}

/** A service that is still enabled would otherwise join again at the next boot. */
export async function forgetJoinToken(file: string): Promise<void> {
  await writeFile(file, (await readFile(file, 'utf8')).replace(/^\s*STARLING_JOIN_TOKEN=.*\r?\n?/gm, ''));
}
