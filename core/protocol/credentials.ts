import { digest, ID_LENGTH, type Random, randomId } from '../util/ids.ts';

/** A token tells its holder whom to trust as well as proving who they are. */
export interface Token {
  kind: 'join' | 'operator';
  /** The digest of the cluster's own certificate authority, or undefined when the system's roots apply. */
  pin: string | undefined;
  secret: string;
}

const PREFIXES = { join: 'SWMTKN', operator: 'STRTKN' } as const;
const NO_PIN = '0'.repeat(50);
const TOKEN = /^(SWMTKN|STRTKN)-1-([0-9a-z]{50})-([0-9a-z]{25})$/;

export function formatToken({ kind, pin, secret }: Token): string {
  return `${PREFIXES[kind]}-1-${pin ?? NO_PIN}-${secret}`;
}

export function parseToken(token: string): Token | undefined {
  const [, prefix, pin, secret] = TOKEN.exec(token.trim()) ?? [];
  if (secret === undefined) return undefined;
  return { kind: prefix === PREFIXES.join ? 'join' : 'operator', pin: pin === NO_PIN ? undefined : pin, secret };
}

export function pinOf(certificateDer: Uint8Array): string {
  return digest(certificateDer);
}

const NODE_SECRET_PREFIX = 'STRNODE-1-';

export function newNodeSecret(random: Random): string {
  return NODE_SECRET_PREFIX + randomId(random, 50);
}

export function isNodeSecret(credential: string): boolean {
  return credential.startsWith(NODE_SECRET_PREFIX);
}

/** A node's or an operator token's ID is the hash of its secret, so the table holds nothing that grants access. */
export function idOfSecret(secret: string): string {
  return digest(secret).slice(-ID_LENGTH);
}
