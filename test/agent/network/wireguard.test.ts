import { expect, test } from 'vitest';
import { encryptedEnds } from '../../../agent/network/host/tunnel-ends.ts';
import { configurationChanges, parseDump } from '../../../agent/network/host/wireguard-config.ts';
import { planRoster } from '../../../agent/network/mesh/roster.ts';
import type { Peer } from '../../../core/protocol/networks.ts';
import { viewOf } from '../../support/network-views.ts';
import { publicKeyOf } from '../../support/sim/data-plane.ts';

const OWN = '192.168.1.2';
const KEYS = { privateKey: 'private', publicKey: publicKeyOf(9) };

const peerOf = (at: number, address: string, isOld = false): Peer => ({
  ...{ nodeId: `n${at}`, address, overlayAddress: `10.0.0.${at}`, publicKey: publicKeyOf(at) },
  mesh: isOld ? undefined : {},
});

function endsOf(...peers: Peer[]) {
  const views = [viewOf('net', 1, { encrypted: true, peers })];
  return peers.map(encryptedEnds({ views, tasks: [], presharedKey: 'key' }, OWN));
}

test('an advertised address is accepted inside WireGuard only from the one peer that can own it', () => {
  const ends = endsOf(
    peerOf(1, '10.1.0.1'),
    peerOf(2, '10.1.0.2'),
    peerOf(3, '10.1.0.2', true),
    peerOf(4, OWN),
    peerOf(5, '248.1.1.2'),
    peerOf(6, '10.1.0.6'),
    peerOf(7, '10.1.0.6'),
    peerOf(8, '2001:db8::8', true),
  );
  expect(ends.map((end) => end && `${end.address} from ${end.neighbour?.sources}`)).toEqual([
    '248.1.1.2 from 248.1.1.2,10.1.0.1',
    '248.2.2.3 from 248.2.2.3',
    '10.1.0.2 from 248.3.3.4,10.1.0.2',
    '248.4.4.5 from 248.4.4.5',
    '248.5.5.6 from 248.5.5.6',
    '248.6.6.7 from 248.6.6.7',
    '248.7.7.8 from 248.7.7.8',
    undefined,
  ]);
});

test('only what differs is configured, and a path that was found is kept through a change of key', () => {
  const neighbours = endsOf(peerOf(1, '10.1.0.1')).flatMap((end) => end?.neighbour ?? []);
  const roster = planRoster({ ...KEYS, addresses: [OWN] }, neighbours, undefined);
  const dump = parseDump(
    [
      `private\t${KEYS.publicKey}\t4790\toff`,
      `${publicKeyOf(1)}\tkey\t203.0.113.7:61000\t10.1.0.1/32,248.1.1.2/32\t0\t5\t6\t20`,
      `${publicKeyOf(2)}\tkey\t(none)\t(none)\t0\t0\t0\toff`,
    ].join('\n'),
  );
  expect(configurationChanges(dump, KEYS, roster, 'key')).toEqual({ additions: '', removals: [publicKeyOf(2)] });
  const { additions } = configurationChanges(dump, KEYS, roster, 'next');
  expect(additions).toContain('PresharedKey = next');
  expect(additions).not.toMatch(/Endpoint|ListenPort/);
  const fresh = configurationChanges(parseDump('(none)\t(none)\t0\toff'), KEYS, roster, 'key');
  expect(fresh.additions).toMatch(/ListenPort = 4790.*Endpoint = 10.1.0.1:4790/s);
});
