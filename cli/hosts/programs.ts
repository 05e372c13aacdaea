import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { codeOf } from '../../platform/files.ts';
import { printable } from '../terminal/printable.ts';

export interface Outcome {
  /** Null when a signal ended the program. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export type Input = string | Buffer | Readable;

/** Runs a program of this machine, with no shell. */
export async function attempt(program: string, args: string[], input: Input = '', cwd?: string): Promise<Outcome> {
  const child = spawn(program, args, { cwd });
  // A program that ends early says why itself.
  child.stdin.on('error', () => {});
  if (typeof input === 'string' || Buffer.isBuffer(input)) child.stdin.end(input);
  else input.on('error', () => child.stdin.end()).pipe(child.stdin);
  try {
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
    return { code, stdout, stderr };
  } catch (error) {
    throw codeOf(error) === 'ENOENT'
      ? new Error(`This needs ${program}, which is not on the PATH. Install it.`)
      : error;
  }
}

export async function run(program: string, args: string[], cwd?: string): Promise<void> {
  const outcome = await attempt(program, args, '', cwd);
  if (outcome.code !== 0) throw new Error(`${program} failed: ${wordsOf(outcome)}`);
}

/** All that a program printed, made safe for a terminal. */
export function wordsOf({ code, stdout, stderr }: Outcome): string {
  const lines = `${stdout}\n${stderr}`.split(/\r?\n/).filter((line) => line.trim() !== '');
  return lines.map(printable).join('\n') || `It ended with ${code === null ? 'a signal' : `status ${code}`}.`;
}
