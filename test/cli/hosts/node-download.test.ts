import { once } from 'node:events';
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { folderFor } from '../../../cli/hosts/agent-folder.ts';
import { checksumOf, downloadNode } from '../../../cli/hosts/node-download.ts';
import { run } from '../../../cli/hosts/programs.ts';

const NAME = `node-${process.version}-linux-arm64`;

async function scratch() {
  const dir = await mkdtemp(join(tmpdir(), 'hosts-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  return dir;
}

/** Laid out as nodejs.org is, behind a redirect as mirrors often are. */
async function mirror(checksum?: string) {
  const dir = await scratch();
  await mkdir(join(dir, NAME, 'bin'), { recursive: true });
  for (const file of ['bin/node', 'LICENSE', 'README.md']) await writeFile(join(dir, NAME, file), `the ${file}`);
  await run('tar', ['-czf', `${NAME}.tar.gz`, NAME], dir);
  const line = `${checksum ?? (await checksumOf(join(dir, `${NAME}.tar.gz`)))}  ${NAME}.tar.gz`;
  await writeFile(join(dir, 'SHASUMS256.txt'), `${'1'.repeat(64)}  ${NAME}.tar.xz\n${line}\n`);
  const server = createServer(async ({ url = '' }, reply) => {
    const name = url.split(`/dist/${process.version}/`)[1];
    if (name) reply.writeHead(302, { location: `/${name}` }).end();
    else reply.end(await readFile(join(dir, url)));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return { server, url: `http://127.0.0.1:${server.address().port}/dist/`, cache: join(dir, 'cache') };
}

test('Node is downloaded once', async () => {
  const { server, url, cache } = await mirror();
  const node = await downloadNode('arm64', url, cache);
  expect(await readFile(node, 'utf8')).toBe('the bin/node');
  server.close();
  expect(await downloadNode('arm64', url, cache)).toBe(node);
});

test('a download that is not listed, or differs from its checksum, is not kept', async () => {
  const { url, cache } = await mirror('0'.repeat(64));
  await expect(downloadNode('arm64', url, cache)).rejects.toThrow(/does not match its checksum.*--node-mirror/);
  await expect(downloadNode('x64', url, cache)).rejects.toThrow('does not list it');
  expect(await readdir(cache)).toEqual([]);
});

test("an agent's folder is chosen by its executable's processor", async () => {
  const [x64, arm64] = [await scratch(), await scratch()];
  const header = (machine: string) => '\x7fELF'.padEnd(18, '\0') + machine;
  await writeFile(join(x64, 'starling-agent'), header('\x3e\0'), 'latin1');
  await writeFile(join(arm64, 'starling-agent'), header('\xb7\0'), 'latin1');
  expect(await folderFor('arm64', [x64, arm64])).toBe(arm64);
  await expect(folderFor('arm64', [x64])).rejects.toThrow('--arch arm64');
});
