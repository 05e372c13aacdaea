import { WIREGUARD_PORT } from '../../../core/protocol/overlay-wire.ts';
import type { PeerStatus } from '../mesh/contact.ts';
import type { MeshPeer, Roster } from '../mesh/roster.ts';
import type { KeyPair } from './wireguard.ts';

interface DumpedPeer extends Omit<PeerStatus, 'mtu'> {
  presharedKey: string;
  allowed: string[];
}

/** What `wg show DEVICE dump` says. */
export interface Dump {
  publicKey: string;
  port: number;
  /** By public key. */
  peers: Map<string, DumpedPeer>;
}

export function parseDump(text: string): Dump {
  const [[, publicKey = '', port] = [], ...rows] = text
    .trim()
    .split('\n')
    .map((line) => line.split('\t'));
  const peers = rows.map(
    ([key = '', presharedKey = '', endpoint, allowed = '', , received, sent, keepalive]): [string, DumpedPeer] => [
      key,
      {
        presharedKey,
        endpoint: endpoint === '(none)' ? undefined : endpoint,
        allowed: allowed === '(none)' ? [] : allowed.split(','),
        received: Number(received),
        sent: Number(sent),
        isKeptAlive: keepalive !== 'off',
      },
    ],
  );
  return { publicKey, port: Number(port), peers: new Map(peers) };
}

/**
 * The text for `wg addconf`, and the keys of the peers to remove. They name only what differs, since setting a port or a
 * peer again loses packets. A path that has been found stays. A new preshared key is first used at the next handshake.
 */
export function configurationChanges(
  dump: Dump,
  { privateKey, publicKey }: KeyPair,
  roster: Roster,
  presharedKey: string,
): { additions: string; removals: string[] } {
  const isSetUp = dump.publicKey === publicKey && dump.port === WIREGUARD_PORT;
  const sections = [...roster.peers.values()].map((peer) =>
    peerSection(peer, dump.peers.get(peer.publicKey), presharedKey),
  );
  return {
    additions: [
      isSetUp ? '' : `[Interface]\nPrivateKey = ${privateKey}\nListenPort = ${WIREGUARD_PORT}\n`,
      ...sections,
    ].join(''),
    removals: [...dump.peers.keys()].filter((key) => !roster.peers.has(key)),
  };
}

function peerSection(peer: MeshPeer, found: DumpedPeer | undefined, presharedKey: string): string {
  const { publicKey, path, guess, allowed } = peer;
  const isSame = found?.presharedKey === presharedKey && found.allowed.toSorted().join() === allowed.toSorted().join();
  // A peer that is not probed gets its advertised address again when that changes, as its allowed IPs then do.
  const isUnplaced = path !== 'theirs' && (found?.endpoint === undefined || (path === 'fixed' && !isSame));
  const endpoint = isUnplaced && guess !== undefined ? `Endpoint = ${guess}\n` : '';
  if (isSame && endpoint === '') return '';
  return `[Peer]\nPublicKey = ${publicKey}\nPresharedKey = ${presharedKey}\nAllowedIPs = ${allowed.join(', ')}\n${endpoint}`;
}
