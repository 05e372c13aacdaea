import { hasError } from '../../core/protocol/diagnosis.ts';
import { type Paged, type PageQuery, pageOf } from '../../core/protocol/pages.ts';
import type { NodeRow, NodeSummary } from '../../core/protocol/summaries/cluster.ts';
import type { HostUsage } from '../../core/protocol/usage.ts';
import { sum } from '../../core/util/collections.ts';
import { diagnoseNode } from '../diagnosis/node.ts';
import { readHostUsage, readSurroundings } from '../diagnosis/reads.ts';
import { notFound } from '../http/errors.ts';
import { capacityOf } from '../nodes/claims.ts';
import type { Node } from '../nodes/records.ts';
import type { Host } from '../scheduler/demand.ts';
import type { ServicesContext } from '../services/context.ts';

const NANOS_PER_MILLI = 1e6;
const AVAILABILITY_STATES = { active: 'ready', pause: 'paused', drain: 'drained' } as const;

export const compareNames: (a: string, b: string) => number = new Intl.Collator('en', { numeric: true }).compare;

export const byHostname = (a: Host, b: Host): number =>
  compareNames(a.node.description.Hostname, b.node.description.Hostname);

export const taskCountOf = ({ ledger }: Host): number => sum(Object.values(ledger.active), (count) => count);

function stateOf({ status, drain, spec }: Node): NodeRow['State'] {
  if (status.state !== 'ready') return status.state;
  return drain ? 'draining' : AVAILABILITY_STATES[spec.Availability];
}

/** What a search looks in. */
export function wordsOfNode({ node }: Host): string {
  const labels = Object.entries(node.spec.Labels).map(([key, value]) => `${key}=${value}`);
  return [node.description.Hostname, node.address, node.spec.Role, stateOf(node), ...labels].join('\n');
}

export function nodeRow(host: Host, now: number, usage: HostUsage = {}): NodeRow {
  const { node, ledger } = host;
  const { Problems } = diagnoseNode(host, now, usage);
  const share = (key: string): NodeRow['NanoCPUs'] => ({
    Total: capacityOf(node)[key] ?? 0,
    Reserved: ledger.reserved[key] ?? 0,
  });
  return {
    ID: node.id,
    Name: node.description.Hostname,
    State: stateOf(node),
    Severity: hasError(Problems) ? 'error' : Problems[0]?.Severity,
    Role: node.spec.Role,
    Tasks: taskCountOf(host),
    NanoCPUs: { ...share('cpu'), Used: usage.milliCpus && usage.milliCpus * NANOS_PER_MILLI },
    MemoryBytes: { ...share('memory'), Used: usage.memoryBytes },
    AgentVersion: node.description.Agent?.Version,
  };
}

export async function readNodeRows(context: ServicesContext, query: PageQuery): Promise<Paged<NodeRow>> {
  const { hosts, now } = await readSurroundings(context);
  const page = pageOf(hosts.sort(byHostname), query, wordsOfNode);
  const usageOf = await readHostUsage(
    context,
    page.Rows.map(({ node }) => node.id),
  );
  return { ...page, Rows: page.Rows.map((host) => nodeRow(host, now, usageOf(host.node.id))) };
}

export async function readNodeSummary(context: ServicesContext, node: Node): Promise<NodeSummary> {
  const [ledgers, usageOf] = await Promise.all([context.fleet.ledgersOf([node.id]), readHostUsage(context, [node.id])]);
  const ledger = ledgers.get(node.id)?.value;
  if (!ledger) throw notFound('node', node.id);
  const host: Host = { node, ledger, volumes: [], pushed: new Map() };
  const [now, usage] = [context.clock.now(), usageOf(node.id)];
  const { diskBytes, diskFreeBytes = 0 } = usage ?? {};
  const { Platform, Engine } = node.description;
  return {
    ...nodeRow(host, now, usage),
    Version: node.version,
    Spec: node.spec,
    Address: node.address,
    Platform: [Platform.OS, Platform.Architecture].filter(Boolean).join('/'),
    EngineVersion: Engine.EngineVersion,
    EngineLabels: Engine.Labels,
    JoinedAt: node.createdAt,
    Disk: diskBytes === undefined ? undefined : { Used: diskBytes, Total: diskBytes + diskFreeBytes },
    Problems: diagnoseNode(host, now, usage).Problems,
  };
}
