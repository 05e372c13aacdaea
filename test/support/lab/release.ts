import { mkdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { ROOT } from './built.ts';
import { run } from './process.ts';

const FIRST_RELEASE = 'ed54403';

/** The words that run each command. */
export interface Commands {
  starling: string[];
  agent: string[];
}

/** Builds the first release in a new folder, from this repository's history and with today's npm packages. */
export async function buildFirstRelease(dir: string): Promise<Commands> {
  await mkdir(dir);
  await run(['git', 'archive', `--output=${dir}/source.tar`, FIRST_RELEASE], { cwd: ROOT }).catch((cause) => {
    const fix = 'Run the tests in a git clone, after "git fetch --unshallow" if it is shallow.';
    throw new Error(`The first release, commit ${FIRST_RELEASE}, is not in this copy's history. ${fix}`, { cause });
  });
  await run(['tar', '-xf', 'source.tar'], { cwd: dir });
  await symlink(join(ROOT, 'node_modules'), join(dir, 'node_modules'));
  await run([process.execPath, 'scripts/build.mjs'], { cwd: dir, timeoutMs: 180_000 });
  return {
    starling: [process.execPath, join(dir, 'dist/starling.js')],
    agent: [process.execPath, join(dir, 'dist/starling-agent.js')],
  };
}
