import { hash, randomInt } from 'node:crypto';
import { z } from 'zod';

export const ID_LENGTH = 25;

export const Id = z.string().regex(/^[0-9a-z]{25}$/, 'expected an ID of 25 lower-case letters and digits');

/** A whole number from 0 up to but not including `bound`. Passed in, so that a simulation can be replayed. */
export type Random = (bound: number) => number;

export const secureRandom: Random = (bound) => randomInt(bound);

const DIGITS = '0123456789abcdefghijklmnopqrstuvwxyz';

export function randomId(random: Random, length: number = ID_LENGTH): string {
  const codes: number[] = [];
  while (codes.length < length) codes.push(DIGITS.charCodeAt(random(DIGITS.length)));
  return String.fromCharCode(...codes);
}

/** 256 bits as 50 characters. The last ones are the evenly spread ones, so shorten it from the front. */
export function toBase36(bits: Buffer): string {
  return BigInt(`0x${bits.toString('hex')}`)
    .toString(36)
    .padStart(50, '0');
}

export function digest(content: string | Uint8Array): string {
  return toBase36(hash('sha256', content, 'buffer'));
}
