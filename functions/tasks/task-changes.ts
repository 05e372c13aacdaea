import { isBefore, isTerminal } from '../../core/engine/task-state.ts';
import type { TaskStatus } from '../../core/protocol/agent.ts';
import { extended, sameJson, sum, unique } from '../../core/util/collections.ts';
import type { Ledger } from '../nodes/records.ts';
import type { Commit, Stored } from '../store/store.ts';
import { nextVersion } from '../store/versioned.ts';
import { LedgerClaims, type TaskClaims } from './claims.ts';
import { isLive, isUnfinishedPredecessor } from './ledger-entries.ts';
import { assignments, type Task, taskKey } from './records.ts';

/** The task with a new observed status, or the same task if the status is no news. States only rise, and end once. */
export function observed(task: Task, status: TaskStatus, now: number): Task {
  const { state, restartCount: known = 0 } = task.status;
  if (status.state !== state && (isTerminal(state) || isBefore(status.state, state))) return task;
  // A report from before a rerun may arrive after the one that tells of it.
  if (status.state === state && (status.restartCount ?? 0) < known) return task;
  const { container = task.status.container, addresses = task.status.addresses } = status;
  const restartCount = Math.max(status.restartCount ?? 0, known) || undefined;
  const merged = extended(status, { container, addresses, restartCount });
  if (status.state === state && sameJson({ ...merged, timestamp: 0 }, { ...task.status, timestamp: 0 })) return task;
  return extended(task, {
    status: merged,
    runningAt: task.runningAt ?? (status.state === 'running' ? now : undefined),
    endedAt: task.endedAt ?? (isTerminal(status.state) ? now : undefined),
  });
}

/** The desired state is the orchestrator's. Leaving it alone lets the restart policy decide what comes next. */
export function evicted(task: Task, enforcer: 'constraint' | 'volume', error: string, now: number): Task {
  const message = `task rejected by ${enforcer} enforcer`;
  return { ...observed(task, { state: 'rejected', message, error, timestamp: now }, now), evicted: true };
}

/**
 * A draft of changes to tasks. It is the only code that writes them, and it turns each transition into all of its
 * writes: the task, its entry in the node's index, and what it claims and releases.
 */
export class TaskChanges {
  private readonly stored: Map<string, Stored<Task>>;
  /** Every task as it will be. */
  private readonly current: Map<string, Task>;
  private readonly drafts = new Map<string, Task | undefined>();
  /** Those that join or leave a node's index. */
  private readonly reindexed = new Set<string>();
  /** Those whose room on a node a placement counts as its own. The ledger may have been read after they gave it up. */
  private readonly inheritedFrom = new Set<Stored<Task>>();
  readonly ledgers: LedgerClaims;

  /** `ledgers` must have every node whose tasks will change. One that is missing is taken to have been removed. */
  constructor(
    tasks: Stored<Task>[],
    ledgers: ReadonlyMap<string, Stored<Ledger>>,
    private readonly now: number,
    private readonly otherClaims: TaskClaims[] = [],
  ) {
    this.ledgers = new LedgerClaims(ledgers);
    this.stored = new Map(tasks.map((task) => [task.value.id, task]));
    this.current = new Map(tasks.map(({ value }) => [value.id, value]));
  }

  get tasks(): Task[] {
    return [...this.current.values()];
  }

  get nodesOfChangedTasks(): string[] {
    return unique([...this.drafts].flatMap(([id, task]) => (task ?? this.stored.get(id)?.value)?.nodeId ?? []));
  }

  /** No fewer than the writes that `addTo` would make. */
  get writeCount(): number {
    const { drafts, reindexed, inheritedFrom, ledgers, otherClaims } = this;
    const claimed = ledgers.writeCount + sum(otherClaims, ({ writeCount }) => writeCount);
    return drafts.size + reindexed.size + inheritedFrom.size + claimed;
  }

  ledger(nodeId: string): Ledger | undefined {
    return this.ledgers.get(nodeId);
  }

  put(task: Task): void {
    if (task === this.current.get(task.id)) return;
    const stored = this.stored.get(task.id)?.value;
    this.transition(task.id, stored ? nextVersion({ ...task, version: stored.version }, this.now) : task);
  }

  delete(task: Task): void {
    this.transition(task.id, undefined);
  }

  /** Returns the ledgers as they will be stored. */
  addTo(commit: Commit): Stored<Ledger>[] {
    for (const [id, task] of this.drafts) {
      const stored = this.stored.get(id);
      if (task) commit.save(taskKey(id), stored, task);
      else if (stored) commit.delete(stored);

      const wasOn = stored?.value.nodeId;
      if (task?.nodeId && !wasOn) commit.overwrite(assignments(task.nodeId).at(id), true);
      if (wasOn && !task) commit.clear(assignments(wasOn).at(id));
    }
    for (const stored of this.inheritedFrom) if (!this.drafts.has(stored.value.id)) commit.check(stored.ref, stored);
    for (const claims of this.otherClaims) claims.addTo(commit);
    return this.ledgers.addTo(commit);
  }

  private transition(id: string, after: Task | undefined): void {
    const before = this.current.get(id);
    this.drafts.set(id, after);
    if (after) this.current.set(id, after);
    else this.current.delete(id);
    if (this.stored.get(id)?.value.nodeId !== after?.nodeId) this.reindexed.add(id);

    const nodeId = after?.nodeId ?? before?.nodeId;
    if (nodeId === undefined) return;
    if (after && !before?.nodeId) this.notePredecessors(after, nodeId);
    for (const claims of [this.ledgers, ...this.otherClaims]) {
      claims.transition(nodeId, before?.nodeId ? before : undefined, after);
    }
  }

  private notePredecessors(heir: Task, nodeId: string): void {
    for (const stored of this.stored.values()) {
      if (!isUnfinishedPredecessor(stored.value, heir, nodeId)) continue;
      // Any heir takes a live task's place as a replica, but only a handover takes over claims.
      if (heir.handover || isLive(stored.value)) this.inheritedFrom.add(stored);
    }
  }
}
