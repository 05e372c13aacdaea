import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type BuildOptions, build } from 'esbuild';
import { digest } from '../../core/util/ids.ts';
import manifest from '../../package.json' with { type: 'json' };
import { ROOT } from '../support/lab/index.ts';
import { evaluate, exclusively, installPlatform, REQUIRE_BANNER } from './graph.ts';
import { Graph } from './graph-schema.ts';

// Every suite on the AWS backend needs the graph and the bundles, so both are kept, under a hash of what makes them.

const CACHE = join(ROOT, 'node_modules/.cache/starling');
const KEEP_MS = 6 * 3600_000;
const NODE_BUNDLE = { absWorkingDir: ROOT, bundle: true, platform: 'node', format: 'esm' } as const;

/** What `sst deploy --stage STAGE` would make. */
export async function graphOf(stage: string): Promise<Graph> {
  const sources = await sourceOf({ entryPoints: ['test/infra/evaluate.mjs'] });
  const evaluator = await readFile(join(ROOT, 'test/infra/graph.ts'), 'utf8');
  const dir = await cached([stage, manifest.devDependencies.sst, sources, evaluator], async (into) => {
    await installPlatform();
    await writeFile(join(into, 'graph.json'), JSON.stringify(await evaluate(stage)));
  });
  return Graph.parse(JSON.parse(await readFile(join(dir, 'graph.json'), 'utf8')));
}

/** A folder with NAME.mjs for each function of the graph, with all of its packages inside, as SST bundles it. */
export async function bundlesOf({ handlers }: Graph): Promise<string> {
  const files = Object.entries(handlers).map(([name, handler]) => [name, handler.replace(/\.\w+$/, '.ts')]);
  const entryPoints = Object.fromEntries(files);
  const lockFile = await readFile(join(ROOT, 'package-lock.json'), 'utf8');
  return cached([JSON.stringify(handlers), await sourceOf({ entryPoints }), lockFile], async (outdir) => {
    await build({
      ...NODE_BUNDLE,
      entryPoints,
      outdir,
      outExtension: { '.js': '.mjs' },
      mainFields: ['module', 'main'],
      banner: { js: REQUIRE_BANNER },
    });
  });
}

/** All of the project's own code that these files reach. */
async function sourceOf({ entryPoints }: BuildOptions): Promise<string> {
  const { outputFiles } = await build({ ...NODE_BUNDLE, entryPoints, packages: 'external', outdir: '.', write: false });
  return outputFiles.map(({ text }) => text).join('');
}

export async function cached(inputs: string[], make: (into: string) => Promise<void>): Promise<string> {
  const dir = join(CACHE, digest(inputs.join('\0')).slice(-20));
  if (existsSync(dir)) return dir;
  await exclusively(CACHE, async () => {
    if (existsSync(dir)) return;
    await removeStale();
    const draft = `${dir}.draft`;
    await mkdir(draft, { recursive: true });
    await make(draft);
    await rename(draft, dir);
  });
  return dir;
}

async function removeStale(): Promise<void> {
  for (const entry of await readdir(CACHE, { withFileTypes: true })) {
    const path = join(CACHE, entry.name);
    if (entry.isDirectory() && Date.now() - (await stat(path)).mtimeMs > KEEP_MS) await rm(path, { recursive: true });
  }
}
