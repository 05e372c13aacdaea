import { crc32 } from 'node:zlib';
import { type Endpoint, MAX_ENDPOINTS_PER_VIEW } from '../../core/protocol/networks.ts';
import type { Node } from '../nodes/records.ts';
import type { Commit } from '../store/store.ts';
import type { GroupKey } from '../tasks/ids.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import type { Task } from '../tasks/records.ts';
import type { RevisionOf } from '../tasks/revisions.ts';
import { endpointsKey, type GroupEndpoints } from './records.ts';
import { contains, spanOf, withoutPrefix } from './subnets.ts';
import { namesOf } from './task-names.ts';

/** The tasks that should get traffic: wanted, seen running, and on a node that is not lost. */
export function endpointsOf(tasks: Task[], revisionOf: RevisionOf, nodes: ReadonlyMap<string, Node>): GroupEndpoints {
  const found: GroupEndpoints = {};
  for (const task of tasks.filter(({ status }) => status.addresses).sort((a, b) => a.id.localeCompare(b.id))) {
    const node = nodes.get(task.nodeId ?? '');
    if (!node || node.status.lost || !isLive(task) || task.status.state !== 'running') continue;
    const revision = revisionOf(task);
    const names = namesOf(task, revision, node);
    for (const { id, ingress } of revision.networks ?? []) {
      const address = task.status.addresses?.[id];
      if (!address) continue;
      const endpoint = { taskId: task.id, nodeId: node.id, address: withoutPrefix(address), ...(!ingress && names) };
      found[id] = [...(found[id] ?? []), endpoint];
    }
  }
  return found;
}

/** What a group's record keeps of its endpoints, so that it can tell a change without reading them. */
export function fingerprintOf(found: GroupEndpoints): number | undefined {
  return Object.keys(found).length === 0 ? undefined : crc32(JSON.stringify(found));
}

export function saveEndpoints(commit: Commit, key: GroupKey, found: GroupEndpoints): void {
  if (Object.keys(found).length > 0) commit.overwrite(endpointsKey(key), found);
  else commit.clear(endpointsKey(key));
}

/**
 * The part of a service that one node balances over: its own tasks, and those that follow its ID in the ring of task
 * IDs. Both are random, so the nodes' parts cover the service evenly, and one task's change hardly moves them.
 */
function boundedPart(nodeId: string, all: Endpoint[]): Endpoint[] {
  const sorted = all.toSorted((a, b) => (a.taskId < b.taskId ? -1 : 1));
  if (sorted.length <= MAX_ENDPOINTS_PER_VIEW) return sorted;
  const own = sorted.filter((endpoint) => endpoint.nodeId === nodeId);
  const others = sorted.filter((endpoint) => endpoint.nodeId !== nodeId);
  const ring = [...others.filter(({ taskId }) => taskId >= nodeId), ...others.filter(({ taskId }) => taskId < nodeId)];
  return [...own, ...ring.slice(0, Math.max(0, MAX_ENDPOINTS_PER_VIEW - own.length))];
}

/** An address is a node's word, and one outside the subnet would send the service's traffic off the network. */
export function endpointsFor(nodeId: string, subnet: string, all: Endpoint[]): Endpoint[] {
  const span = spanOf(subnet);
  return boundedPart(nodeId, all).filter(({ address }) => contains(span, spanOf(address)));
}
