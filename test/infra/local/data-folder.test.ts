import { chmod, mkdtemp, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openDataFolder } from '../../../infra/local/data-folder.ts';

const NOW = Date.UTC(2030, 0, 1);
const modeOf = async (path: string) => ((await stat(path)).mode & 0o7777).toString(8);

async function folder(mode: number, ...files: string[]) {
  const dir = await mkdtemp('/tmp/starling-');
  onTestFinished(() => rm(dir, { recursive: true }));
  for (const name of files) await writeFile(join(dir, name), '');
  await chmod(dir, mode);
  return dir;
}

async function visit(dir: string) {
  const { release, keyring, authority } = await openDataFolder(dir, NOW);
  await release();
  return { clusterKey: await keyring.read(1), authority };
}

test('an empty folder becomes private, and keeps its keys from one start to the next', async () => {
  const dir = await folder(0o777);
  const keys = await visit(dir);
  expect(await modeOf(dir)).toBe('700');
  expect(await visit(dir)).toEqual(keys);
  expect((await visit(await folder(0o700))).clusterKey).not.toEqual(keys.clusterKey);
});

test('a folder that holds other things keeps its mode, and the tables are still private', async () => {
  const dir = await folder(0o755, 'notes.txt');
  await visit(dir);
  expect([await modeOf(dir), await modeOf(join(dir, 'tables'))]).toEqual(['755', '700']);
});

test('a folder that every user shares is refused, and left as it was', async () => {
  const dir = await folder(0o1777);
  await expect(visit(dir)).rejects.toThrow('Any user can write');
  expect(await modeOf(dir)).toBe('1777');
});

test.each(['cluster.key', 'ca.key', 'ca.pem'])('a lost %s is never replaced', async (name) => {
  const dir = await folder(0o700);
  await visit(dir);
  await rm(join(dir, name));
  await expect(visit(dir)).rejects.toThrow(`${name} is missing`);
});

test('a cluster key that was cut short is refused', async () => {
  await expect(visit(await folder(0o700, 'cluster.key'))).rejects.toThrow('damaged');
});
