// From a fresh clone to a verdict. Further arguments go to vitest.
import { unpackClients } from './clients.mjs';
import { unpackEngines } from './engines.mjs';
import { CAN_RUN_ENGINES, fail, installAndBuild, run } from './setup.mjs';
import { installSystemPackages } from './system-packages.mjs';

await installAndBuild();
await installSystemPackages();
if (CAN_RUN_ENGINES) {
  await unpackClients();
  await unpackEngines();
}

// Every check runs, so that one run shows every fault.
const failed = [];
for (const check of [
  ['biome', 'check', '.'],
  ['knip'],
  ['npm', 'run', 'lint:imports'],
  ['npm', 'run', 'typecheck'],
  ['vitest', 'run', ...process.argv.slice(2)],
]) {
  console.error(`\n> ${check.join(' ')}`);
  if ((await run(check)) !== 0) failed.push(check.join(' '));
}
if (failed.length > 0) fail(`Failed: ${failed.join(', ')}.`);
