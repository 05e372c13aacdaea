import { cp, mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';
import { issueCertificate } from '../../../infra/local/certificates.ts';
import { bundlesOf, graphOf } from '../../infra/deployment.ts';
import type { Graph } from '../../infra/graph-schema.ts';
import { type Lab, type Process, ROOT, run } from '../lab/index.ts';
import type { Controls } from './emulator.ts';
import { post } from './http.ts';
import { lambdaRuntime } from './runtime-client.ts';

/** The emulator, in a lab's hub. Its output is the log of all the functions. */
export class EmulatedAws {
  private constructor(
    readonly graph: Graph,
    readonly process: Process,
    private readonly dir: string,
  ) {}

  /** Each stage has its own cluster key and first token. */
  static async start({ hub, authority, trust }: Lab, port: number, stage: string): Promise<EmulatedAws> {
    const dir = join(hub.dir, `aws-${stage}`);
    await mkdir(dir);
    const graph = await graphOf(stage);
    await cp(await bundlesOf(graph), join(dir, 'bundles'), { recursive: true });
    // The graph may have come from the cache, in which case nothing has built them.
    await run([process.execPath, 'scripts/build.mjs', 'ui'], { cwd: ROOT });
    for (const { from, to } of graph.copiedFiles)
      await cp(join(ROOT, from), join(dir, 'bundles', to), { recursive: true });
    const { cert, key } = await issueCertificate(authority, [hub.address]);
    const files = { 'cert.pem': cert, 'key.pem': key, 'graph.json': JSON.stringify(graph) };
    for (const [name, content] of Object.entries(files)) await writeFile(join(dir, name), content);

    // The emulator finds its packages through this link, which the functions' bundles cannot see.
    await mkdir(join(dir, 'tools'));
    await symlink(join(ROOT, 'node_modules'), join(dir, 'tools/node_modules'));
    await build({
      absWorkingDir: import.meta.dirname,
      entryPoints: { 'tools/emulator': 'emulator.ts', runtime: 'runtime.ts' },
      outdir: dir,
      outExtension: { '.js': '.mjs' },
      bundle: true,
      packages: 'external',
      platform: 'node',
      format: 'esm',
    });

    const { node, client } = await lambdaRuntime();
    const command = [process.execPath, 'tools/emulator.mjs', hub.address, String(port), node, client];
    const emulator = hub.spawn(command, { cwd: dir, env: trust, holdInput: true });
    await emulator.waitFor(/^ready$/m, 120_000);
    return new EmulatedAws(graph, emulator, dir);
  }

  /** The one that the deployment prints. */
  get adminToken(): string {
    return /STARLING_TOKEN=(\S+)/.exec(String(this.graph.outputs.next))?.[1] ?? '';
  }

  /** The calls that a function's policy refused. A function may get over one, so no test need have noticed. */
  get denials(): string[] {
    return this.process.stderr.match(/^IAM denies (?!node ).*/gm) ?? [];
  }

  async control<Name extends keyof Controls>(
    ...order: [Name, ...Parameters<Controls[Name]>]
  ): Promise<Awaited<ReturnType<Controls[Name]>>> {
    const options = { socketPath: join(this.dir, 'control.sock'), agent: false };
    return JSON.parse((await post(options, JSON.stringify(order))).body);
  }
}
