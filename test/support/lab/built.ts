import { fileURLToPath } from 'node:url';
import { run } from './process.ts';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

const builds = new Map<string, Promise<string[]>>();

/** Builds a command from the present source, once for each test file, and gives the words that run it. */
export function built(command: 'starling' | 'starling-agent'): Promise<string[]> {
  const build =
    builds.get(command) ??
    run([process.execPath, `${ROOT}scripts/build.mjs`, command]).then(() => [
      process.execPath,
      `${ROOT}dist/${command}.js`,
    ]);
  builds.set(command, build);
  return build;
}

/** Builds the agent's executable and its installer into a folder, as `starling host add --agent` takes it. */
export async function builtAgent(folder: string): Promise<string> {
  await run([process.execPath, `${ROOT}scripts/build-agent.mjs`, `--out=${folder}`], {
    env: { XDG_CACHE_HOME: `${folder}.cache` },
    timeoutMs: 170_000,
  });
  return folder;
}
