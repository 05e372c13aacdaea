import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, statSync } from 'node:fs';
import { chmod, type FileHandle, mkdir, open } from 'node:fs/promises';
import type { Server } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { shortPath } from '../../platform/folder-lock.ts';

// A companion is the agent's own program, run again to do one thing that must outlive the agent. It listens on a socket
// in the data folder, and removing that socket dismisses it, so nobody needs to remember its process ID.

const CHECK_EVERY_MS = 500;
const START_TIMEOUT_MS = 20_000;

/** The companion's end. It takes the socket over from any predecessor, tells its starter, and waits to be dismissed. */
export async function listenUntilDismissed(server: Server, dir: string, socket: string): Promise<void> {
  // From here the paths are short, however long the folder's is.
  process.chdir(dir);
  rmSync(socket, { force: true });
  await once(server.listen(socket), 'listening');
  const inodeNow = (): bigint | undefined => statSync(socket, { bigint: true, throwIfNoEntry: false })?.ino;
  const inode = inodeNow();
  console.log('listening');
  // The server is never closed: that would unlink the path, which may by now be a successor's.
  while (inode !== undefined && inodeNow() === inode) await sleep(CHECK_EVERY_MS);
}

/** Resolves once the companion listens. With `brief`, there is a channel for messages and sockets until then. */
export async function startCompanion(
  title: string,
  [command = '', ...args]: string[],
  brief?: (companion: ChildProcess) => void,
): Promise<void> {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(STARLING|AWS)_/.test(name)));
  const stdio = ['ignore', 'pipe', 'pipe', brief ? 'ipc' : 'ignore'] as const;
  const companion = spawn(command, args, { detached: true, env, stdio: [...stdio] });
  const { stdout, stderr } = companion;
  const timer = setTimeout(() => companion.kill('SIGKILL'), START_TIMEOUT_MS);
  try {
    const failure = Promise.all([stderr && text(stderr), once(companion, 'exit')]).then(
      ([complaint, [code, signal]]) => {
        throw new Error(`${title} did not start: ${complaint?.trim() || `it ended with ${signal ?? code}`}`);
      },
    );
    brief?.(companion);
    await Promise.race([stdout && once(stdout, 'data'), failure]);
  } finally {
    clearTimeout(timer);
    for (const stream of [stdout, stderr]) stream?.destroy();
    if (companion.connected) companion.disconnect();
    companion.unref();
  }
}

/** A folder for a companion's sockets, which no other user can enter. */
export class CompanionFolder {
  readonly path: string;
  #handle: FileHandle | undefined;

  constructor(path: string) {
    this.path = path;
  }

  /** Makes the folder if need be. The path that it gives is short enough for a socket, and lasts until `close`. */
  async reach(name: string): Promise<string> {
    if (this.#handle === undefined) {
      await mkdir(this.path, { recursive: true, mode: 0o700 });
      await chmod(this.path, 0o700);
      this.#handle = await open(this.path, 'r');
    }
    return shortPath(this.path, this.#handle, name);
  }

  async close(): Promise<void> {
    await this.#handle?.close();
    this.#handle = undefined;
  }
}
