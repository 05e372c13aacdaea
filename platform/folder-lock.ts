import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { type FileHandle, mkdir, open, readdir, rm } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join, resolve } from 'node:path';

const LOCK_NAME = /^lock-[0-9a-z]{8}\.sock$/;
/** The smallest limit among the systems that Node runs on. Node cuts a longer path short without a word. */
const LONGEST_SOCKET_PATH = 103;

export class FolderInUse extends Error {}

/**
 * Makes the folder if need be and claims it, until the returned function is called or the process ends.
 *
 * A claim is a listening socket, so the kernel ends it however the process dies. Each claimant listens under a name
 * of its own before it looks for others, so two that start together cannot both win.
 */
export async function lockFolder(dir: string): Promise<() => Promise<void>> {
  await mkdir(dir, { recursive: true, mode: 0o700 });
  const folder = await open(dir, 'r');
  const ownName = `lock-${randomBytes(4).toString('hex')}.sock`;
  const server = createServer((connection) => connection.destroy()).unref();
  const release = async (): Promise<void> => {
    await new Promise((closed) => server.close(closed));
    await folder.close();
  };

  try {
    await once(server.listen(shortPath(dir, folder, ownName)), 'listening');
    for (const name of await readdir(dir)) {
      if (name === ownName || !LOCK_NAME.test(name)) continue;
      if (await isListening(shortPath(dir, folder, name))) {
        throw new FolderInUse(
          `${dir} is in use by another Starling process. Stop that one, or choose another --data-dir.`,
        );
      }
      await rm(join(dir, name), { force: true });
    }
  } catch (error) {
    await release();
    throw error;
  }
  return release;
}

/** A path to a socket in an open folder that is short enough to listen on or connect to. */
export function shortPath(dir: string, folder: FileHandle, name: string): string {
  const path = join(process.platform === 'linux' ? `/proc/self/fd/${folder.fd}` : resolve(dir), name);
  if (Buffer.byteLength(path) <= LONGEST_SOCKET_PATH) return path;
  throw new Error(`The path ${dir} is too long to hold a socket. Choose a shorter --data-dir.`);
}

export function isListening(path: string): Promise<boolean> {
  return new Promise((answer) => {
    const socket = connect(path, () => {
      socket.destroy();
      answer(true);
    });
    socket.on('error', ({ code }: NodeJS.ErrnoException) => answer(code !== 'ECONNREFUSED' && code !== 'ENOENT'));
  });
}
