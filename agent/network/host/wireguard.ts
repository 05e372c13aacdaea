import { generateKeyPairSync } from 'node:crypto';
import { z } from 'zod';
import { DamagedDocument, readDocument, type StateStore } from '../../runtime/state-store.ts';
import { WIREGUARD_PREFIX } from '../names.ts';
import { run, runBatch, succeeds } from './commands.ts';
import type { Link } from './devices.ts';
import { setRelayRule } from './docker-chains.ts';
import { ENCRYPTED_VXLAN_PORT } from './plan.ts';

export const MESH_TABLE = 'inet starling-mesh';
export const ROUTING_TABLE = ENCRYPTED_VXLAN_PORT;
/** Minimal hosts have no /etc/protocols to look the name up in. */
const UDP = 17;
/** Sends an encrypted network's packets into WireGuard, even those for a peer's advertised address. */
export const ROUTING_RULE = `priority ${ROUTING_TABLE} ipproto ${UDP} dport ${ENCRYPTED_VXLAN_PORT} table ${ROUTING_TABLE}`;

const KeyPair = z.object({ privateKey: z.base64().length(44), publicKey: z.base64().length(44) });
export type KeyPair = z.infer<typeof KeyPair>;

/** The node's own. A new pair will do for one that was lost, as peers learn the public key from its description. */
export async function loadKeyPair(store: StateStore): Promise<KeyPair> {
  const saved = await readDocument(store, 'wireguard', KeyPair).catch((error) => {
    if (!(error instanceof DamagedDocument)) throw error;
  });
  if (saved) return saved;
  const { d = '', x = '' } = generateKeyPairSync('x25519').privateKey.export({ format: 'jwk' });
  const base64 = (key: string): string => Buffer.from(key, 'base64url').toString('base64');
  const pair = { privateKey: base64(d), publicKey: base64(x) };
  await store.write('wireguard', JSON.stringify(pair));
  return pair;
}

export async function removeWireGuard(links: Link[]): Promise<void> {
  await removeDevices(links);
  await setRelayRule(false);
  await succeeds('nft', [`delete table ${MESH_TABLE}`]);
}

/** wireguard-go ends when its device goes. */
export async function removeDevices(links: Link[]): Promise<void> {
  const devices = links.filter(({ ifname }) => ifname.startsWith(WIREGUARD_PREFIX));
  const rule = (await hasRule()) ? [`rule delete ${ROUTING_RULE}`] : [];
  await runBatch('ip', [...rule, ...devices.map(({ ifname }) => `link delete ${ifname}`)]);
}

export async function hasRule(): Promise<boolean> {
  return (await run('ip', ['rule', 'show'])).includes(`dport ${ENCRYPTED_VXLAN_PORT} lookup ${ROUTING_TABLE}`);
}
