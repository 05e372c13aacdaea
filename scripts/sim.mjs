// Runs the fault simulator: `npm run sim -- --seed 7` replays one seed, and `--seed 1-10000` runs a range.
import { parseArgs } from 'node:util';
import { fail, run } from './setup.mjs';

const { seed } = parseArgs({ options: { seed: { type: 'string', default: '1-1000' } }, strict: false }).values;
if (!/^\d+(-\d+)?$/.test(seed)) fail('--seed takes a number, such as 7, or a range, such as 1-1000.');
process.exitCode = await run(['vitest', 'run', 'test/functions/app/faults.test.ts', '--reporter=dot'], {
  env: { STARLING_SEEDS: seed },
});
