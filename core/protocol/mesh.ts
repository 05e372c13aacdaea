import { z } from 'zod';
import { count, text } from '../engine/scalars.ts';
import { Id } from '../util/ids.ts';

// How the nodes of encrypted networks find each other through NAT. The control plane only says who is who and which
// nodes relay. The agents find the paths.

const Address = z.union([z.ipv4(), z.ipv6()]);

export const MAX_RELAYS = 5;

/** Node numbers run from 1 to this: the hosts of a /8. */
export const LAST_NODE_NUMBER = 2 ** 24 - 2;

export const MeshNode = z.object({
  nodeId: Id,
  publicKey: text,
  /** The advertised one, and then one of the other IP version if the node has both. */
  addresses: z.array(Address),
});
export type MeshNode = z.infer<typeof MeshNode>;

export const Mesh = z.object({
  /** A relay keeps its place in this list, which is part of every address that is reached through it. */
  relays: z.array(MeshNode.nullable()),
  /** By public key, the numbers of the few nodes whose keys give a number that another had first. */
  renumbered: z.record(text, count),
  /** For a relay alone: every node that may use it. It asks again when it hears from one that is not listed. */
  clients: z.array(MeshNode).optional(),
});
export type Mesh = z.infer<typeof Mesh>;

/** What a node is known by inside WireGuard. Advertised addresses will not do: two homes may have the same. */
export function nodeNumber(publicKey: string, renumbered: Mesh['renumbered'] = {}): number {
  return renumbered[publicKey] ?? 1 + (Buffer.from(publicKey, 'base64').readUIntBE(0, 3) % LAST_NODE_NUMBER);
}
