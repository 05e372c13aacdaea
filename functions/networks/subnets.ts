import ipaddr from 'ipaddr.js';

/** An aligned run of IPv4 addresses, as numbers. */
export interface Span {
  first: number;
  size: number;
}

export const sizeOfPrefix = (prefix: number): number => 2 ** (32 - prefix);
export const prefixOf = ({ size }: Span): number => 32 - Math.log2(size);

export function toNumber(address: string): number {
  return ipaddr.IPv4.parse(address).octets.reduce((total, octet) => total * 256 + octet, 0);
}

export function toAddress(number: number): string {
  return [24, 16, 8, 0].map((shift) => (number >>> shift) & 255).join('.');
}

/** The network that a CIDR lies in. A bare address is a span of one. */
export function spanOf(cidr: string): Span {
  const size = sizeOfPrefix(Number(cidr.split('/')[1] ?? 32));
  const address = toNumber(withoutPrefix(cidr));
  return { first: address - (address % size), size };
}

export const toCidr = (span: Span): string => `${toAddress(span.first)}/${prefixOf(span)}`;
export const withoutPrefix = (cidr: string): string => cidr.replace(/\/.*/, '');
export const overlap = (a: Span, b: Span): boolean => a.first < b.first + b.size && b.first < a.first + a.size;
export const contains = (outer: Span, inner: Span): boolean => overlap(outer, inner) && outer.size >= inner.size;

/** The lowest subnet of this size in the pools that overlaps nothing in `taken`. */
export function firstFree(pools: Span[], size: number, taken: Span[]): Span | undefined {
  for (const pool of pools) {
    for (let first = pool.first; first + size <= pool.first + pool.size; ) {
      const obstacle = taken.find((span) => overlap(span, { first, size }));
      if (!obstacle) return { first, size };
      first = Math.max(first + size, obstacle.first + obstacle.size);
    }
  }
  return undefined;
}
