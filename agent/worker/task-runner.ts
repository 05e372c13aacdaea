import { type DesiredState, isBefore, isTerminal, isWanted } from '../../core/engine/task-state.ts';
import type { AssignedTask } from '../../core/protocol/agent.ts';
import { sleep } from '../../core/util/clock.ts';
import type { TaskController } from '../contracts/executor.ts';
import type { Observation } from '../contracts/task.ts';
import { insist, type Scope } from '../runtime/scope.ts';
import { Latch } from '../runtime/waiting.ts';
import { afterError, nextStep, type Progress, progressOf, type Step } from './steps.ts';
import type { TaskRecord } from './task-records.ts';

const RETRY_MS = 1_000;

export interface RunnerHooks {
  statusChanged(record: TaskRecord): void;
  /** Resolves once the record is on disk as it stands. */
  save(): Promise<void>;
  /** Gives what to report when a running container has ended. It may have started the container again. */
  afterEnd(ending: Progress, signal: AbortSignal): Promise<Progress | undefined>;
}

/** Takes one task through its life, a step at a time, and removes its container when the task has left the node. */
export class TaskRunner {
  readonly record: TaskRecord;
  readonly #scope: Scope;
  readonly #controller: TaskController;
  readonly #hooks: RunnerHooks;
  /** Interrupts every step but the shutdown. */
  readonly #unwanted = new AbortController();
  #changed = new Latch();
  #hasShutDown = false;

  constructor(scope: Scope, record: TaskRecord, controller: TaskController, hooks: RunnerHooks) {
    this.record = record;
    this.#scope = scope;
    this.#controller = controller;
    this.#hooks = hooks;
  }

  /** Says whether anything changed. */
  update({ desiredState, state }: Pick<AssignedTask, 'desiredState' | 'state'>): boolean {
    // The control plane has given away whatever a task held once it calls the task finished.
    return this.#raiseDesiredState(isTerminal(state) && isWanted(desiredState) ? 'shutdown' : desiredState);
  }

  remove(): void {
    this.record.isRemoved = true;
    this.#raiseDesiredState('remove');
    this.#wake();
  }

  /** Resolves with true when nothing is left of the task, or with false when the scope ends first. */
  async run(): Promise<boolean> {
    const { signal } = this.#scope;
    const interrupt = (): void => {
      this.#unwanted.abort();
      this.#wake();
    };
    signal.addEventListener('abort', interrupt);
    try {
      while (!signal.aborted && !isTerminal(this.#progress.state)) await this.#advance();
      // However the task ended, and whoever said so, nothing of it may run on.
      const isStopped = this.#hasShutDown || (await this.#insist('stop', () => this.#controller.shutdown(signal)));
      // Its volumes are held until this node says that it has ended, even if that was before the node heard of it.
      if (isStopped && this.record.volumes && !this.record.status)
        this.#publish({ state: 'shutdown', message: 'shutdown' });
      while (!signal.aborted && !this.record.isRemoved) await this.#changed.opened;
      return await this.#insist('remove', () => this.#controller.remove(signal));
    } finally {
      signal.removeEventListener('abort', interrupt);
    }
  }

  get #progress(): Progress {
    return progressOf(this.record);
  }

  #raiseDesiredState(desired: DesiredState): boolean {
    if (!isBefore(this.record.desiredState, desired)) return false;
    this.record.desiredState = desired;
    if (!isWanted(desired)) this.#unwanted.abort();
    this.#wake();
    return true;
  }

  #wake(): void {
    this.#changed.open();
    this.#changed = new Latch();
  }

  async #advance(): Promise<void> {
    const current = this.#progress;
    const step = nextStep(current.state, this.record.desiredState);
    if (step === undefined) return this.#changed.opened;
    const signal = step.action === 'shutdown' ? this.#scope.signal : this.#unwanted.signal;
    try {
      const seen = await this.#perform(step, signal);
      this.#hasShutDown = step.action === 'shutdown';
      await this.#conclude(step, { ...current, ...seen, state: step.state, message: step.message, error: undefined });
    } catch (error) {
      if (signal.aborted) return;
      const next = afterError(current, step, error);
      if (next.state !== current.state || next.error !== current.error) await this.#conclude(step, next);
      if (!isTerminal(next.state)) await sleep(this.#scope.clock, RETRY_MS, signal);
    }
  }

  async #perform({ action }: Step, signal: AbortSignal): Promise<Observation> {
    if (action === undefined) return {};
    // The one write that a task waits for. With "starting" on disk, no later agent makes it a second container.
    if (action === 'start') await this.#hooks.save();
    signal.throwIfAborted();
    return this.#controller[action](signal);
  }

  async #conclude({ action }: Step, next: Progress): Promise<void> {
    const hasEnded = action === 'wait' && isTerminal(next.state);
    const progress = hasEnded ? await this.#hooks.afterEnd(next, this.#unwanted.signal) : next;
    if (progress !== undefined) this.#publish(progress);
  }

  #publish(progress: Progress): void {
    this.record.status = { ...progress, timestamp: this.#scope.clock.now() };
    this.#hooks.statusChanged(this.record);
  }

  /** False if the scope ends first. */
  async #insist(verb: string, work: () => Promise<unknown>): Promise<boolean> {
    if (this.#scope.signal.aborted) return false;
    return insist(this.#scope, `${verb} the container of task ${this.record.id}`, work, {
      longestDelayMs: RETRY_MS,
    }).then(
      () => true,
      () => false,
    );
  }
}
