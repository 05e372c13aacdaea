import { groupBy, isDefined, sum } from '../../core/util/collections.ts';
import { loadOf } from '../nodes/ledger.ts';
import { recentFailures } from '../tasks/ledger-entries.ts';
import type { Demand, Host } from './demand.ts';
import { refusalOf } from './filters.ts';

/** Fewer failures than this say nothing about a node. */
const SUSPICIOUS_FAILURES = 5;

/** Lower is better, and earlier numbers decide. */
type Rank = number[];

export interface Choice {
  host: Host;
  rank: Rank;
}

export const replicasOn = ({ ledger }: Host, { handle }: Demand): number => ledger.active[handle] ?? 0;

const failuresOn = ({ ledger }: Host, { revision }: Demand, now: number): number =>
  recentFailures(ledger, revision.serviceId, revision.revision, now);

export function isSuspect(host: Host, demand: Demand, now: number): boolean {
  return failuresOn(host, demand, now) >= SUSPICIOUS_FAILURES;
}

export function ranked(host: Host, demand: Demand, now: number): Choice {
  const failures = failuresOn(host, demand, now);
  return { host, rank: [failures < SUSPICIOUS_FAILURES ? 0 : failures, replicasOn(host, demand), loadOf(host.ledger)] };
}

/** The best of the hosts that can take a task. */
export function chooseHost(hosts: Host[], demand: Demand, now: number): Host | undefined {
  // Each preference levels the service across a label's values, however many nodes share one. Only then do nodes count.
  const chooseAmong = (among: Host[], level: number): Choice | undefined => {
    const labelOf = demand.spreadBy[level];
    if (!labelOf)
      return best(among.filter((host) => !refusalOf(host, demand)).map((host) => ranked(host, demand, now)));
    const choices = [...groupBy(among, (host) => labelOf(host.node)).values()].map((peers) => {
      const choice = chooseAmong(peers, level + 1);
      return choice && { host: choice.host, rank: [sum(peers, (peer) => replicasOn(peer, demand)), ...choice.rank] };
    });
    return best(choices.filter(isDefined));
  };

  return chooseAmong(hosts, 0)?.host;
}

function best(choices: Choice[]): Choice | undefined {
  return choices.reduce<Choice | undefined>((a, b) => (a && !isBetter(b, a) ? a : b), undefined);
}

/** The node's ID breaks ties, so that the answer never depends on read order. */
export function isBetter(a: Choice, b: Choice): boolean {
  const at = a.rank.findIndex((number, index) => number !== b.rank[index]);
  return at === -1 ? a.host.node.id < b.host.node.id : (a.rank[at] ?? 0) < (b.rank[at] ?? 0);
}

/** There are no refusals where there are no nodes. */
export function noSuitableNode(refusals: string): string {
  return refusals ? `no suitable node (${refusals})` : 'no suitable node';
}
