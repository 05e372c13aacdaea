// Bundles the commands and the dashboard into dist/. With arguments, builds only those named, the dashboard as `ui`
// and what `starling host` makes an agent's folder from as `host`.
import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { build } from 'esbuild';
import { dashboardFiles } from './build-ui.mjs';
import { agentParts, BUNDLE_OPTIONS, noticesOf, RULE } from './bundling.mjs';
import { ROOT } from './setup.mjs';

const CHUNKS = join(ROOT, 'dist/chunks');
/** Outside the folders that get packed or deployed, where a file that came and went would fail a copy. */
const DRAFTS = join(ROOT, 'dist/drafts');
/** Long enough for a command from an earlier build to finish starting. */
const KEEP_OLD_CHUNKS_MS = 5 * 60_000;

const COMMANDS = {
  // Split, so that `starling env` loads nothing of the server or the agent.
  starling: { splitting: true, chunkNames: 'chunks/[name]-[hash]' },
  // One file, to copy to a host.
  'starling-agent': {},
};

// Bundled CommonJS packages expect these.
const BANNER = `import { createRequire as __createRequire } from 'node:module';
const require = __createRequire(import.meta.url);
const __dirname = import.meta.dirname;`;

async function bundle(command) {
  const { outputFiles, metafile } = await build({
    ...BUNDLE_OPTIONS,
    entryPoints: [`cli/${command}.ts`],
    outdir: 'dist',
    format: 'esm',
    banner: { js: BANNER },
    write: false,
    ...COMMANDS[command],
  }).catch(() => process.exit(1));

  const isChunk = ({ path }) => dirname(path) === CHUNKS;
  for (const { path, text } of outputFiles.filter(isChunk)) await place(path, text, 0o644);
  const { path, text } = outputFiles.find((file) => !isChunk(file));
  const program = text.startsWith('#!') ? text : `#!/usr/bin/env node\n${text}`;
  // An agent takes a newer file for an upgrade, and replaces its resolver.
  if (program !== (await readFile(path, 'utf8').catch(() => undefined))) await place(path, program, 0o755);
  await place(join(ROOT, `dist/${command}.notices.txt`), await noticesOf(metafile), 0o644);
  if (outputFiles.some(isChunk)) await removeOldFiles(CHUNKS);
}

async function bundleDashboard() {
  for (const [path, content] of await dashboardFiles()) await place(join(ROOT, 'dist/ui', path), content, 0o644);
  await removeOldFiles(join(ROOT, 'dist/ui/assets'));
}

async function bundleForHosts() {
  const { parts, metafile } = await agentParts().catch(() => process.exit(1));
  await place(join(ROOT, 'dist/host/main.cjs'), await readFile(join(ROOT, 'scripts/load-parts.cjs')), 0o644);
  await place(join(ROOT, 'dist/host/parts.json'), JSON.stringify(parts), 0o644);
  await place(join(ROOT, 'dist/host/NOTICES.txt'), (await noticesOf(metafile)) + RULE, 0o644);
  for (const path of ['LICENSE', ...(await readdir(join(ROOT, 'packaging'))).map((name) => `packaging/${name}`)]) {
    const mode = path.endsWith('.sh') ? 0o755 : 0o644;
    await place(join(ROOT, 'dist/host', basename(path)), await readFile(join(ROOT, path)), mode);
  }
}

/** Renames the file into place, so that another build, or a command that is starting, never sees half of it. */
async function place(path, text, mode) {
  const draft = join(DRAFTS, randomUUID());
  await mkdir(dirname(path), { recursive: true });
  await writeFile(draft, text, { mode });
  await rename(draft, path);
}

async function removeOldFiles(folder) {
  for (const name of await readdir(folder)) {
    const chunk = await stat(join(folder, name)).catch(() => undefined);
    if (chunk && Date.now() - chunk.mtimeMs > KEEP_OLD_CHUNKS_MS) await rm(join(folder, name), { force: true });
  }
}

const OTHER_PARTS = { ui: bundleDashboard, host: bundleForHosts };
const named = process.argv.slice(2);
const parts = named.length > 0 ? named : Object.keys({ ...COMMANDS, ...OTHER_PARTS });
await mkdir(DRAFTS, { recursive: true });
await Promise.all(parts.map((part) => (OTHER_PARTS[part] ?? bundle)(part)));
