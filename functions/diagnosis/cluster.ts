import { type ClusterStatus, type Diagnosis, hasError, type Problem } from '../../core/protocol/diagnosis.ts';
import { groupBy, sum } from '../../core/util/collections.ts';
import { VERSION } from '../../core/util/version.ts';
import { capacityOf } from '../nodes/claims.ts';
import type { Node } from '../nodes/records.ts';
import { isSchedulable } from '../scheduler/filters.ts';
import { diagnoseNode } from './node.ts';
import { scheduleOf } from './schedule.ts';
import { diagnoseService } from './service.ts';
import type { ServiceState, Surroundings, UsageOf } from './state.ts';

const NO_NODES: Problem = {
  Kind: 'no-nodes',
  Severity: 'error',
  Cause: 'No node can take tasks.',
  Fix: 'Bring a node back, or add one: `starling join-command` prints how.',
};

const isWorthShowing = ({ Problems }: Diagnosis): boolean =>
  hasError(Problems) || Problems.some(({ Kind }) => Kind === 'draining');

const worstFirst = (a: Diagnosis, b: Diagnosis): number =>
  Number(hasError(b.Problems)) - Number(hasError(a.Problems)) || a.Name.localeCompare(b.Name, 'en', { numeric: true });

export function clusterStatus({ hosts, now }: Surroundings, services: ServiceState[], usageOf: UsageOf): ClusterStatus {
  const count = (test: (node: Node) => boolean): number => hosts.filter(({ node }) => test(node)).length;
  const usable = hosts.filter(({ node }) => isSchedulable(node));
  const share = (key: string): ClusterStatus['Capacity']['NanoCPUs'] => ({
    Reserved: sum(usable, ({ ledger }) => ledger.reserved[key] ?? 0),
    Total: sum(usable, ({ node }) => capacityOf(node)[key] ?? 0),
  });
  const Problems = usable.length === 0 ? [NO_NODES] : [];
  const Diagnoses = [
    ...hosts.map((host) => diagnoseNode(host, now, usageOf(host.node.id))).filter(isWorthShowing),
    ...services.map(diagnoseService).filter((each) => each.Problems.length > 0),
  ].sort(worstFirst);
  const schedules = services.flatMap(({ service }) => scheduleOf(service) ?? []);
  return {
    Healthy: !hasError([...Problems, ...Diagnoses.flatMap((each) => each.Problems)]),
    Nodes: {
      Total: hosts.length,
      Ready: count(({ status }) => status.state === 'ready'),
      Down: count(({ status }) => status.state === 'down'),
      Unknown: count(({ status }) => status.state === 'unknown'),
      Drained: count(({ spec }) => spec.Availability === 'drain'),
      Paused: count(({ spec }) => spec.Availability === 'pause'),
    },
    Capacity: { NanoCPUs: share('cpu'), MemoryBytes: share('memory') },
    Version: VERSION,
    Agents: [...groupBy(hosts, ({ node }) => node.description.Agent?.Version)]
      .map(([Version, alike]) => ({ Version, Nodes: alike.length }))
      .sort((a, b) => b.Nodes - a.Nodes),
    Services: { Total: services.length, RunningTasks: sum(services, ({ counts }) => counts.running) },
    Schedules: schedules.length > 0 ? schedules.sort((a, b) => a.NextAt.localeCompare(b.NextAt)) : undefined,
    Problems,
    Diagnoses,
  };
}
