import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readdir, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { openDataFolder } from '../../../agent/runtime/data-folder.ts';
import { lockFolder } from '../../../platform/folder-lock.ts';

let dir: string;
beforeEach(async () => {
  dir = await mkdtemp(join(tmpdir(), 'agent-'));
});
afterEach(() => rm(dir, { recursive: true }));

test('documents are private, outlive the agent and read the same after an editor has saved them', async () => {
  const first = await openDataFolder(dir);
  await first.write('identity', '{}');
  await first.close();
  expect((await stat(join(dir, 'identity.json'))).mode & 0o777).toBe(0o600);
  await writeFile(join(dir, 'format'), '\uFEFF1\r\n');
  await writeFile(join(dir, 'server.json'), '\uFEFF[]');
  const second = await openDataFolder(dir);
  expect([await second.read('identity'), await second.read('server'), await second.read('tasks')]).toEqual([
    '{}',
    '[]',
    undefined,
  ]);
  await second.close();
});

test('a newer format is refused, and the folder is left as it was', async () => {
  await writeFile(join(dir, 'format'), '2\n');
  await expect(openDataFolder(dir)).rejects.toThrow('has format 2, and this agent reads format 1. Upgrade');
  expect(await readdir(dir)).toEqual(['format']);
});

test('a folder has one holder at a time, however long its path', async () => {
  const deep = process.platform === 'linux' ? join(dir, 'x'.repeat(200)) : dir;
  const unlock = await lockFolder(deep);
  await expect(lockFolder(deep)).rejects.toThrow('is in use by another Starling process');
  await unlock();
  await (await lockFolder(deep))();
  expect(await readdir(deep)).toEqual([]);
});

test('of several that start together, no two get the folder', async () => {
  const claims = await Promise.allSettled(Array.from({ length: 8 }, () => lockFolder(dir)));
  const unlocks = claims.flatMap((claim) => (claim.status === 'fulfilled' ? [claim.value] : []));
  await Promise.all(unlocks.map((unlock) => unlock()));
  expect(unlocks.length).toBeLessThanOrEqual(1);
});

test('a holder that was killed holds nothing', async () => {
  const hold = "require('net').createServer().listen('lock-00000000.sock', () => console.log('held'))";
  const holder = spawn(process.execPath, ['-e', hold], { cwd: dir, timeout: 10_000 });
  await once(holder.stdout, 'data');
  await expect(lockFolder(dir)).rejects.toThrow('in use');
  holder.kill('SIGKILL');
  await once(holder, 'exit');
  await (await lockFolder(dir))();
  expect(await readdir(dir)).toEqual([]);
});
