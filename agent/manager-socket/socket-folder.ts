import { once } from 'node:events';
import { chmod, chown, readdir, rm, rmdir, stat } from 'node:fs/promises';
import type { Server } from 'node:net';
import { join, resolve } from 'node:path';
import { isListening } from '../../platform/folder-lock.ts';
import { CompanionFolder, startCompanion } from '../runtime/companion.ts';
import { ownProgram } from '../runtime/own-program.ts';
import { folderOf, type Grant, grantIn } from './access.ts';
import { AGENT_SOCKET, HELD_SOCKET, HOLD_COMMAND } from './holder.ts';

/** The agent's end of the holder: a folder that no other user can enter, with the holder's socket and the agent's. */
export class SocketFolder {
  readonly heldSocket: string;
  readonly #dataDir: string;
  readonly #folder: CompanionFolder;
  readonly #program: string[];

  constructor(dataDir: string, program: string[] = ownProgram(), name = '') {
    this.#dataDir = dataDir;
    this.#folder = new CompanionFolder(resolve(dataDir, 'socket', name));
    this.#program = program;
    this.heldSocket = join(this.#folder.path, HELD_SOCKET);
  }

  /** A service's folder, inside this one. */
  of(grant: Grant): SocketFolder {
    return new SocketFolder(this.#dataDir, this.#program, folderOf(grant));
  }

  /** Those that have a folder inside this one. */
  async grants(): Promise<Grant[]> {
    const names = await readdir(this.#folder.path).catch((error) => {
      if (error.code === 'ENOENT') return [];
      throw error;
    });
    return names.flatMap((name) => grantIn(name) ?? []);
  }

  /** Whether a holder was started and never dismissed. It may have died since. */
  wasHeld(): Promise<boolean> {
    return stat(this.heldSocket).then(
      () => true,
      () => false,
    );
  }

  async isHeld(): Promise<boolean> {
    return isListening(await this.#folder.reach(HELD_SOCKET));
  }

  /** The caller holds the data folder's lock, so a socket already there was left by an agent that died. */
  async listen(server: Server): Promise<void> {
    const path = await this.#folder.reach(AGENT_SOCKET);
    await rm(path, { force: true });
    await once(server.listen(path), 'listening');
  }

  /** In a container, the socket is open to the same users as the engine's would be. */
  async startHolder(engineSocket: string): Promise<void> {
    const { mode, gid } = await stat(engineSocket);
    await this.#folder.reach(HELD_SOCKET);
    await this.dismissHolder();
    await startCompanion("the socket's holder", [...this.#program, HOLD_COMMAND, this.#folder.path]);
    // An agent that is not root may not be in that group. The socket then keeps the agent's.
    await chown(this.heldSocket, -1, gid).catch(() => undefined);
    await chmod(this.heldSocket, mode & 0o777);
  }

  /** The holder sees that its socket has gone, and exits. */
  dismissHolder(): Promise<void> {
    return rm(this.heldSocket, { force: true });
  }

  /** For a node that leaves. Whatever else is in the folder stays, and the folder with it. */
  async remove(): Promise<void> {
    for (const grant of await this.grants()) await this.of(grant).remove();
    await this.dismissHolder();
    await rm(join(this.#folder.path, AGENT_SOCKET), { force: true });
    await rmdir(this.#folder.path).catch(() => undefined);
  }

  /** Call once the server has closed, as that unlinks its path. */
  close(): Promise<void> {
    return this.#folder.close();
  }
}
