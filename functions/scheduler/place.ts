import { extended } from '../../core/util/collections.ts';
import { addAmounts } from '../nodes/claims.ts';
import type { Claims, Node } from '../nodes/records.ts';
import { heirsKey, heldBy, isLive, isUnfinishedPredecessor, replicasOf } from '../tasks/ledger-entries.ts';
import type { Task } from '../tasks/records.ts';
import { observed } from '../tasks/task-changes.ts';
import { explainVolumes, grantVolumes, withoutUsers } from '../volumes/choose.ts';
import type { Volume } from '../volumes/records.ts';
import { chooseHost, isSuspect, noSuitableNode } from './choose.ts';
import { type Demand, grantResources, type Host } from './demand.ts';
import { whyNoHost } from './filters.ts';
import type { Ranking } from './ranking.ts';

/** Each is a condition in the commit. A task with more unfinished predecessors on a node waits for some to end. */
const MAX_INHERITED = 3;

/** How the error of a pinned task begins while it is pending. */
export const AWAITS_HOST = 'waiting for the host that holds its data';

export interface Placing {
  task: Task;
  /** The other tasks of its slot. */
  predecessors: Task[];
  demand: Demand;
  /** For a global task, its own node alone. */
  hosts: Host[];
  /** If it may go to any other node too: ranks them all, with some of `hosts` as they are given. */
  rankWith?: (hosts: Host[]) => Ranking;
  volumes: Volume[];
  startFirst: boolean;
  /** The task that it replaces could stay, so a handover lasts only as long as some node could take this one. */
  isOptional?: boolean;
  /** The node that holds the task's data, which is then the only one of `hosts`. */
  home?: Node;
  now: number;
}

/** The task assigned to a node with its claims, or still pending with the reason. */
export function place(placing: Placing): Task {
  const hosts = hostsToStayOn(placing);
  const stayed = hosts.length > 0 ? placeAmong({ ...placing, hosts, rankWith: undefined }) : undefined;
  return stayed?.nodeId ? stayed : placeAmong(placing);
}

/** Clients know a service with local ports by its nodes, so a slot leaves its node only to move, or when it must. */
function hostsToStayOn({ predecessors, demand, hosts, isOptional, now }: Placing): Host[] {
  if (!demand.hasLocalPorts || isOptional) return [];
  const last = predecessors.findLast(isLive) ?? predecessors.findLast(({ nodeId }) => nodeId);
  return hosts.filter((host) => host.node.id === last?.nodeId && !isSuspect(host, demand, now));
}

function placeAmong(placing: Placing): Task {
  const { task, predecessors, demand, hosts, rankWith, volumes, startFirst, isOptional, home, now } = placing;
  const choose = (among: Host[]): Host | undefined =>
    rankWith ? rankWith(among).best() : chooseHost(among, demand, now);
  const preassigned = typeof task.slot === 'string';
  const unfinishedOn = ({ node }: Host): Task[] =>
    predecessors.filter((other) => isUnfinishedPredecessor(other, task, node.id));
  const isBeside = (host: Host): boolean => unfinishedOn(host).some((other) => replicasOf(other)[demand.handle]);

  const assignTo = (host: Host): Task => {
    const nodeId = host.node.id;
    const message = preassigned
      ? 'scheduler confirmed task can run on preassigned node'
      : 'scheduler assigned task to node';
    const granted = grantVolumes(demand.mounts, host.volumes, host.node, host.ledger);
    return extended(observed(task, { state: 'assigned', message, timestamp: now }, now), {
      nodeId,
      claims: { ...grantResources(host, demand), ...demand.ports, ...granted?.claims },
      volumes: granted?.uses.length ? granted.uses : undefined,
      uncounted: isBeside(host) || undefined,
    });
  };

  // A replacement does not count against the task that it replaces, nor beside it, against other slots' replacements.
  const uncrowded = discounting(hosts, predecessors, 'active', replicasOf).map((each) =>
    isBeside(each) ? withoutHeirs(each, demand) : each,
  );
  const host = choose(uncrowded);
  if (host) return assignTo(host);

  // A handover stops the task that serves, so start-first would rather wait for the room of one that is stopping anyway.
  const awaitsRoom = (): boolean => {
    if (!startFirst || task.handover || !predecessors.some(isLive)) return false;
    const stopping = predecessors.filter((other) => !isLive(other));
    return stopping.length > 0 && choose(discounting(uncrowded, stopping, 'reserved', heldBy)) !== undefined;
  };

  // Failing that, it can prepare beside its predecessor and take over what that holds once it has stopped.
  if (task.desired === 'ready' && predecessors.length > 0 && !awaitsRoom()) {
    const handover = startFirst ? 'forced' : 'planned';
    const settling = uncrowded.filter((each) => unfinishedOn(each).length <= MAX_INHERITED);
    const freed = discounting(settling, predecessors, 'reserved', heldBy);
    const chooseWith = (left: Volume[]): Host | undefined => choose(freed.map((each) => ({ ...each, volumes: left })));
    const inherited = chooseWith(withoutUsers(volumes, predecessors));
    if (inherited) return { ...assignTo(inherited), handover };
    // A volume that must move to another node cannot be prepared there until the old task has let go of it.
    const mustMove =
      (isOptional || !task.handover) &&
      predecessors.some(isLive) &&
      chooseWith(withoutUsers(volumes, predecessors, true));
    if (mustMove) return task.handover ? task : { ...task, handover };
  }

  const reasons = rankWith ? rankWith(uncrowded).explain() : whyNoHost(uncrowded, demand);
  const why = preassigned || home ? reasons : noSuitableNode(reasons);
  const refusals = home ? `${AWAITS_HOST}, ${home.description.Hostname}: ${why}` : why;
  const waiting = isOptional && task.handover ? { ...task, handover: undefined } : task;
  return stillPending(waiting, [refusals, ...explainVolumes(demand.mounts, volumes)].join('; '), now);
}

export function stillPending(task: Task, error: string, now: number): Task {
  return observed(task, extended(task.status, { error, timestamp: now }), now);
}

function withoutHeirs(host: Host, { handle }: Demand): Host {
  const { [heirsKey(handle)]: _, ...active } = host.ledger.active;
  return { ...host, ledger: { ...host.ledger, active } };
}

/** The hosts as they would be if the tasks did not add to one of their ledgers' totals. */
function discounting(hosts: Host[], tasks: Task[], total: 'active' | 'reserved', of: (task: Task) => Claims): Host[] {
  if (tasks.length === 0) return hosts;
  return hosts.map((host) => {
    const here = tasks.filter((task) => task.nodeId === host.node.id);
    if (here.length === 0) return host;
    const amounts = here.reduce((left, task) => addAmounts(left, of(task), -1), host.ledger[total]);
    return { ...host, ledger: { ...host.ledger, [total]: amounts } };
  });
}
