import { type Restart, restartOf } from '../../core/protocol/restart-policy.ts';
import { sleep } from '../../core/util/clock.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Rerun, TaskController } from '../contracts/executor.ts';
import { TaskFailure } from '../contracts/task.ts';
import { logFailure, type Scope } from '../runtime/scope.ts';
import { withTimeout } from '../runtime/waiting.ts';
import { type Progress, progressOf } from './steps.ts';
import type { TaskRecord } from './task-records.ts';

/** Also the shortest delay, so that one lost call is not taken for an outage. */
const LOOK_EVERY_MS = 1_000;
const PREPARE_TIMEOUT_MS = 30_000;

export interface RerunPorts {
  isReachable(): Promise<boolean>;
  /** Resolves once the record is on disk as it stands. */
  save(): Promise<void>;
}

/**
 * Stands in for the control plane while it is away, by starting a task's container again. Each end of the container is
 * either reported or followed by a rerun, never both: the choice is on disk before anything comes of it.
 */
export class Reruns {
  readonly #scope: Scope;
  readonly #record: TaskRecord;
  readonly #controller: TaskController;
  readonly #ports: RerunPorts;

  constructor(scope: Scope, record: TaskRecord, controller: TaskController, ports: RerunPorts) {
    this.#scope = scope;
    this.#record = record;
    this.#controller = controller;
    this.#ports = ports;
  }

  /** What to report of a running task whose container has ended. Nothing, if the agent closes before that is known. */
  async after(ending: Progress, signal: AbortSignal): Promise<Progress | undefined> {
    const { clock, log } = this.#scope;
    const record = this.#record;
    // A job's task is desired complete. Only the control plane can count a job's runs.
    if (record.desiredState !== 'running' || record.hasEnded) return ending;

    const now = clock.now();
    const run = {
      isComplete: ending.state === 'complete',
      runningAt: record.status?.timestamp,
      endedAt: now,
      restarts: record.status?.restarts ?? record.restarts,
    };
    const restart = restartOf(run, record.spec.template.RestartPolicy ?? {}, now);
    try {
      const rerun = restart && (await this.#rerunIfAlone(restart, signal));
      if (rerun || this.#scope.signal.aborted) return rerun;
    } catch (error) {
      log.warn({ task: record.id, reason: messageOf(error) }, 'the task cannot run again without the control plane');
    }
    record.hasEnded = true;
    // A full disk must not hide a failure.
    await this.#ports.save().catch(() => {});
    return this.#scope.signal.aborted ? undefined : ending;
  }

  /** Gives up as soon as the control plane answers, and throws what holds the task back. */
  async #rerunIfAlone({ delayMs, restarts }: Restart, signal: AbortSignal): Promise<Progress | undefined> {
    const { clock, log } = this.#scope;
    const dueAt = clock.now() + delayMs;
    for (let failures = 0; !signal.aborted && !(await this.#ports.isReachable()); ) {
      await sleep(clock, LOOK_EVERY_MS, signal);
      if (clock.now() < dueAt) continue;
      try {
        const rerun = await withTimeout(clock, PREPARE_TIMEOUT_MS, signal, (limit) => this.#prepare(limit));
        if ((await this.#ports.isReachable()) || signal.aborted) break;
        return await this.#countAndRun(rerun, restarts);
      } catch (error) {
        if (error instanceof TaskFailure) throw error;
        if (!signal.aborted) logFailure(log, failures++, error, `run task ${this.#record.id} again`);
      }
    }
    return undefined;
  }

  async #prepare(signal: AbortSignal): Promise<Rerun> {
    if (!this.#controller.prepareRerun) throw new TaskFailure('it is not a container');
    return this.#controller.prepareRerun(signal);
  }

  /** A start that fails has used its attempt, and the next look at the container finds it ended. */
  async #countAndRun(rerun: Rerun, restarts: Restart['restarts']): Promise<Progress> {
    const { clock, log } = this.#scope;
    const record = this.#record;
    const { status } = record;
    const before = progressOf(record);
    const restartCount = (before.restartCount ?? 0) + 1;
    const counted = { ...before, message: 'restarted by its node', error: undefined, restartCount, restarts };
    record.status = { ...counted, timestamp: clock.now() };
    await this.#ports.save().catch((error) => {
      record.status = status;
      throw error;
    });

    log.info({ task: record.id, restartCount }, 'the control plane is away; running the task again');
    const seen = await rerun().catch((error) => {
      log.warn({ task: record.id, reason: messageOf(error) }, 'the container did not start again');
    });
    return { ...counted, ...seen };
  }
}
