import { hostnameOf, type Snapshot, type SwarmNode } from '../swarm/snapshot.ts';

export interface Departure {
  node: SwarmNode;
  /** The last manager cannot be demoted. When it leaves, the Swarm ends. */
  as: 'worker' | 'manager' | 'last manager';
}

const isManager = (node: SwarmNode): boolean => node.ManagerStatus !== undefined;
const isReachable = (node: SwarmNode): boolean => node.ManagerStatus?.Reachability === 'reachable';
const quorumOf = (managers: SwarmNode[]): number => Math.floor(managers.length / 2) + 1;
const namesOf = (nodes: SwarmNode[]): string => nodes.map(hostnameOf).join(', ');

/**
 * The order in which these nodes can leave while the Swarm keeps its quorum. It throws if there is none.
 * Workers go first, then managers, of which the leader is late to spare an election, and the one that answers is last.
 */
export function orderOfLeaving(
  { nodes, managerId }: Pick<Snapshot, 'nodes' | 'managerId'>,
  ids: string[],
): Departure[] {
  const rank = (node: SwarmNode): number => {
    if (node.ID === managerId) return 4;
    if (!isManager(node)) return 0;
    if (node.ManagerStatus?.Leader) return 3;
    return isReachable(node) ? 2 : 1;
  };
  const leaving = ids.flatMap((id) => nodes.find(({ ID }) => ID === id) ?? []).sort((a, b) => rank(a) - rank(b));
  return leaving.map((node, at): Departure => {
    const staying = nodes.filter((each) => !leaving.slice(0, at + 1).includes(each));
    if (node.ID === managerId) checkNoneIsLeft(node, staying);
    else if (isManager(node)) checkQuorum(node, staying.filter(isManager));
    return { node, as: node.ID === managerId ? 'last manager' : isManager(node) ? 'manager' : 'worker' };
  });
}

function checkQuorum(node: SwarmNode, managers: SwarmNode[]): void {
  const lost = managers.filter((each) => !isReachable(each));
  if (managers.length - lost.length >= quorumOf(managers)) return;
  throw new Error(
    `Without ${hostnameOf(node)} the Swarm would lose its quorum, since it cannot reach ${namesOf(lost)}. ` +
      'Bring those back, or demote them with "docker node demote".',
  );
}

function checkNoneIsLeft(node: SwarmNode, staying: SwarmNode[]): void {
  // A worker that has just left is drained, and Swarm takes a while to see that it is down.
  const isInUse = ({ Status, Spec }: SwarmNode): boolean => Status.State !== 'down' && Spec.Availability !== 'drain';
  const others = staying.filter((each) => isManager(each) || isInUse(each));
  if (others.length === 0) return;
  const fix = others.some(isReachable) ? ', or give --from-swarm a manager that stays' : '';
  throw new Error(
    `${hostnameOf(node)} is the manager in --from-swarm, so it moves last, and the Swarm still has ` +
      `${namesOf(others)}. Name those hosts too${fix}.`,
  );
}
