import { mkdir, readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { writePrivately } from '../../platform/files.ts';

/** The files are private, since a service's variables often hold passwords. A link is replaced, and never followed. */
export async function writeFolder(folder: string, files: Map<string, Buffer>, overwrites = false): Promise<void> {
  const names = [...files.keys()].map((name) => basename(name));
  const twin = names.find((name, at) => names.findIndex((each) => each.toLowerCase() === name.toLowerCase()) !== at);
  if (twin && process.platform !== 'linux') {
    throw new Error(`${twin} differs from another file only in letter case. Export this stack on Linux.`);
  }
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const wanted = new Set(names.map((name) => name.toLowerCase()));
  const taken = (await readdir(folder)).filter((name) => wanted.has(name.toLowerCase()));
  if (taken.length > 0 && !overwrites) {
    throw new Error(`${folder} already has ${taken.join(', ')}. Name another folder with --output, or add --force.`);
  }
  for (const [name, content] of files) await writePrivately(join(folder, name), content);
}
