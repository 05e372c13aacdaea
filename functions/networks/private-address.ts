import ipaddr from 'ipaddr.js';

const PRIVATE_RANGES = ['private', 'carrierGradeNat', 'uniqueLocal', 'linkLocal', 'loopback'];

/** Whether the internet has no route to the address. */
export const isPrivate = (address: string): boolean => PRIVATE_RANGES.includes(ipaddr.process(address).range());
