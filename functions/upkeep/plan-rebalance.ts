import { groupBy, sum } from '../../core/util/collections.ts';
import type { Node } from '../nodes/records.ts';
import { withoutTask, withTasks } from '../plans/what-if.ts';
import { isSuspect } from '../scheduler/choose.ts';
import type { Demand, Host } from '../scheduler/demand.ts';
import { isSchedulable, refusalOf } from '../scheduler/filters.ts';

/** A plan stops here, so that it fits in one request. */
const MOST_MOVES = 500;

/** A service whose tasks may move. Any of them is as good as another. */
export interface Movable {
  demand: Demand;
  /** The node of each task. */
  nodeIds: string[];
}

export interface PlannedMove {
  demand: Demand;
  from: string;
  to: string;
}

export interface RebalancePlan {
  moves: PlannedMove[];
  isPartial: boolean;
}

/** What a task would join on a host: its service's replicas at each level of spread, on the node, and then all tasks. */
type Crowding = number[];

interface LoadedHost {
  host: Host;
  /** How many tasks it has. */
  load: number;
}

/** A host, as the scheduler would see it for one service. */
interface Standing {
  host: Host;
  /** Its branch at each level of spread. */
  branches: string[];
  crowding: Crowding;
}

/** What a service's next move is chosen from. */
interface Survey {
  /** The nodes that may give up one of its tasks, by ID. A paused node is left alone. */
  sources: Map<string, Standing>;
  /** The least crowded node that would take a task, in each last branch. No other there can be a better target. */
  targets: Standing[];
}

function compare(a: Crowding, b: Crowding): number {
  const at = a.findIndex((count, index) => count !== b[index]);
  return at === -1 ? 0 : (a[at] ?? 0) - (b[at] ?? 0);
}

function standingsOf(hosts: LoadedHost[], { spreadBy, handle }: Demand): Standing[] {
  const totals = new Map<string, number>();
  const placed = hosts.map(({ host, load }) => {
    const replicas = host.ledger.active[handle] ?? 0;
    let path = '';
    const branches = spreadBy.map((of) => (path += `${JSON.stringify(of(host.node))}/`));
    for (const branch of branches) totals.set(branch, (totals.get(branch) ?? 0) + replicas);
    return { host, branches, replicas, load };
  });
  return placed.map(({ host, branches, replicas, load }) => ({
    host,
    branches,
    crowding: [...branches.map((branch) => totals.get(branch) ?? 0), replicas, load],
  }));
}

/** The crowding once a task has left the source. */
function relieved(standing: Standing, source: Standing): Crowding {
  const loses = (level: number): boolean =>
    standing === source || (level < source.branches.length && standing.branches[level] === source.branches[level]);
  return standing.crowding.map((count, level) => count - Number(loses(level)));
}

const loaded = (host: Host): LoadedHost => ({ host, load: sum(Object.values(host.ledger.active), (count) => count) });

/** The cluster as it would be after the moves so far. */
class Draft {
  steps = 0;
  readonly #hosts: Map<string, LoadedHost>;
  /** A survey looks at every node, so it is kept until the next move. */
  readonly #surveys = new Map<Movable, Survey>();

  constructor(
    hosts: Host[],
    private readonly mayReceive: (node: Node) => boolean,
    private readonly now: number,
  ) {
    const inOrder = hosts.toSorted((a, b) => (a.node.id < b.node.id ? -1 : 1));
    this.#hosts = new Map(inOrder.map((host) => [host.node.id, loaded(host)]));
  }

  get isFull(): boolean {
    return this.steps >= MOST_MOVES;
  }

  /** The nodes that take part, the fullest first. */
  byLoad(): LoadedHost[] {
    return [...this.#hosts.values()].filter(({ host }) => isSchedulable(host.node)).sort((a, b) => b.load - a.load);
  }

  survey(service: Movable): Survey {
    const known = this.#surveys.get(service);
    if (known) return known;
    const { demand } = service;
    const own = new Set(service.nodeIds);
    const [sources, targets] = [new Map<string, Standing>(), new Map<string | undefined, Standing>()];
    for (const standing of standingsOf([...this.#hosts.values()], demand)) {
      const { host, branches, crowding } = standing;
      if (own.has(host.node.id) && isSchedulable(host.node)) sources.set(host.node.id, standing);
      const best = targets.get(branches.at(-1));
      const isBetter = !best || compare(crowding, best.crowding) < 0;
      if (isBetter && this.#accepts(host, demand)) targets.set(branches.at(-1), standing);
    }
    const survey = { sources, targets: [...targets.values()] };
    this.#surveys.set(service, survey);
    return survey;
  }

  #accepts(host: Host, demand: Demand): boolean {
    return this.mayReceive(host.node) && !refusalOf(host, demand) && !isSuspect(host, demand, this.now);
  }

  /** Moves one of the service's tasks off the node, if another is less crowded. With `forLoad`, other services count. */
  tryMove(service: Movable, from: string, forLoad: boolean): boolean {
    const { demand, nodeIds } = service;
    const source = nodeIds.includes(from) && this.survey(service).sources.get(from);
    if (!source) return false;
    const here = relieved(source, source);
    const [best] = this.survey(service)
      .targets.map((target) => ({ host: target.host, crowding: relieved(target, source) }))
      .filter(({ crowding }) => compare(forLoad ? crowding : crowding.slice(0, -1), here) < 0)
      .sort((a, b) => compare(a.crowding, b.crowding));
    if (!best) return false;
    this.#hosts.set(from, loaded(withoutTask(source.host, demand)));
    this.#hosts.set(best.host.node.id, loaded(withTasks(best.host, demand, 1)));
    this.#surveys.clear();
    service.nodeIds = nodeIds.with(nodeIds.indexOf(from), best.host.node.id);
    this.steps++;
    return true;
  }
}

function spreadService(draft: Draft, service: Movable): void {
  const step = (): boolean =>
    [...draft.survey(service).sources]
      .sort(([, a], [, b]) => compare(b.crowding, a.crowding))
      .some(([nodeId]) => draft.tryMove(service, nodeId, false));
  while (!draft.isFull && step());
}

/** Evens out whole nodes, which is all that a service of one replica can be moved for. */
function spreadLoad(draft: Draft, services: Movable[]): void {
  const spent = new Set<string>();
  const step = (): boolean => {
    const hosts = draft.byLoad();
    const least = hosts.at(-1)?.load ?? 0;
    for (const { host, load } of hosts) {
      const { id } = host.node;
      if (load - least < 2 || spent.has(id)) continue;
      if (services.some((service) => draft.tryMove(service, id, true))) return true;
      spent.add(id);
    }
    return false;
  };
  while (!draft.isFull && step());
}

/** The items of `a` that are left once each of `b` has cancelled one. */
function surplus(a: string[], b: string[]): string[] {
  const theirs = groupBy(b, (id) => id);
  return a.filter((id) => theirs.get(id)?.pop() === undefined);
}

/**
 * Moves a task only to where the scheduler would rather have put it, until there is no such place. Every step lowers
 * a sum of squares, so it ends, and what it ends with gives an empty plan. Steps that undo each other cancel out.
 */
export function planRebalance(
  hosts: Host[],
  services: Movable[],
  mayReceive: (node: Node) => boolean,
  now: number,
): RebalancePlan {
  const draft = new Draft(hosts, mayReceive, now);
  const moved = services.map((service) => ({ ...service, before: service.nodeIds }));
  for (let steps = -1; steps !== draft.steps; ) {
    steps = draft.steps;
    for (const service of moved) spreadService(draft, service);
    spreadLoad(draft, moved);
  }
  const moves = moved.flatMap(({ demand, before, nodeIds }) => {
    const targets = surplus(nodeIds, before);
    return surplus(before, nodeIds).map((from, at) => ({ demand, from, to: targets[at] ?? from }));
  });
  return { moves, isPartial: draft.isFull };
}
