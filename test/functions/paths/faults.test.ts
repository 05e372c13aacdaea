import { expect, test } from 'vitest';
import { type End, narrowPath, noPath } from '../../../functions/paths/faults.ts';

const PLAIN = { id: 'id', name: 'net', encrypted: false, ingress: false };
const ENCRYPTED = { ...PLAIN, encrypted: true };
const ends = (a: string, b: string): [End, End] => [
  { name: 'a', address: a, hears: false },
  { name: 'b', address: b, hears: false },
];

test.for([
  [PLAIN, '10.0.0.1', '10.0.0.2', 'Open UDP 4789 on a from b (10.0.0.2), and on b from a (10.0.0.1). If NAT'],
  [PLAIN, '203.0.113.1', '192.168.1.2', 'b (192.168.1.2) seems to be behind NAT'],
  [PLAIN, '192.168.1.2', '192.168.1.2', 'Both advertise 192.168.1.2'],
  [PLAIN, '10.0.0.1', '2001:db8::2', 'cannot join IPv4 to IPv6'],
  [{ ...PLAIN, ingress: true }, '100.64.0.1', '203.0.113.2', 'run `starling network encrypt-ingress`'],
  [ENCRYPTED, '10.0.0.1', '10.0.0.2', 'Open UDP 4790 on a from b (10.0.0.2), or on b from a (10.0.0.1).'],
  [ENCRYPTED, '192.168.1.2', '203.0.113.2', 'Open UDP 4790 on b from the public address of a.'],
] as const)('the fix for %o between %s and %s', ([network, a, b, fix]) => {
  expect(noPath(network, ends(a, b)).Fix).toContain(fix);
});

test.for([
  [PLAIN, '10.0.0.1', 1230],
  [PLAIN, '2001:db8::1', 1210],
  [ENCRYPTED, '10.0.0.1', 1170],
] as const)('the option that fits %o from %s is the MTU of the link', ([network, address, mtu]) => {
  expect(narrowPath(network, ends(address, address), mtu, 1390).Fix).toContain('driver.mtu=1280`');
});
