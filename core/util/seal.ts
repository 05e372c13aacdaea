import { createCipheriv, createDecipheriv, hkdfSync } from 'node:crypto';
import type { Random } from './ids.ts';

const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** A key for one purpose, which opens nothing that was sealed for another. */
export const deriveKey = (root: Buffer, purpose: string): Buffer =>
  Buffer.from(hkdfSync('sha256', root, '', purpose, 32));

/** Nonce, ciphertext and tag. `place` says what the data is, and the result opens only as that. */
export function seal(key: Buffer, place: string, data: Buffer, random: Random): Buffer {
  const nonce = Buffer.from(Array.from({ length: NONCE_BYTES }, () => random(256)));
  const cipher = createCipheriv(CIPHER, key, nonce).setAAD(Buffer.from(place));
  return Buffer.concat([nonce, cipher.update(data), cipher.final(), cipher.getAuthTag()]);
}

/** Undefined if the key or the place is wrong, or the data is damaged. */
export function unseal(key: Buffer, place: string, sealed: Buffer): Buffer | undefined {
  try {
    const decipher = createDecipheriv(CIPHER, key, sealed.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(place)).setAuthTag(sealed.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  } catch {
    return undefined;
  }
}
