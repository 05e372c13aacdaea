import { open, readFile, rename } from 'node:fs/promises';
import { dirname } from 'node:path';

export function codeOf(error: unknown): unknown {
  return error instanceof Error && 'code' in error ? error.code : undefined;
}

export async function readIfPresent(path: string): Promise<Buffer | undefined> {
  try {
    return await readFile(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** For the owner's eyes only. After a crash the file is whole, or as it was before. */
export async function writePrivately(
  path: string,
  content: string | Buffer,
  draft = `${path}.${process.pid}.tmp`,
): Promise<void> {
  const file = await open(draft, 'w', 0o600);
  await file
    .writeFile(content)
    .then(() => file.sync())
    .finally(() => file.close());
  await rename(draft, path);
  if (process.platform === 'win32') return;
  const folder = await open(dirname(path), 'r');
  await folder.sync().finally(() => folder.close());
}
