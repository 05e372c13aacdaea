import type { Keyring } from '../../functions/cluster/keyring.ts';

export class MemoryKeyring implements Keyring {
  readonly keys = new Map<number, Buffer>();

  constructor(firstKey: Buffer) {
    this.keys.set(1, firstKey);
  }

  placeOf(): string {
    return 'memory';
  }

  async read(generation: number): Promise<Buffer | undefined> {
    return this.keys.get(generation);
  }

  async add(generation: number, key: Buffer): Promise<void> {
    if (!this.keys.has(generation)) this.keys.set(generation, key);
  }

  async retireBefore(generation: number): Promise<void> {
    this.keys.delete(generation - 1);
  }
}
