import { z } from 'zod';
import type { AddressPool } from '../cluster/context.ts';
import { overlap, prefixOf, type Span, spanOf, toCidr } from './subnets.ts';

/** 512 subnets of 8,192 addresses, clear of the ranges that clouds and Docker use by default. */
export const DEFAULT_ADDRESS_POOL: AddressPool = { ranges: ['10.192.0.0/10'], subnetSize: 19 };

const WIDEST_PREFIX = 8;
const NARROWEST_PREFIX = 29;

/** This host, loopback, link-local, and multicast and above. */
const NOT_UNICAST = ['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16', '224.0.0.0/3'].map(spanOf);

/** What is wrong with this as a range of addresses for containers, if anything. */
export function faultOfRange(cidr: string): string | undefined {
  if (cidr.includes(':')) return `${cidr} is IPv6, and overlay networks are IPv4 only`;
  if (!z.cidrv4().safeParse(cidr).success) return `'${cidr}' is not a subnet such as 10.20.0.0/16`;
  const span: Span = spanOf(cidr);
  if (toCidr(span) !== cidr) return `${cidr} is not the start of a subnet; use ${toCidr(span)}`;
  if (prefixOf(span) < WIDEST_PREFIX || prefixOf(span) > NARROWEST_PREFIX) {
    return `${cidr} must have a prefix length from ${WIDEST_PREFIX} to ${NARROWEST_PREFIX}`;
  }
  return NOT_UNICAST.some((reserved) => overlap(reserved, span))
    ? `${cidr} holds addresses that no container can use; choose a private range`
    : undefined;
}

/** From an operator's settings: ranges separated by commas, and a prefix length. Either may be empty. */
export function parseAddressPool(list = '', size = ''): AddressPool {
  const given = list.split(',').flatMap((range) => range.trim() || []);
  const ranges = given.length > 0 ? given : DEFAULT_ADDRESS_POOL.ranges;
  const fault = ranges.map(faultOfRange).find(Boolean);
  if (fault) throw new Error(`the default address pool is wrong: ${fault}`);
  const shortest = Math.max(...ranges.map((range) => prefixOf(spanOf(range))));
  const subnetSize = size.trim() === '' ? DEFAULT_ADDRESS_POOL.subnetSize : Number(size);
  if (!Number.isInteger(subnetSize) || subnetSize < shortest || subnetSize > NARROWEST_PREFIX) {
    throw new Error(
      `the default address pool's mask length is ${size.trim() || subnetSize}; set it to a number from ${shortest} to ${NARROWEST_PREFIX}`,
    );
  }
  return { ranges, subnetSize };
}
