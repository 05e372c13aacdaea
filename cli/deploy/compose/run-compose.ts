import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { parse } from 'yaml';
import { messageOf } from '../../../core/util/log.ts';
import { restoredVariables } from '../../env/docker-env.ts';

/** Some versions ask the engine about itself as they start. This leaves `DOCKER_HOST` as it is, for interpolation. */
const NO_ENGINE = ['--host', 'unix:///dev/null'];

const COMMANDS = [
  ['docker', ...NO_ENGINE, 'compose'],
  ['docker-compose', ...NO_ENGINE],
];

const INSTALL = 'Install it as https://docs.docker.com/compose/install/ describes. It needs no engine.';

interface Outcome {
  isOk: boolean;
  stdout: string;
  stderr: string;
}

async function run([program = '', ...args]: string[], input = ''): Promise<Outcome> {
  // `starling env` moves DOCKER_CONFIG, which is where the user's plugins are.
  const child = spawn(program, args, { env: { ...process.env, ...restoredVariables(process.env) } });
  // A program that exits without reading says why itself.
  child.stdin.on('error', () => {}).end(input);
  try {
    const [[status], stdout, stderr] = await Promise.all([
      once(child, 'close'),
      text(child.stdout),
      text(child.stderr),
    ]);
    return { isOk: status === 0, stdout, stderr };
  } catch (error) {
    return { isOk: false, stdout: '', stderr: messageOf(error) };
  }
}

interface Compose {
  command: string[];
  /** Whether it has `--all-resources`, which came with 2.27. */
  keepsUnused: boolean;
}

export async function findCompose(): Promise<Compose> {
  let old: string | undefined;
  for (const command of COMMANDS) {
    const { isOk, stdout } = await run([...command, 'version', '--short']);
    // A build from source has no number.
    const [version, major, minor] = /^v?(\d+)\.(\d+)\S*/.exec(stdout) ?? [];
    if (!isOk) continue;
    if (major !== '1') return { command, keepsUnused: major !== '2' || Number(minor) >= 27 };
    old = version;
  }
  const found = old ? `this machine has ${old}` : 'neither "docker compose" nor "docker-compose" runs on this machine';
  throw new Error(`Reading a Compose file takes Docker Compose 2 or later, and ${found}. ${INSTALL}`);
}

/** Compose logs a line such as `time="…" level=warning msg="…"`. */
function plainLines(stderr: string): string[] {
  return stderr
    .split('\n')
    .map((line) => /^time=.* msg="(.*)"$/.exec(line)?.[1]?.replace(/\\(["\\])/g, '$1') ?? line)
    .map((line) => line.trim())
    .filter((line) => line !== '' && !/`version` is obsolete/.test(line));
}

/** Compose quotes the part of an env file that it stumbles on, which may be a secret. */
function withoutValues(stderr: string): string {
  return stderr
    .replace(/unexpected character .*\\x00.*/s, 'it is UTF-16; save it as UTF-8')
    .replace(/unexpected character .* in variable name .*/s, 'expected NAME=value; quote a value of several lines')
    .replace(/unterminated quoted value .*/s, 'a quote before this line is never closed')
    .replace(/Invalid template: .*/s, 'a value has a stray $; put it in single quotes');
}

/** Runs `config`. Its YAML is read, as its JSON leaves out `x-cluster-spec`. */
export async function composeConfig(
  command: string[],
  input?: string,
  ...flags: string[]
): Promise<{ output: unknown; remarks: string[] }> {
  const { isOk, stdout, stderr } = await run([...command, 'config', ...flags], input);
  const remarks = plainLines(withoutValues(stderr));
  if (!isOk) throw new Error(['Compose cannot read the file:', ...remarks].join('\n  '));
  // Compose doubles every dollar sign, so that its output can be read again.
  return { output: parse(stdout.replaceAll('$$', '$'), { logLevel: 'error' }), remarks };
}
