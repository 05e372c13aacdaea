import { LAST_NODE_NUMBER, MAX_RELAYS, type Mesh, type MeshNode, nodeNumber } from '../../core/protocol/mesh.ts';
import { isDefined } from '../../core/util/collections.ts';
import type { Node } from '../nodes/records.ts';
import { isPrivate } from './private-address.ts';

/** On a node, `true` makes it a relay before others, and `false` keeps it from being one. */
const RELAY_LABEL = 'starling.relay';

/** Nothing for a node that cannot encrypt, or whose agent knows its peers only by their advertised addresses. */
export function meshNodeOf({ id, address, description }: Node): MeshNode | undefined {
  const { PublicKey, Mesh } = description.Networking ?? {};
  if (PublicKey === undefined || Mesh === undefined) return undefined;
  return { nodeId: id, publicKey: PublicKey, addresses: [address, Mesh.OtherAddress].filter(isDefined) };
}

/** All that `planMesh` takes from a node. */
export function meshFactsOf(node: Node | undefined): unknown {
  const member = node && meshNodeOf(node);
  return member && [member, meritOf(node)];
}

/** What nodes are told next. It changes as little as it can, because every node fetches each change. */
export function planMesh(nodes: Node[], before: Mesh | undefined): Mesh {
  const members = nodes
    .toSorted((a, b) => a.createdAt - b.createdAt || a.id.localeCompare(b.id))
    .flatMap((node) => {
      const member = meshNodeOf(node);
      return member ? { ...member, merit: meritOf(node) } : [];
    });
  const keys = members.map(({ publicKey }) => publicKey);
  return { relays: chooseRelays(members, before?.relays ?? []), renumbered: renumber(keys, before?.renumbered ?? {}) };
}

/** How good a relay the node would be, if it may be one. */
function meritOf({ address, spec, status }: Node): number | undefined {
  const label = spec.Labels?.[RELAY_LABEL];
  if (label === 'false') return undefined;
  if (status.state === 'down') return 0;
  if (label === 'true') return 3;
  return isPrivate(address) ? 1 : 2;
}

function chooseRelays(members: (MeshNode & { merit: number | undefined })[], before: Mesh['relays']): Mesh['relays'] {
  if (members.length < 3) return [];
  const serves = ({ nodeId }: MeshNode): boolean => before.some((relay) => relay?.nodeId === nodeId);
  const chosen = members
    .flatMap(({ merit, ...node }) => (merit === undefined ? [] : { node, rank: 2 * merit + Number(serves(node)) }))
    .sort((a, b) => b.rank - a.rank)
    .slice(0, MAX_RELAYS)
    .map(({ node }) => node);
  const newcomers = chosen.filter((node) => !serves(node));
  return Array.from(
    { length: MAX_RELAYS },
    (_, place) => chosen.find(({ nodeId }) => nodeId === before[place]?.nodeId) ?? newcomers.shift() ?? null,
  );
}

/** The keys come oldest node first. A node keeps a number that it was given, even once its rival has gone. */
function renumber(keys: string[], before: Mesh['renumbered']): Mesh['renumbered'] {
  const present = new Set(keys);
  const renumbered = Object.fromEntries(Object.entries(before).filter(([key]) => present.has(key)));
  const wanted = new Set(keys.map((key) => nodeNumber(key, renumbered)));
  const taken = new Set(Object.values(renumbered));
  for (const key of present) {
    if (key in renumbered) continue;
    let number = nodeNumber(key);
    if (taken.has(number)) {
      while (wanted.has(number) || taken.has(number)) number = (number % LAST_NODE_NUMBER) + 1;
      renumbered[key] = number;
    }
    taken.add(number);
  }
  return renumbered;
}
