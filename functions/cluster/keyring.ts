export const CLUSTER_KEY_BYTES = 32;

/** Where cluster keys live, outside the tables. The first has generation 1, and each rotation adds one. */
export interface Keyring {
  /** For messages. */
  placeOf(generation: number): string;
  /** The caller checks that it is the key that the tables name. */
  read(generation: number): Promise<Buffer | undefined>;
  /** Does nothing if that generation has a key already. */
  add(generation: number, key: Buffer): Promise<void>;
  /** Destroys the key that this generation replaced. Safe to repeat. */
  retireBefore(generation: number): Promise<void>;
}
