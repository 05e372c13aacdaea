import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { Keyring } from '../../functions/cluster/keyring.ts';
import { readIfPresent, writePrivately } from '../../platform/files.ts';

/** `cluster.key`, and during a rotation the new key beside it, which takes its place at the end. */
export class FileKeyring implements Keyring {
  readonly #path: string;
  /** The folder's lock keeps other processes out. */
  readonly #inTurn = pLimit(1);

  constructor(dir: string) {
    this.#path = join(dir, 'cluster.key');
  }

  placeOf(generation: number): string {
    return `${this.#path} or ${this.#newPath(generation)}`;
  }

  read(generation: number): Promise<Buffer | undefined> {
    return this.#inTurn(async () => (await readIfPresent(this.#newPath(generation))) ?? readIfPresent(this.#path));
  }

  add(generation: number, key: Buffer): Promise<void> {
    return this.#inTurn(async () => {
      if (!existsSync(this.#newPath(generation))) await this.#write(this.#newPath(generation), key);
    });
  }

  retireBefore(generation: number): Promise<void> {
    return this.#inTurn(async () => {
      const key = await readIfPresent(this.#newPath(generation));
      if (!key) return;
      await this.#write(this.#path, key);
      await rm(this.#newPath(generation));
    });
  }

  #newPath(generation: number): string {
    return `${this.#path}.${generation}`;
  }

  /** One draft for all, so that the next write takes up a key that a crash has left in it. */
  #write(path: string, key: Buffer): Promise<void> {
    return writePrivately(path, key, `${this.#path}.tmp`);
  }
}
