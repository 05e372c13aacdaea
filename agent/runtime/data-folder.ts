import { rm, rmdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { decodeText } from '../../core/util/text.ts';
import { readIfPresent, writePrivately } from '../../platform/files.ts';
import { lockFolder } from '../../platform/folder-lock.ts';
import { DOCUMENT_NAMES, type StateStore } from './state-store.ts';

const FORMAT = 1;

export interface DataFolder extends StateStore {
  close(): Promise<void>;
}

/** Makes the folder if need be, and holds it against other agents until it is closed. */
export async function openDataFolder(dir: string): Promise<DataFolder> {
  const unlock = await lockFolder(dir);
  try {
    await checkFormat(join(dir, 'format'));
  } catch (error) {
    await unlock();
    throw error;
  }
  return {
    read: viewDataFolder(dir).read,
    write: (name, content) => replaceFile(join(dir, `${name}.json`), content),
    close: unlock,
  };
}

/** For reading alone, so it needs no lock, and no folder. */
export function viewDataFolder(dir: string): StateStore {
  return {
    read: (name) => readText(join(dir, `${name}.json`)),
    write: () => Promise.reject(new Error(`${dir} is open for reading only`)),
  };
}

export async function isDataFolder(dir: string): Promise<boolean> {
  return (await readText(join(dir, 'format'))) !== undefined;
}

/** Deletes the agent's own files by name, and never descends: anything may be mounted below. Says if the folder went. */
export async function eraseDataFolder(dir: string): Promise<boolean> {
  const unlock = await lockFolder(dir);
  try {
    // The identity is needed to leave, so it goes after the rest.
    for (const name of [...DOCUMENT_NAMES.filter((each) => each !== 'identity'), 'identity']) {
      for (const suffix of ['.json.new', '.json']) await rm(join(dir, name + suffix), { force: true });
    }
    await rm(join(dir, 'format'), { force: true });
  } finally {
    await unlock();
  }
  return rmdir(dir).then(
    () => true,
    () => false,
  );
}

async function checkFormat(path: string): Promise<void> {
  const found = (await readText(path))?.trim();
  if (found === undefined) return replaceFile(path, `${FORMAT}\n`);
  if (found === String(FORMAT)) return;
  throw new Error(
    Number(found) > FORMAT
      ? `${dirname(path)} has format ${found}, and this agent reads format ${FORMAT}. Upgrade starling-agent.`
      : `${path} does not hold a format version. Check that --data-dir names an agent's folder.`,
  );
}

async function readText(path: string): Promise<string | undefined> {
  const content = await readIfPresent(path);
  return content && decodeText(content);
}

/** The folder's lock lets the draft have a fixed name, so that crashes leave no more than one. */
function replaceFile(path: string, content: string): Promise<void> {
  return writePrivately(path, content, `${path}.new`);
}
