import type { Problem } from '../../core/protocol/diagnosis.ts';
import { hasLocalIngress } from '../../core/protocol/ingress.ts';
import { counted } from '../../core/util/units.ts';
import { hasTaskOf } from '../paths/check.ts';
import type { Service } from '../services/records.ts';
import type { ServiceState } from './state.ts';
import { ago } from './task.ts';

/** Nobody tells the cluster when a firewall is mended, so a fault counts only this long after it was seen. */
const BELIEVED_MS = 2 * 60_000;

/** The networks on which the service's traffic passes between nodes. */
export function crossedBy({ networks = [], spec }: Service): string[] {
  return networks.filter(({ ingress }) => !(ingress && hasLocalIngress(spec.Labels))).map(({ id }) => id);
}

/** The nodes that have a task of the service. */
export function homesOf({ service, hosts }: ServiceState): string[] {
  return hosts.filter(({ ledger }) => hasTaskOf(ledger, service.id)).map(({ node }) => node.id);
}

/** One problem for each of the service's networks on which a task's node cannot reach a node that it needs. */
export function ofPaths(state: ServiceState): Problem[] {
  const { nodes, now, brokenPaths = [] } = state;
  return brokenPaths.flatMap(({ checkedAt, paths }): Problem[] => {
    if (now - checkedAt > BELIEVED_MS) return [];
    const homes = new Set(homesOf(state));
    const isUp = (id: string): boolean => (nodes.get(id)?.status.state ?? 'down') !== 'down';
    const [first, ...others] = paths.filter(
      ({ nodeIds }) => nodeIds.every(isUp) && nodeIds.some((id) => homes.has(id)),
    );
    if (!first) return [];
    const more = others.length > 0 ? `, with ${counted(others.length, 'more failing path')}` : '';
    const rest = others.length > 0 ? ' `starling network check` lists the other paths.' : '';
    const Cause = `${first.Cause} That was seen ${ago(Math.max(0, now - checkedAt))}${more}.`;
    return [{ Kind: 'broken-path', Severity: 'error', Cause, Fix: first.Fix + rest }];
  });
}
