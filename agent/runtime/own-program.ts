import { isSea } from 'node:sea';

/** The words that run this program again. A single-file binary is its own script. */
export function ownProgram(): string[] {
  return isSea() ? [process.execPath] : process.argv.slice(0, 2);
}
