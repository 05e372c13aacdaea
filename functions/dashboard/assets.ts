import { readFile } from 'node:fs/promises';
import { join } from 'node:path';

/** The built dashboard: a file's content by its path under /ui/, or undefined if there is no such file. */
export type Assets = (path: string) => Promise<Uint8Array<ArrayBuffer> | undefined>;

/** Reads nothing until a browser asks, so the dashboard adds nothing to a start. */
export function assetsIn(folder: string): Assets {
  return (path) =>
    readFile(join(folder, path)).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'ENOENT') throw error;
      return undefined;
    });
}
