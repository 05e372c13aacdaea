import { readFile, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import type { Stack } from '../../../core/protocol/stacks.ts';
import { isDefined } from '../../../core/util/collections.ts';
import { decodeText } from '../../../core/util/text.ts';
import { readContents, Variables } from './contents.ts';
import { Findings } from './findings.ts';
import { reportLeftOut } from './left-out.ts';
import type { Project } from './project.ts';
import { composeConfig, findCompose } from './run-compose.ts';
import { projectName } from './scope.ts';
import { readSpellings } from './spellings.ts';
import { type Contents, translate } from './translate.ts';
import { readProject } from './unmapped-keys.ts';

const STDIN = '-';

const Answer = z.object({ services: z.object({ asking: z.object({ environment: Variables }) }) });

export interface StackSource {
  /** `-` is standard input. With none, Compose looks for its usual files. */
  files: string[];
  name: string;
  profiles: string[];
  envFiles: string[];
}

export interface ReadStack {
  stack: Stack;
  contents: Contents;
  warnings: string[];
}

/** Reads Compose files as a stack, with no engine and no cluster. Throws one error that lists every fault. */
export async function readStack(source: StackSource): Promise<ReadStack> {
  const { name, profiles, envFiles } = source;
  const { command, keepsUnused } = await findCompose();
  const compose = [...command, `--project-name=${projectName(name)}`, ...flags('env-file', envFiles)];
  const { files, input } = await takePipe(source.files);
  const reading = [...compose, ...flags('file', files), ...flags('profile', profiles)];
  const { output, remarks } = await composeConfig(keepsUnused ? [...reading, '--all-resources'] : reading, input);
  const findings = new Findings();
  for (const remark of remarks) findings.warn(`Compose: ${remark}`);

  const directory = resolve(dirname(files.find((file) => file !== STDIN) ?? STDIN));
  const scope = { stack: name, project: readProject(output, findings), directory, findings };
  if (!keepsUnused) reportLeftOut(scope, (await composeConfig(reading, input, '--no-interpolate')).output);
  const variables = await readVariables([...compose, `--project-directory=${directory}`], scope.project);
  const contents = {
    secret: await readContents(scope, 'secret', variables),
    config: await readContents(scope, 'config', variables),
  };
  const texts = await Promise.all(files.map((file) => (file === STDIN ? input : readFile(file).then(decodeText))));
  const stack = translate(scope, contents, readSpellings(texts));
  findings.throwFaults();
  return { stack, contents, warnings: findings.warnings };
}

/** A pipe, such as `-` or `<(envsubst < stack.yml)`, can be read only once, so Compose is handed its text. */
async function takePipe(given: string[]): Promise<{ files: string[]; input: string }> {
  // Compose reports a file that is missing.
  const kinds = await Promise.all(given.map((file) => stat(file).catch(() => undefined)));
  const [pipe, another] = given.filter((file, at) => file === STDIN || kinds[at]?.isFIFO() || kinds[at]?.isSocket());
  if (another) throw new Error(`Only one Compose file can be a pipe. Save ${another} to a file, and name that.`);
  if (!pipe) return { files: given, input: '' };
  const input = decodeText(await (pipe === STDIN ? buffer(process.stdin) : readFile(pipe)));
  return { files: given.map((file) => (file === pipe ? STDIN : file)), input };
}

function flags(name: string, values: string[]): string[] {
  return values.map((value) => `--${name}=${value}`);
}

/** Compose prints only the name of a secret's variable. It gives the value, from `.env` too, to a service that asks. */
async function readVariables(compose: string[], { secrets, configs }: Project): Promise<Variables> {
  const sources = [...Object.values(secrets ?? {}), ...Object.values(configs ?? {})];
  const environment = sources.map((source) => source.environment).filter(isDefined);
  if (environment.length === 0) return {};
  const asking = { image: 'none', environment: Object.fromEntries(environment.map((name) => [name, null])) };
  const { output } = await composeConfig([...compose, `--file=${STDIN}`], JSON.stringify({ services: { asking } }));
  return Answer.parse(output).services.asking.environment;
}
