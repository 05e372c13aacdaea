import type { TaskState } from '../../core/engine/task-state.ts';
import { isTerminal } from '../../core/engine/task-state.ts';
import type { AssignedTask, TaskSpec, TaskStatus } from '../../core/protocol/agent.ts';
import { shifted } from '../../core/protocol/restart-policy.ts';
import { messageOf } from '../../core/util/log.ts';
import { VERSION } from '../../core/util/version.ts';
import { retry } from '../../platform/retry.ts';
import type { Dependency } from '../contracts/dependency.ts';
import type { TaskExecutor } from '../contracts/executor.ts';
import type { Module } from '../contracts/module.ts';
import type { Task } from '../contracts/task.ts';
import type { ReceivedAssignments, UnreadableTask } from '../control-plane/tolerant.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import type { Scope } from '../runtime/scope.ts';
import { DamagedDocument, type StateStore } from '../runtime/state-store.ts';
import { controllerWith } from './dependencies.ts';
import { Reruns } from './reruns.ts';
import { isAwaited } from './steps.ts';
import { loadRecords, saveRecords, type TaskRecord } from './task-records.ts';
import { TaskRunner } from './task-runner.ts';

const REMEMBERED_REMOVALS = 10_000;
const SWEEP_EVERY_MS = 60_000;
const TOO_NEW = `this node's agent, version ${VERSION}, cannot read the task or its spec; upgrade it`;

type Assignments = Pick<ReceivedAssignments, 'tasks' | 'specs'>;

export interface HeldTask extends Task {
  state: TaskState;
}

export interface StatusListener {
  /** `isUrgent` says that the control plane acts on this status. */
  report(taskId: string, status: TaskStatus, isUrgent: boolean): void;
  forget(taskId: string): void;
}

export interface WorkerPorts {
  executor: TaskExecutor;
  dependencies(): Dependency[];
  store: StateStore;
  listener: StatusListener;
  /** Of the control plane. Without it, no task is run again. */
  reachability?: { check(): Promise<boolean> };
}

/** Owns the node's tasks: runs those assigned, removes the rest, and keeps both on disk. */
export class Worker implements Module {
  readonly #scope: Scope;
  readonly #ports: WorkerPorts;
  readonly #runners = new Map<string, TaskRunner>();
  readonly #runs = new Set<Promise<void>>();
  /** Oldest first. */
  readonly #removed = new Set<string>();
  readonly #saving: Reconciler;
  readonly #sweeping: Reconciler;
  #nodeId = '';
  /** Until then, a write would replace the tasks on disk with none. */
  #isRestored = false;

  constructor(scope: Scope, ports: WorkerPorts) {
    this.#scope = scope;
    this.#ports = ports;
    this.#saving = new Reconciler(scope, 'save the tasks', () => this.#write());
    this.#sweeping = new Reconciler(scope, 'remove stray containers', () => this.#sweep());
  }

  /** Carries on with the tasks on disk. Call it once, before any assignment. */
  async restore(nodeId: string): Promise<void> {
    this.#nodeId = nodeId;
    try {
      for (const record of await loadRecords(this.#ports.store)) this.#launch(record);
    } catch (error) {
      if (!(error instanceof DamagedDocument)) throw error;
      this.#scope.log.warn({}, 'tasks.json is damaged; containers will be adopted once the control plane names them');
    }
    this.#isRestored = !this.#scope.signal.aborted;
  }

  /** Takes the complete set: any other task is removed, and so is any container that no task accounts for. */
  assign(assignments: Assignments): void {
    const assigned = new Set(assignments.tasks.map(({ id }) => id));
    this.update({ ...assignments, removed: [...this.#runners.keys()].filter((id) => !assigned.has(id)) });
    void this.#sweeping.run();
  }

  update({ tasks, specs, removed }: Assignments & { removed: string[] }): void {
    if (this.#scope.signal.aborted) return;
    const specsByRevision = new Map(specs.map((spec) => [spec.revision, spec]));
    for (const task of tasks) {
      if ('isUnreadable' in task) this.#acceptUnreadable(task);
      else this.#accept(task, specsByRevision.get(task.revision));
    }
    for (const id of removed) this.#remove(id);
  }

  /** The tasks that are assigned to the node, finished ones too, in the order of their arrival. */
  tasks(): HeldTask[] {
    const nodeId = this.#nodeId;
    const records = [...this.#runners.values()].map(({ record }) => record).filter(({ isRemoved }) => !isRemoved);
    return records.map((record) => ({ ...record, nodeId, state: record.status?.state ?? record.state }));
  }

  reportAll(): void {
    for (const { record } of this.#runners.values()) this.#report(record);
  }

  /** Removes every task, and resolves when the node has no container left or the scope has ended. */
  async clear(): Promise<void> {
    this.update({ tasks: [], specs: [], removed: [...this.#runners.keys()] });
    await Promise.all(this.#runs);
    await retry(this.#scope, async () => {
      if (!(await this.#sweeping.run())) throw new Error('containers are left');
    }).catch(() => {});
  }

  /** Lets go of the tasks and leaves their containers as they are. */
  async stop(): Promise<void> {
    await Promise.all([...this.#runs, this.#saving.idle(), this.#sweeping.idle()]);
    if (!this.#isRestored) return;
    await this.#write().catch((err) => this.#scope.log.error({ err }, 'cannot save the tasks'));
  }

  #accept(task: AssignedTask, spec: TaskSpec | undefined): void {
    const runner = this.#runners.get(task.id);
    if (runner?.record.isRemoved || this.#removed.has(task.id)) {
      // Most likely a late message. If the task does still count, this report gets it replaced.
      if (!isTerminal(task.state)) this.#refuse(task, 'the task had already been removed from this node');
    } else if (runner !== undefined) {
      if (runner.update(task)) void this.#saving.run();
    } else if (spec === undefined) {
      if (!isTerminal(task.state)) this.#refuse(task, TOO_NEW);
    } else {
      const { revision: _, ...fields } = task;
      this.#launch({ ...fields, spec, restarts: shifted(task.restarts, this.#scope.clock.now()), isRemoved: false });
      void this.#saving.run();
    }
  }

  /** One that is here already carries on, and still obeys any desired state that can be read. */
  #acceptUnreadable({ id, desiredState }: UnreadableTask): void {
    const runner = this.#runners.get(id);
    if (runner === undefined) this.#refuse({ id, state: 'assigned' }, TOO_NEW);
    else if (desiredState && runner.update({ desiredState, state: runner.record.state })) void this.#saving.run();
  }

  #refuse({ id, state }: Pick<AssignedTask, 'id' | 'state'>, error: string): void {
    const timestamp = this.#scope.clock.now();
    this.#ports.listener.report(id, { state: 'rejected', message: state, error, timestamp }, true);
  }

  #remove(taskId: string): void {
    this.#ports.listener.forget(taskId);
    const runner = this.#runners.get(taskId);
    if (runner === undefined || runner.record.isRemoved) return;
    runner.remove();
    void this.#saving.run();
  }

  #launch(record: TaskRecord): void {
    if (this.#scope.signal.aborted) return;
    const { id, slot, genericResources, volumes, spec } = record;
    const { executor, dependencies, reachability } = this.#ports;
    const task = { id, slot, genericResources, volumes, spec, nodeId: this.#nodeId };
    const controller = controllerWith(dependencies(), executor, task);
    const save = (): Promise<void> => this.#saveNow();
    const isReachable = async (): Promise<boolean> => reachability?.check() ?? true;
    const reruns = new Reruns(this.#scope, record, controller, { isReachable, save });
    const runner = new TaskRunner(this.#scope, record, controller, {
      statusChanged: () => this.#statusChanged(record),
      save,
      afterEnd: (ending, signal) => reruns.after(ending, signal),
    });
    this.#runners.set(id, runner);
    const run: Promise<void> = runner.run().then((isGone) => {
      this.#runs.delete(run);
      if (isGone) this.#forget(id);
    });
    this.#runs.add(run);
  }

  #forget(taskId: string): void {
    this.#runners.delete(taskId);
    this.#removed.add(taskId);
    const [oldest] = this.#removed;
    if (oldest !== undefined && this.#removed.size > REMEMBERED_REMOVALS) this.#removed.delete(oldest);
    void this.#saving.run();
  }

  #statusChanged(record: TaskRecord): void {
    const { id, spec, status, desiredState } = record;
    if (status === undefined) return;
    const isMilestone = isAwaited(status.state, desiredState);
    const fields = { task: id, service: spec.serviceName, reason: status.error };
    this.#scope.log[isMilestone || status.error ? 'info' : 'debug'](fields, `task ${status.state}`);
    this.#report(record);
    // A passing state is not worth a write: its step is safe to repeat.
    if (isMilestone) void this.#saving.run();
  }

  #report({ id, status, desiredState, isRemoved }: TaskRecord): void {
    if (status === undefined || isRemoved) return;
    this.#ports.listener.report(id, status, isAwaited(status.state, desiredState));
  }

  async #saveNow(): Promise<void> {
    if (await this.#saving.run()) return;
    throw new Error(`cannot write to the agent's data folder: ${messageOf(this.#saving.lastError)}`);
  }

  #write(): Promise<void> {
    const records = [...this.#runners.values()].map(({ record }) => record);
    return saveRecords(this.#ports.store, records);
  }

  async #sweep(): Promise<void> {
    const { executor, dependencies } = this.#ports;
    const isKnown = (taskId: string): boolean => this.#runners.has(taskId);
    await executor.removeStrays(this.#nodeId, isKnown, this.#scope.signal);
    for (const dependency of dependencies()) await dependency.releaseStrays?.(this.#nodeId, isKnown);
    // A create that was given up on may still come about, and people copy containers with their labels.
    this.#sweeping.runAfter(SWEEP_EVERY_MS);
  }
}
