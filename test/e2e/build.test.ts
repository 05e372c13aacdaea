import { existsSync, statSync, watch } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, run } from '../support/lab/index.ts';

const build = (...parts: string[]) => run([process.execPath, 'scripts/build.mjs', ...parts], { cwd: ROOT });

test('no file comes and goes in the folders that a deploy may be copying during a build', async () => {
  await build('ui', 'host');
  const seen = new Set<string>();
  const watchers = ['dist/ui', 'dist/ui/assets', 'dist/host'].map((folder) =>
    watch(join(ROOT, folder), (_, name) => seen.add(join(folder, name ?? ''))),
  );
  try {
    await build('ui', 'host');
  } finally {
    for (const watcher of watchers) watcher.close();
  }
  expect(seen).toContain('dist/host/main.cjs');
  expect([...seen].filter((path) => !existsSync(join(ROOT, path)))).toEqual([]);
});

test.for(['starling', 'starling-agent'])('building %s again from the same source is no upgrade', async (command) => {
  const modified = () => statSync(join(ROOT, `dist/${command}.js`)).mtimeMs;
  await build(command);
  const before = modified();
  await build(command);
  expect(modified()).toBe(before);
});
