// From a fresh clone to figures. `npm run bench` runs every benchmark, and `npm run bench -- NAME FLAGS` runs one.
import { availableParallelism, cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { unpackClients } from './clients.mjs';
import { CAN_RUN_ENGINES, fail, installAndBuild, ROOT, run } from './setup.mjs';
import { installSystemPackages } from './system-packages.mjs';

/** These run the built server, with simulated nodes in a second process. */
const withFleet = (folder) => async (flags) => {
  const { build } = await import('esbuild');
  const outdir = join(ROOT, 'node_modules/.cache/starling-bench', folder);
  const entryPoints = ['main', 'nodes'].map((name) => join(ROOT, `test/bench/${folder}/${name}.ts`));
  const output = { outdir, outExtension: { '.js': '.mjs' }, format: 'esm' };
  await build({ entryPoints, ...output, bundle: true, packages: 'external', platform: 'node' });
  return run([process.execPath, join(outdir, 'main.mjs'), ...flags]);
};

/** These use the tests' labs and simulator, and so the tests' runner. */
const underVitest = (file) => (flags) =>
  run(['vitest', 'run', '--reporter=dot', '--disable-console-intercept'], {
    env: {
      STARLING_BENCH: `test/bench/${file}.ts`,
      STARLING_BENCH_FLAGS: JSON.stringify(flags),
      // Figures must not depend on whether `npm test` has unpacked a later engine.
      STARLING_TEST_ENGINE: process.env.STARLING_TEST_ENGINE ?? 'system',
    },
  });

const BENCHMARKS = {
  swarm: underVitest('versus-swarm'),
  latency: underVitest('latency'),
  rollout: underVitest('rollout'),
  resolver: underVitest('resolver'),
  tunnel: underVitest('tunnel'),
  overlay: underVitest('overlay'),
  agent: underVitest('idle-agent'),
  lambda: underVitest('lambda'),
  bill: underVitest('idle-bill'),
  dynamodb: underVitest('dynamodb'),
  counts: underVitest('counts'),
  plan: underVitest('plan'),
  dashboard: underVitest('dashboard'),
  churn: underVitest('churn/main'),
  scale: withFleet('scale'),
  services: withFleet('services'),
  'swarm-listing': underVitest('swarm-listing'),
};

const [name, ...flags] = process.argv.slice(2);
if (name !== undefined && !Object.hasOwn(BENCHMARKS, name)) {
  fail(`There is no benchmark "${name}". Name one of ${Object.keys(BENCHMARKS).join(', ')}, or none to run them all.`);
}

await installAndBuild();
await installSystemPackages();
if (CAN_RUN_ENGINES) await unpackClients();

const memory = `${Math.round(totalmem() / 2 ** 30)} GB`;
console.log(`${cpus()[0]?.model}, ${availableParallelism()} cores, ${memory}, Node ${process.versions.node}`);
const failed = [];
for (const each of name === undefined ? Object.keys(BENCHMARKS) : [name]) {
  console.log(`\n> ${each}`);
  if ((await BENCHMARKS[each](flags)) !== 0) failed.push(each);
}
if (failed.length > 0) fail(`Failed: ${failed.join(', ')}.`);
