// From a fresh clone to a dashboard on a simulated cluster. It needs neither Docker nor root.
import { join } from 'node:path';
import { installAndBuild, ROOT, run } from './setup.mjs';

await installAndBuild('ui');
const { build } = await import('esbuild');
const outfile = join(ROOT, 'dist/demo/main.mjs');
const entryPoints = [join(ROOT, 'test/support/demo/main.ts')];
await build({ entryPoints, outfile, bundle: true, packages: 'external', platform: 'node', format: 'esm' });
process.exitCode = await run([process.execPath, outfile, ...process.argv.slice(2)]);
