import { constants } from 'node:fs';
import { open, realpath, stat } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import { messageOf } from '../../../core/util/log.ts';
import { TaskFailure } from '../../contracts/task.ts';
import { FetchFailure } from '../../engine/fetch-failure.ts';

export interface Archive {
  /** With no link left in it. */
  path: string;
  /** Changes when the file does. */
  version: string;
}

/** Links are followed, but not out of the folder. */
export async function findArchive(dir: string | undefined, name: string): Promise<Archive> {
  const refusal = (reason: string): TaskFailure => new TaskFailure(`cannot load ${name}: ${reason}`);
  const refuse = (error: unknown): never => {
    throw refusal(messageOf(error));
  };
  if (dir === undefined) throw refusal("this node's configuration has no load_dir");
  const root = await realpath(dir).catch(refuse);
  const path = await realpath(join(root, name)).catch(refuse);
  if (relative(root, path).split(sep)[0] === '..') throw refusal(`it leads out of load_dir, which is ${dir}`);
  const facts = await stat(path).catch(refuse);
  if (!facts.isFile()) throw refusal('it is not a file');
  return { path, version: JSON.stringify([path, facts.ino, facts.size, facts.ctimeMs]) };
}

/** Gives `send` the archive's bytes, and closes the file however much of it was taken. */
export async function readingArchive<T>(
  { path }: Archive,
  send: (content: (onProgress: () => void) => AsyncIterable<Buffer>) => Promise<T>,
): Promise<T> {
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW).catch((error) => {
    throw new FetchFailure(messageOf(error), 'lasting');
  });
  try {
    return await send(async function* (onProgress) {
      for await (const chunk of file.createReadStream({ autoClose: false })) {
        onProgress();
        yield chunk;
      }
    });
  } finally {
    await file.close();
  }
}

/** The names and IDs in what the engine printed of a load. */
export function loadedNames(printed: string): string[] {
  return [...printed.matchAll(/^Loaded image(?: ID)?: (\S+)$/gm)].flatMap(([, name]) => name ?? []);
}
