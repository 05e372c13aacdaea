import type { PushedImages } from '../nodes/pushes.ts';
import type { Ledger, Node } from '../nodes/records.ts';
import type { Volume } from '../volumes/records.ts';
import type { Host } from './demand.ts';

export function hostsOf(
  nodes: Iterable<Node>,
  ledgerOf: (nodeId: string) => Ledger | undefined,
  pushed: PushedImages,
  volumes: Volume[] = [],
): Host[] {
  const hosts: Host[] = [];
  for (const node of nodes) {
    const ledger = ledgerOf(node.id);
    if (ledger) hosts.push({ node, ledger, volumes, pushed });
  }
  return hosts;
}
