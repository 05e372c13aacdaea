import { spawn } from 'node:child_process';
import { z } from 'zod';
import type { RegistryLogin } from '../../core/protocol/agent.ts';
import { codeOf } from '../files.ts';
import { parseQuietly } from './formats.ts';

export const HELPER_TIMEOUT_MS = 15_000;
const LONGEST_OUTPUT = 64 * 1024;
const LONGEST_COMPLAINT = 200;
/** The protocol's own words for having nothing, and its user name for a secret that is an identity token. */
const NOTHING = 'credentials not found';
const TOKEN_USER = '<token>';

const Reply = z.object({ Username: z.string().default(''), Secret: z.string().default('') });

interface Outcome {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** Asks a `docker-credential-*` program on the PATH. The signal kills it. */
export async function askHelper(
  program: string,
  server: string,
  signal: AbortSignal,
): Promise<RegistryLogin | undefined> {
  const { code, stdout, stderr } = await run(program, server, signal);
  if (code !== 0) {
    if ((stdout + stderr).includes(NOTHING)) return undefined;
    // A reply that came before the failure would hold the secret.
    const complaint = (stderr.trim() || stdout.replace(/\{.*/s, '')).trim().slice(0, LONGEST_COMPLAINT);
    throw new Error(complaint || `it exited with ${code ?? 'a signal'}`);
  }
  const { Username, Secret } = parseQuietly(Reply, stdout.trim() || '{}', 'JSON with a Username and a Secret');
  if (Secret === '') return undefined;
  return Username === TOKEN_USER ? { identitytoken: Secret } : { username: Username, password: Secret };
}

function run(program: string, input: string, signal: AbortSignal): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    // In a group of its own, because a helper is often a script, and what hangs is its child.
    const child = spawn(program, ['get'], { detached: true });
    const output = { stdout: '', stderr: '' };
    const kill = (): void => {
      try {
        if (child.pid !== undefined) process.kill(-child.pid, 'SIGKILL');
      } catch {
        // The group had already gone.
      }
    };
    signal.addEventListener('abort', kill, { once: true });
    for (const name of ['stdout', 'stderr'] as const) {
      child[name].setEncoding('utf8').on('data', (text: string) => {
        output[name] = (output[name] + text).slice(0, LONGEST_OUTPUT);
      });
    }
    child.on('error', (error) => reject(codeOf(error) === 'ENOENT' ? new Error('it is not on the PATH') : error));
    child.on('close', (code) => resolve({ code, ...output }));
    // A helper need not read its input.
    child.stdin.on('error', () => {}).end(input);
  });
}
