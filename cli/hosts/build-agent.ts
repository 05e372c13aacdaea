import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { appendFile, chmod, copyFile, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { z } from 'zod';
import { messageOf } from '../../core/util/log.ts';
import { AGENT_FILES, architectureIn, EXECUTABLE } from './agent-folder.ts';
import type { Architecture } from './inspect.ts';
import { cached, checksumOf, downloadNode, NODE_MIRROR } from './node-download.ts';
import { run } from './programs.ts';

/** The agent's code and what installs it. This path holds from the source and from a chunk of the bundle alike. */
export const KIT = fileURLToPath(new URL('../../dist/host', import.meta.url));
const KIT_FILES = ['main.cjs', 'parts.json', ...AGENT_FILES.filter((name) => name !== EXECUTABLE)];
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';

/** The agent's code, by file name. `main.cjs` loads each part when it is first needed. */
const Parts = z.record(z.string(), z.string());

export interface NodeFlags {
  /** A Node for the hosts, in place of this one or a download. */
  node?: string;
  nodeMirror?: string;
}

/** Gives a folder of the cache that holds the agent as one executable with Node inside, and what installs it. */
export async function buildAgent(architecture: Architecture, flags: NodeFlags): Promise<string> {
  if (!existsSync(KIT)) throw new Error(`${KIT} is missing. Run \`npm run build\`.`);
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'starling');
  const node = await nodeFor(architecture, flags, cache);
  const inputs = [node, ...KIT_FILES.map((name) => join(KIT, name))];
  const key = createHash('sha256').update((await Promise.all(inputs.map(checksumOf))).join());
  return cached(join(cache, `agent-${architecture}-${key.digest('hex').slice(0, 16)}`), (draft) => pack(node, draft));
}

async function nodeFor(architecture: Architecture, flags: NodeFlags, cache: string): Promise<string> {
  if (flags.node === undefined && isSelfContained() && (await fits(process.execPath, architecture))) {
    return process.execPath;
  }
  const node = flags.node ?? (await downloadNode(architecture, flags.nodeMirror ?? NODE_MIRROR, cache));
  if (await fits(node, architecture)) return node;
  throw new Error(
    `${node} is not a self-contained Node ${process.version} for Linux on ${architecture}. ` +
      `Use the one from ${NODE_MIRROR}/${process.version}/.`,
  );
}

/** Distributions split Node into libraries, which the host would lack. */
function isSelfContained(): boolean {
  const settings = Object.entries(process.config.variables);
  return !settings.some(([name, value]) => name.startsWith('node_shared') && String(value) === 'true');
}

async function fits(node: string, architecture: Architecture): Promise<boolean> {
  const bytes = await readFile(node).catch((error) => {
    throw new Error(`Cannot read Node: ${messageOf(error)}`);
  });
  const needs = [FUSE, process.version, 'GLIBC_2'];
  return architectureIn(bytes) === architecture && needs.every((mark) => bytes.includes(mark));
}

async function pack(node: string, folder: string): Promise<void> {
  for (const name of KIT_FILES) await copyFile(join(KIT, name), join(folder, name));
  const parts = Object.entries(Parts.parse(JSON.parse(await readFile(join(folder, 'parts.json'), 'utf8'))));
  for (const [name, code] of parts) await writeFile(join(folder, name), code);
  const assets = Object.fromEntries(parts.map(([name]) => [name, name]));
  // Relative, as the name goes into the executable and shows in stack traces.
  const settings = { main: 'main.cjs', assets, output: 'blob', disableExperimentalSEAWarning: true };
  await writeFile(join(folder, 'sea.json'), JSON.stringify(settings));
  await run(process.execPath, ['--experimental-sea-config', 'sea.json'], folder);
  const executable = join(folder, EXECUTABLE);
  await copyFile(node, executable);
  await chmod(executable, 0o755);
  await run(process.execPath, [process.argv[1] ?? '', 'host', 'embed-program', executable, join(folder, 'blob'), FUSE]);
  await appendFile(join(folder, 'NOTICES.txt'), await noticeOf(node));
  for (const name of await readdir(folder)) if (!AGENT_FILES.includes(name)) await rm(join(folder, name));
}

async function noticeOf(node: string): Promise<string> {
  const file = ['LICENSE', 'share/doc/nodejs/LICENSE'].map((path) => join(dirname(node), '..', path)).find(existsSync);
  const text = file ? await readFile(file, 'utf8') : `https://github.com/nodejs/node/blob/${process.version}/LICENSE\n`;
  return `Node.js ${process.version}\n\n${text}`;
}
