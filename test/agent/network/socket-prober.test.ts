import { expect, test } from 'vitest';
import { wasSeenWithin } from '../../../agent/network/host/socket-prober.ts';

const mac = '02:42:0a:00:01:02';

test.for([
  ['a frame that has just come', { mac, master: 'br0', updated: 0 }, true],
  ['one that is under 3 s old', { mac, master: 'br0', updated: 2 }, true],
  ['one that may be 3.9 s old', { mac, master: 'br0', updated: 3 }, false],
  ["the tunnel's own entry, which no frame made", { mac, updated: 0 }, false],
  ["another peer's frame", { mac: '02:42:0a:00:01:03', master: 'br0', updated: 0 }, false],
])('whether a peer was heard within 3.3 s, given %s', ([, entry, isHeard]) => {
  expect(wasSeenWithin(JSON.stringify([entry]), mac, 3300)).toBe(isHeard);
});
