import { digest, ID_LENGTH } from '../util/ids.ts';

// `docker` sends the headers in its config to whichever daemon it calls, and prints its address in errors. So each
// gets one share of the token's secret, and neither share is of use without the other.

const HEADER_PREFIX = 'STRHALF-1-';
const HEADER_SHARE = new RegExp(`^${HEADER_PREFIX}([0-9a-z]{25})$`);
const PATH_SHARE = /^\/~([0-9a-z]{25})(?=\/)/;

export interface SplitToken {
  /** Follows the server's address, and so begins the path of every call. */
  path: string;
  bearer: string;
}

/** The same secret always splits the same way, so shells that share a config agree. */
export function splitSecret(secret: string): SplitToken {
  const pad = digest(`path share of ${secret}`).slice(-ID_LENGTH);
  return { path: `/~${pad}`, bearer: HEADER_PREFIX + subtract(pad, secret) };
}

export function isHalfToken(bearer: string): boolean {
  return HEADER_SHARE.test(bearer);
}

export function joinShares({ path, bearer }: SplitToken): string | undefined {
  const [pad, masked] = [PATH_SHARE.exec(path)?.[1], HEADER_SHARE.exec(bearer)?.[1]];
  return pad && masked && subtract(pad, masked);
}

export function withoutShare(path: string): string {
  return path.replace(PATH_SHARE, '');
}

/** Digit by digit, with no borrowing. Subtracting the result from `from` gives `digits` back. */
function subtract(from: string, digits: string): string {
  const at = (text: string, index: number): number => Number.parseInt(text.charAt(index), 36);
  return Array.from(from, (_, index) => ((at(from, index) - at(digits, index) + 36) % 36).toString(36)).join('');
}
