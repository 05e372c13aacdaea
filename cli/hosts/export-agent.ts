import { copyFile, mkdir, rename } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { AGENT_FILES } from './agent-folder.ts';
import { buildAgent, type NodeFlags } from './build-agent.ts';
import type { Architecture } from './inspect.ts';
import { checksumOf } from './node-download.ts';
import { run } from './programs.ts';

export interface ExportFlags extends NodeFlags {
  arch: Architecture;
  out: string;
  archive?: string;
}

export async function exportAgent({ arch, out, archive, ...flags }: ExportFlags): Promise<void> {
  const built = await buildAgent(arch, flags);
  await mkdir(out, { recursive: true });
  for (const name of AGENT_FILES) {
    // By renaming, as an agent may be running from the folder.
    await copyFile(join(built, name), join(out, `${name}.new`));
    await rename(join(out, `${name}.new`), join(out, name));
  }
  console.log(`The agent for ${arch} is in ${out}.`);
  if (archive === undefined) return;
  await run('tar', ['-czf', resolve(archive), ...AGENT_FILES], built);
  console.log(`${archive} holds it too. Its SHA-256 is ${await checksumOf(archive)}.`);
}
