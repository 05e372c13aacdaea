import { isTerminal } from '../../core/engine/task-state.ts';
import { unique } from '../../core/util/collections.ts';
import { pushedImages } from '../nodes/pushes.ts';
import type { Node } from '../nodes/records.ts';
import { groupOfSlot } from '../tasks/ids.ts';
import type { Task } from '../tasks/records.ts';
import type { TaskChanges } from '../tasks/task-changes.ts';
import type { VolumeClaims } from '../volumes/claims.ts';
import { isSuspect, replicasOn } from './choose.ts';
import type { Demand, Host } from './demand.ts';
import { refusalOf } from './filters.ts';
import { hostsOf } from './hosts.ts';
import type { Placing } from './place.ts';
import type { Ranking, Rankings } from './ranking.ts';
import { levelOf, stretchFor, TASKS_TOGETHER } from './shares.ts';

/** What it takes to choose among all the nodes. */
export interface Scope {
  rankings: Rankings;
  /** What the service is growing to, where that is worth knowing. */
  replicas?: number;
}

/** The hosts worth looking at for each task of one commit. With no `scope` it is a dry run, and there are none. */
export class Shortlist {
  /** Why a task with no predecessor fitted nowhere. Nor would the next, and room that is freed wakes the group. */
  readonly refusals = new Map<Demand, string>();
  /** They are checked against one demand, and are no use to another. */
  #shares: { demand: Demand; hosts: Iterator<Host, undefined> } | undefined;

  constructor(
    private readonly nodes: ReadonlyMap<string, Node>,
    private readonly changes: TaskChanges,
    readonly volumes: VolumeClaims,
    private readonly now: number,
    private readonly scope: Scope | undefined,
  ) {}

  hostsFor(task: Task, predecessors: Task[], demand: Demand, target?: string): Pick<Placing, 'hosts' | 'rankWith'> {
    const { scope } = this;
    if (target !== undefined) return { hosts: this.#hosts([target]) };
    if (typeof task.slot === 'string') return { hosts: this.#hosts([task.slot]) };
    if (!scope) return { hosts: [] };
    // One placement can change what a volume allows on every other node.
    if (demand.mounts.length > 0) return { hosts: this.#hosts([...this.nodes.keys()]) };

    const rankWith = (hosts: Host[]): Ranking =>
      scope.rankings.of(demand, this.now).suppose([...this.changes.ledgers.drafted, ...hosts.map((h) => h.ledger)]);
    if (scope.replicas !== undefined && predecessors.length === 0 && demand.spreadBy.length === 0) {
      this.#shares ??= { demand, hosts: this.#sharesFrom(task.slot, scope.replicas, demand, () => rankWith([])) };
      const share = this.#shares.demand === demand && this.#shares.hosts.next().value;
      if (share) return { hosts: [share] };
    }

    const vacating = predecessors.flatMap(({ nodeId, status }) =>
      nodeId && (demand.hasLocalPorts || !isTerminal(status.state)) ? nodeId : [],
    );
    return { hosts: this.#hosts(unique(vacating)), rankWith };
  }

  *#sharesFrom(slot: number, replicas: number, demand: Demand, rank: () => Ranking): Generator<Host, undefined> {
    const ranking = rank();
    if (replicas >= this.nodes.size) ranking.takeInAll();
    if (!ranking.isWhole) return;
    // An earlier slot may be empty for good, if its restart policy has given up.
    const level = levelOf(ranking.nodesWith, replicas - Math.max(ranking.replicas, slot - 1));
    if (level === 0) return;
    for (const nodeId of stretchFor(groupOfSlot(slot), this.nodes, level)) yield* this.#shareOf(nodeId, demand, level);
    // Those were full, so the emptiest are next, until even they get nothing.
    for (let given = 1; given > 0; ) given = yield* this.#shareOf(rank().best()?.node.id ?? '', demand, level);
  }

  /** The host again for each task that it may be given now. Returns how many that was. */
  *#shareOf(nodeId: string, demand: Demand, level: number): Generator<Host, number> {
    for (let given = 0; given < TASKS_TOGETHER; given++) {
      const [host] = this.#hosts([nodeId]);
      const isFull = !host || replicasOn(host, demand) >= level;
      if (isFull || isSuspect(host, demand, this.now) || refusalOf(host, demand)) return given;
      yield host;
    }
    return TASKS_TOGETHER;
  }

  #hosts(nodeIds: string[]): Host[] {
    const { nodes, changes } = this;
    const among = nodeIds.flatMap((id) => nodes.get(id) ?? []);
    return hostsOf(among, (id) => changes.ledger(id), pushedImages(nodes), this.volumes.all);
  }
}
