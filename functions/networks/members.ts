import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Endpoint } from '../../core/protocol/networks.ts';
import { unique } from '../../core/util/collections.ts';
import type { Store } from '../store/store.ts';
import { type Attachment, attachments, endpoints, leases, type NetworkHead, type NodeLease } from './records.ts';

/** Who is on a network. A lease's later growth is not followed, as only its first block concerns other nodes. */
export interface Members {
  /** By node ID. */
  leases: Map<string, NodeLease>;
  /** By handle, and their endpoints by group. */
  services: Map<string, { attachment: Attachment; groups: Map<string, Endpoint[]> }>;
}

/** How a network's head names what has changed. */
export const changeTo = {
  network: 'network',
  node: (nodeId: string): string => `node/${nodeId}`,
  service: (handle: string): string => `service/${handle}`,
  group: (handle: string, group: string): string => `group/${handle}/${group}`,
};

/** What has changed since a version, unless the head no longer remembers. */
function changesSince({ version, recent }: NetworkHead, since: number): string[] | undefined {
  const behind = version - since;
  return behind >= 0 && behind <= recent.length ? recent.slice(recent.length - behind) : undefined;
}

/** The handles of the services among those changes. */
export function servicesChangedSince(head: NetworkHead, since: number): string[] | undefined {
  const changes = changesSince(head, since)?.map((change) => change.split('/'));
  return changes && unique(changes.flatMap(([kind, key = '']) => (kind === 'service' || kind === 'group' ? key : [])));
}

const PARALLEL_READS = 16;
const NETWORKS_CACHED = 256;

export async function readMembers(store: Store, networkId: string): Promise<Members> {
  const [held, attached] = await Promise.all([store.list(leases(networkId)), store.list(attachments(networkId))]);
  const services = await pLimit(PARALLEL_READS).map(
    attached,
    async ({ ref, value }) =>
      [ref.sk, { attachment: value, groups: await readGroups(store, networkId, ref.sk) }] as const,
  );
  return { leases: new Map(held.map(({ ref, value }) => [ref.sk, value])), services: new Map(services) };
}

async function readGroups(store: Store, networkId: string, handle: string): Promise<Map<string, Endpoint[]>> {
  return new Map((await store.list(endpoints(handle))).map(({ ref, value }) => [ref.sk, value[networkId] ?? []]));
}

/** A copy of `known` in which the named changes have been read again. */
async function reread(store: Store, networkId: string, known: Members, changes: string[]): Promise<Members> {
  const members: Members = { leases: new Map(known.leases), services: new Map(known.services) };
  for (const change of unique(changes)) {
    const [kind, key = '', group = ''] = change.split('/');
    const service = members.services.get(key);
    if (kind === 'node') {
      const lease = await store.get(leases(networkId).at(key));
      if (lease) members.leases.set(key, lease.value);
      else members.leases.delete(key);
    } else if (kind === 'service') {
      const attachment = (await store.get(attachments(networkId).at(key)))?.value;
      if (attachment) members.services.set(key, { attachment, groups: await readGroups(store, networkId, key) });
      else members.services.delete(key);
    } else if (kind === 'group' && service) {
      const found = (await store.get(endpoints(key).at(group)))?.value[networkId] ?? [];
      members.services.set(key, { ...service, groups: new Map(service.groups).set(group, found) });
    }
  }
  return members;
}

/** After a change every node of a network asks for its view. A warm process reads that change alone, and once. */
export class MemberCache {
  private readonly cache = new LRUCache<string, { version: number; members: Promise<Members> }>({
    max: NETWORKS_CACHED,
  });

  constructor(private readonly store: Store) {}

  /** The members as they were at the head's version, or later. */
  async at(networkId: string, head: NetworkHead): Promise<Members> {
    const { version } = head;
    const known = this.cache.get(networkId);
    if (known?.version === version) return known.members;
    const changes = known && changesSince(head, known.version);
    const members = changes
      ? known.members.then((old) => reread(this.store, networkId, old, changes))
      : readMembers(this.store, networkId);
    this.cache.set(networkId, { version, members });
    members.catch(() => this.cache.delete(networkId));
    return members;
  }
}
