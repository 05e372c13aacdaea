import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join, relative } from 'node:path';
import { json } from 'node:stream/consumers';
import { build, type Plugin } from 'esbuild';
import { z } from 'zod';
import { digest } from '../../core/util/ids.ts';
import manifest from '../../package.json' with { type: 'json' };
import { lockFolder } from '../../platform/folder-lock.ts';
import { eventually, ROOT, run } from '../support/lab/index.ts';
import { Graph } from './graph-schema.ts';

const PLATFORM = join(ROOT, '.sst/platform');

export const REQUIRE_BANNER = `import { createRequire as __createRequire } from 'node:module';
const require = __createRequire(import.meta.url);
const __dirname = import.meta.dirname;`;

const Call = z.object({
  method: z.enum(['Provider.Aws.Bootstrap', 'Runtime.Build']),
  params: z.tuple([
    z.object({
      functionID: z.string().default(''),
      handler: z.string().default(''),
      copyFiles: Graph.shape.copiedFiles.default([]),
    }),
  ]),
});

type Packages = Pick<Graph, 'handlers' | 'copiedFiles'>;

/** Test files run side by side, in processes of their own. */
export async function exclusively(dir: string, step: () => Promise<void>): Promise<void> {
  const release = await eventually(`${dir} is free`, () => lockFolder(dir), 330_000);
  await step().finally(release);
}

/** Fills .sst with SST's components and their packages, unless it is up to date. Pulumi's engine is not needed. */
export function installPlatform(): Promise<void> {
  return exclusively(join(ROOT, '.sst'), installIfStale);
}

async function installIfStale(): Promise<void> {
  const stampFile = join(PLATFORM, 'installed-for');
  const stamp = digest(manifest.devDependencies.sst + (await readFile(join(ROOT, 'sst.config.ts'), 'utf8')));
  if (stamp === (await readFile(stampFile, 'utf8').catch(() => undefined))) return;
  await run([join(ROOT, 'node_modules/.bin/sst'), 'install', '--stage=test'], {
    cwd: ROOT,
    env: {
      SST_SKIP_DEPENDENCY_CHECK: '1',
      NO_BUN: '1',
      SST_TELEMETRY_DISABLED: '1',
      npm_config_ignore_scripts: 'true',
    },
    timeoutMs: 300_000,
  });
  await writeFile(stampFile, stamp);
}

/** What `sst deploy --stage STAGE` would make. */
export async function evaluate(stage: string): Promise<Graph> {
  // Inside the platform, so that the program finds the platform's packages.
  const work = await mkdtemp(join(PLATFORM, 'evaluation-'));
  const packages: Packages = { handlers: {}, copiedFiles: [] };
  const cli = createServer(async (request, response) => {
    const reply = await answerCall(await json(request), work, packages).catch((error: unknown) => ({
      error: String(error),
    }));
    response.end(JSON.stringify(reply));
  });
  try {
    await once(cli.listen(0, '127.0.0.1'), 'listening');
    const [program, result] = [join(work, 'program.mjs'), join(work, 'graph.json')];
    await bundleProgram(program, work);
    const SST_SERVER = `http://127.0.0.1:${(cli.address() as AddressInfo).port}`;
    await run([process.execPath, program, stage, result], { env: { SST_SERVER }, timeoutMs: 120_000 });
    return Graph.parse({ ...JSON.parse(await readFile(result, 'utf8')), ...packages });
  } finally {
    cli.close();
    await rm(work, { recursive: true });
  }
}

/** Stands in for the `sst` command, which the components call to find their bucket and to bundle a handler. */
async function answerCall(body: unknown, work: string, { handlers, copiedFiles }: Packages): Promise<object> {
  const { method, params } = Call.parse(body);
  if (method === 'Provider.Aws.Bootstrap') return { result: { asset: 'assets', state: 'state' } };
  const [{ functionID, handler, copyFiles }] = params;
  handlers[functionID] = handler;
  copiedFiles.push(...copyFiles.map(({ from, to }) => ({ from: relative(ROOT, from), to })));
  // No resource depends on what is in it. `bundlesOf` makes the real one.
  const out = await mkdtemp(join(work, 'bundle-'));
  await writeFile(join(out, 'bundle.mjs'), '');
  return { result: { out, handler: 'bundle.handler', errors: [], sourcemaps: [] } };
}

/** As the `sst` command does, which puts its imports before every file, a package's included. */
async function bundleProgram(outfile: string, work: string): Promise<void> {
  const paths = { root: ROOT, work, platform: PLATFORM, home: work };
  const globals = `import * as sst from ${JSON.stringify(join(PLATFORM, 'src/components/index.ts'))};
    import * as aws from '@pulumi/aws';
    import * as random from '@pulumi/random';`;
  const importGlobals: Plugin = {
    name: 'import-globals',
    setup: ({ onLoad }) =>
      onLoad({ filter: /\.[jt]s$/ }, async ({ path }) =>
        path.startsWith(PLATFORM)
          ? undefined
          : { contents: globals + (await readFile(path, 'utf8')), loader: 'default' },
      ),
  };
  await build({
    entryPoints: [join(import.meta.dirname, 'evaluate.mjs')],
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    external: ['@pulumi/*', '@pulumiverse/*', '@aws-sdk/*', 'undici', 'esbuild', 'archiver', 'glob', 'vite'],
    mainFields: ['module', 'main'],
    nodePaths: [join(PLATFORM, 'node_modules')],
    alias: { 'sst-platform': join(PLATFORM, 'src') },
    plugins: [importGlobals],
    inject: [join(PLATFORM, 'src/shim/run.js')],
    define: { $dev: 'false', $cli: JSON.stringify({ command: 'deploy', paths, state: { version: {} } }) },
    banner: { js: `${REQUIRE_BANNER}\nglobalThis.$app = {};` },
    logLevel: 'error',
  });
}
