/** What a key is derived for. A rotation must know how to re-encrypt each kind, or it does not compile. */
export type Purpose = { kind: 'values' } | { kind: 'requests' } | { kind: 'tunnel'; id: string };

/** Gives base64. `place` says what the data is, and the result opens only as that. */
export type Seal = (place: string, data: Buffer) => string;

/** The only way to the cluster key for what the auxiliary table holds. */
export interface Sealer {
  /** `write` stores what it seals. It is called again if the key was replaced meanwhile, so it must be safe to repeat. */
  sealing(purpose: Purpose, write: (seal: Seal) => Promise<unknown>): Promise<void>;
  /** Undefined if no key opens it. */
  unseal(purpose: Purpose, place: string, sealed: string): Promise<Buffer | undefined>;
}
