import type { GenericResource } from '../../core/engine/scalars.ts';
import { extended } from '../../core/util/collections.ts';
import type { Claims, Node } from './records.ts';

// Everything that a task holds on a node is an amount of a named resource, so one piece of arithmetic claims and
// releases it all. Keys: `cpu`, `memory`, `counted/KIND`, `named/KIND/VALUE`, `port/PROTOCOL/NUMBER` and
// `volume/DRIVER/ID`.

export const countedKey = (kind: string): string => `counted/${encodeURIComponent(kind)}`;
export const namedPrefix = (kind: string): string => `named/${encodeURIComponent(kind)}/`;
export const namedKey = (kind: string, value = ''): string => namedPrefix(kind) + encodeURIComponent(value);
export const portKey = (protocol: string, port: number): string => `port/${protocol}/${port}`;
export const volumeKeyPrefix = (driver: string): string => `volume/${encodeURIComponent(driver)}/`;
export const volumeKey = (driver: string, id: string): string => volumeKeyPrefix(driver) + id;

/** `a + sign × b`, without the keys that come to nothing. */
export function addAmounts(a: Claims, b: Claims, sign: 1 | -1 = 1): Claims {
  const entries = Object.entries(b);
  if (entries.length === 0) return a;
  const total = extended(a, {});
  for (const [key, amount] of entries) {
    total[key] = (total[key] ?? 0) + sign * amount;
    if (total[key] === 0) delete total[key];
  }
  return total;
}

const capacities = new WeakMap<Node, Claims>();

/** What the node has in all. Ports are left out: there is one of each. */
export function capacityOf(node: Node): Claims {
  const known = capacities.get(node);
  if (known) return known;
  const { NanoCPUs = 0, MemoryBytes = 0, GenericResources = [] } = node.description.Resources;
  const capacity: Claims = { cpu: NanoCPUs, memory: MemoryBytes };
  for (const { DiscreteResourceSpec: counted, NamedResourceSpec: named } of GenericResources) {
    if (counted?.Kind) capacity[countedKey(counted.Kind)] = counted.Value ?? 0;
    if (named?.Kind) capacity[namedKey(named.Kind, named.Value)] = 1;
  }
  capacities.set(node, capacity);
  return capacity;
}

export function fits(node: Node, reserved: Claims, claims: Claims): boolean {
  const capacity = capacityOf(node);
  for (const [key, amount] of Object.entries(claims)) {
    // How many may share a volume is for its own record to say.
    if (key.startsWith('volume/')) continue;
    const limit = key.startsWith('port/') ? 1 : (capacity[key] ?? 0);
    if (amount > 0 && (reserved[key] ?? 0) + amount > limit) return false;
  }
  return true;
}

export function genericResourcesIn(claims: Claims = {}): GenericResource[] {
  return Object.entries(claims).flatMap(([key, amount]): GenericResource[] => {
    const [type, Kind, Value] = key.split('/').map(decodeURIComponent);
    if (type === 'counted') return [{ DiscreteResourceSpec: { Kind, Value: amount } }];
    return type === 'named' ? [{ NamedResourceSpec: { Kind, Value } }] : [];
  });
}
