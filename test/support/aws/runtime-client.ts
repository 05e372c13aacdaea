import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached } from '../../infra/deployment.ts';
import { ROOT, run } from '../lab/index.ts';
import type { LambdaRuntime } from './streaming-function.ts';

/** No dependency of the project, since its install scripts compile curl, which every `npm ci` would then have to do. */
const CLIENT = 'aws-lambda-ric@4.0.2';

/** `npm test` fetches it, where it has micromamba. */
const LAMBDA_NODE = join(ROOT, 'node_modules/.cache/starling-clients/node24/bin/node');

/** Lambda's own runtime client, unchanged, and the Node that Lambda runs it on. */
export async function lambdaRuntime(): Promise<LambdaRuntime> {
  const dir = await cached([CLIENT], async (cwd) => {
    const archive = await run(['npm', 'pack', '--silent', '--ignore-scripts', CLIENT], { cwd, timeoutMs: 120_000 });
    await run(['tar', '--extract', '--file', archive, '--strip-components=1', 'package/index.mjs'], { cwd });
    // It always loads its native add-on, but a streaming function on its HTTP client never calls that.
    await writeFile(join(cwd, 'rapid-client.node.json'), '{}');
  });
  const client = join(dir, 'index.mjs');
  if (existsSync(LAMBDA_NODE)) return { node: LAMBDA_NODE, client };
  process.stderr.write(`Skipped: Lambda's Node 24, which needs micromamba. The functions run on ${process.version}.\n`);
  return { node: process.execPath, client };
}
