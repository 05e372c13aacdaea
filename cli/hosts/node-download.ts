import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../../core/util/log.ts';
import { hostOf, isLoopback } from '../../platform/hosts.ts';
import { HttpClient } from '../../platform/http-client.ts';
import type { Architecture } from './inspect.ts';
import { run } from './programs.ts';

export const NODE_MIRROR = 'https://nodejs.org/dist';
const TIMEOUT_MS = 15 * 60_000;
const MOST_REDIRECTS = 5;

export async function checksumOf(file: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  return hash.digest('hex');
}

/** Fills a folder of the cache unless it is there. Nobody sees half of it, and of two that race, either will do. */
export async function cached(folder: string, fill: (draft: string) => Promise<void>): Promise<string> {
  if (existsSync(folder)) return folder;
  await mkdir(dirname(folder), { recursive: true });
  const draft = await mkdtemp(`${folder}.draft-`);
  try {
    await fill(draft);
    await rename(draft, folder).catch((error) => {
      if (!existsSync(folder)) throw error;
    });
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return folder;
}

/** Gives the path of this version of Node for Linux. Only the same version is sure to read what this one packs. */
export async function downloadNode(architecture: Architecture, mirror: string, cache: string): Promise<string> {
  const name = `node-${process.version}-linux-${architecture}`;
  const release = `${mirror.replace(/\/+$/, '')}/${process.version}`;
  const folder = await cached(join(cache, name), async (draft) => {
    const lines = (await text(await get(`${release}/SHASUMS256.txt`))).split('\n');
    const expected = lines.find((line) => line.endsWith(`  ${name}.tar.gz`))?.slice(0, 64);
    if (expected === undefined) throw new Error('SHASUMS256.txt does not list it');
    const archive = join(draft, 'node.tar.gz');
    await pipeline(await get(`${release}/${name}.tar.gz`), createWriteStream(archive));
    if ((await checksumOf(archive)) !== expected) throw new Error('it does not match its checksum');
    await run('tar', ['-xzf', 'node.tar.gz', '--strip-components=1', `${name}/bin/node`, `${name}/LICENSE`], draft);
    await rm(archive);
  }).catch((error) => {
    throw new Error(
      `Cannot download ${name}.tar.gz: ${messageOf(error)}. ` +
        'Name another source with --node-mirror, or give --agent a folder that `starling host build-agent` made.',
    );
  });
  return join(folder, 'bin/node');
}

async function get(address: string, redirects = 0): Promise<IncomingMessage> {
  const url = new URL(address);
  // The checksums come the same way, so only TLS vouches for them.
  if (url.protocol !== 'https:' && !isLoopback(hostOf(url))) throw new Error(`${url.origin} is not HTTPS`);
  const call = { signal: AbortSignal.timeout(TIMEOUT_MS), isRepeatable: false };
  const reply = await new HttpClient(new URL(url.origin)).open(url.pathname + url.search, call);
  if (reply.statusCode === 200) return reply;
  reply.destroy();
  const { location } = reply.headers;
  if (location && redirects < MOST_REDIRECTS) return get(new URL(location, url).href, redirects + 1);
  throw new Error(`${url.origin}${url.pathname} answered with status ${reply.statusCode}`);
}
