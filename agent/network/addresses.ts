import ipaddr from 'ipaddr.js';
import type { Lease } from '../../core/protocol/networks.ts';
import { sum } from '../../core/util/collections.ts';
import type { NetworkRecord } from './records.ts';

/** The addresses that the node may give to tasks, whether or not it has. */
export function usableAddresses({ lease, returning }: NetworkRecord): string[] {
  if (lease === undefined || returning?.isWhole) return [];
  return lease.blocks.filter(({ index }) => !returning?.blocks.includes(index)).flatMap(({ addresses }) => addresses);
}

/** Addresses go round in turn, so that one is not reused while others may still take it for the old task's. */
export function chooseAddress(record: NetworkRecord, previous: string | undefined): string | undefined {
  const usable = usableAddresses(record);
  const taken = new Set(Object.values(record.addresses));
  const next = previous === undefined ? 0 : usable.indexOf(previous) + 1;
  return [...usable.slice(next), ...usable.slice(0, next)].find((address) => !taken.has(address));
}

/** The empty blocks that the lease can do without, and still hold `needed` addresses. */
export function spareBlocks({ blocks }: Lease, used: string[], needed: number): number[] {
  const taken = new Set(used);
  let capacity = sum(blocks, ({ addresses }) => addresses.length);
  const spare = [];
  for (const { index, addresses } of blocks.slice(1).toReversed()) {
    if (addresses.some((address) => taken.has(address)) || capacity - addresses.length < needed) continue;
    capacity -= addresses.length;
    spare.push(index);
  }
  return spare;
}

export function isWithin(address: string, range: string | undefined): boolean {
  if (range === undefined || !ipaddr.IPv4.isValidFourPartDecimal(address)) return false;
  return ipaddr.IPv4.parse(address).match(ipaddr.IPv4.parseCIDR(range));
}
