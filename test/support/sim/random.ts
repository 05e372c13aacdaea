import { createHash } from 'node:crypto';
import type { Random } from '../../../core/util/ids.ts';

/** The same seed gives the same numbers. */
export function seededRandom(seed: number): Random {
  let block = createHash('sha512').update(String(seed)).digest();
  let used = 0;
  return (bound) => {
    if (used === block.length) {
      block = createHash('sha512').update(block).digest();
      used = 0;
    }
    used += 4;
    return block.readUInt32BE(used - 4) % bound;
  };
}
