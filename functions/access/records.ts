import { idOfSecret } from '../../core/protocol/credentials.ts';
import type { OperatorRole, PassKind, Scope } from '../http/action.ts';
import { nameKey } from '../store/names.ts';
import { type Partition, partition } from '../store/partition.ts';
import type { Commit, Ref } from '../store/store.ts';

export interface OperatorToken {
  /** The hash of the secret, or `idOfLimited` for a token with a scope or an expiry. */
  id: string;
  name: string;
  /** `read-only` is the older word for `viewer`. */
  role: OperatorRole | 'read-only';
  createdAt: number;
  scope?: Scope;
  expiresAt?: number;
}

export const tokens = partition<OperatorToken>('tokens');

/** A release that knows of no limits would ignore them, so it must not find such a token by its secret. */
export const idOfLimited = (secret: string): string => idOfSecret(`limited ${secret}`);

/** Each grant of stacks counts itself here, so that two cannot miss each other. No token's name has a colon. */
export const grantsKey: Ref<number> = { pk: nameKey('token', '').pk, sk: ':grants' };

/** In the auxiliary table: when each token was last used, by its ID. */
export const tokenUses = partition<number>('token-uses');

/** Lends a browser a token's rights, for as long as both last. */
interface Pass {
  /** Absent if the user of the server's socket asked for it. */
  tokenId?: string;
  expiresAt: number;
}

/** In the auxiliary table, by the hash of their secrets. */
export const passes: Record<PassKind, Partition<Pass>> = {
  link: partition('sign-in-links'),
  session: partition('sessions'),
};

export function addFirstAdmin(commit: Commit, secret: string, now: number): void {
  const id = idOfSecret(secret);
  commit.create(tokens.at(id), { id, name: 'first-admin', role: 'admin', createdAt: now });
  commit.create(nameKey('token', 'first-admin'), id);
}
