// The tests that need no root and little time. Further arguments go to vitest.
import { installAndBuild, run } from './setup.mjs';

await installAndBuild();
process.exitCode = await run(['vitest', 'run', '--project=fast', '--maxWorkers=100%', ...process.argv.slice(2)]);
