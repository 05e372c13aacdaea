import pLimit from 'p-limit';
import type { HeartbeatReply } from '../../core/protocol/agent.ts';
import {
  type HostUsage,
  heartbeatsPerReport,
  MAX_MEASURED_TASKS,
  type TaskUsage,
  type UsageReport,
} from '../../core/protocol/usage.ts';
import { sleep } from '../../core/util/clock.ts';
import { isDefined } from '../../core/util/collections.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Module } from '../contracts/module.ts';
import type { Task } from '../contracts/task.ts';
import type { Scope } from '../runtime/scope.ts';
import type { Worker } from '../worker/worker.ts';
import { type Meter, milliCpusBetween, type Reading } from './meter.ts';
import { type Figures, hasMoved } from './movement.ts';

const SHORTEST_PERIOD_MS = 10_000;
const LONGEST_PERIOD_MS = 60_000;
/** Docker 20.10 answers all who wait once a second, so one at a time would take a second for each task. */
const READINGS_AT_ONCE = 8;

interface Sample extends Figures {
  at: number;
  /** Until the next sample, if that takes as long as this one did. */
  periodMs: number;
}

/** Samples usage on a timer of its own. A heartbeat takes the last sample, and so never waits for the engine. */
export class Metrics implements Module {
  readonly #scope: Scope;
  readonly #meter: Meter;
  readonly #worker: Pick<Worker, 'tasks'>;
  #pauseMs = SHORTEST_PERIOD_MS;
  #lastOfHost: Reading | undefined;
  #lastOfTasks = new Map<string, Reading>();
  #sample: Sample | undefined;
  #sent: Sample | undefined;
  /** Heartbeats since the last that carried the tasks. */
  #skipped = 0;

  constructor(scope: Scope, meter: Meter, worker: Pick<Worker, 'tasks'>) {
    this.#scope = scope;
    this.#meter = meter;
    this.#worker = worker;
  }

  start(): void {
    void this.#run();
  }

  heartbeatBody(): { usage?: UsageReport } {
    if (!this.#sample) return {};
    this.#sent = this.#sample;
    const { at, tasks, ...rest } = this.#sample;
    const isDue = this.#skipped === 0 || this.#skipped >= heartbeatsPerReport(tasks.length);
    this.#skipped = isDue ? 1 : this.#skipped + 1;
    const ageMs = Math.max(0, this.#scope.clock.now() - at);
    return { usage: { ...rest, ageMs, tasks: isDue ? tasks : undefined } };
  }

  /** A crowded node counts its heartbeats to know when its tasks are due, so it skips none. */
  hasNews(): boolean {
    if (!this.#sample) return false;
    return !this.#sent || heartbeatsPerReport(this.#sample.tasks.length) > 1 || hasMoved(this.#sent, this.#sample);
  }

  onHeartbeat({ periodMs }: HeartbeatReply): void {
    this.#pauseMs = Math.min(Math.max(periodMs, SHORTEST_PERIOD_MS), LONGEST_PERIOD_MS);
  }

  /** Any report may have been lost with the connection. */
  resync(): void {
    this.#skipped = 0;
  }

  async #run(): Promise<void> {
    const { clock, signal } = this.#scope;
    while (!signal.aborted) {
      const began = clock.now();
      const [host, tasks] = await Promise.all([this.#measureHost(), this.#measureTasks()]);
      const at = clock.now();
      if (heartbeatsPerReport(this.#sample?.tasks.length ?? 0) === 1) this.#skipped = 0;
      this.#sample = { at, periodMs: this.#pauseMs + Math.max(0, at - began), host, tasks };
      await sleep(clock, this.#pauseMs, signal);
    }
  }

  async #measureHost(): Promise<HostUsage> {
    const before = this.#lastOfHost;
    const reading = await this.#meter.host(this.#scope.signal).catch(this.#goWithout);
    this.#lastOfHost = reading;
    if (!reading) return {};
    const { memoryBytes, diskBytes, diskFreeBytes } = reading;
    return { milliCpus: milliCpusBetween(before, reading), memoryBytes, diskBytes, diskFreeBytes };
  }

  async #measureTasks(): Promise<TaskUsage[]> {
    const before = this.#lastOfTasks;
    const readings = new Map<string, Reading>();
    const measure = async (task: Task): Promise<TaskUsage | undefined> => {
      const reading = await this.#meter.task(task, this.#scope.signal).catch(this.#goWithout);
      if (!reading) return undefined;
      readings.set(task.id, reading);
      return {
        id: task.id,
        milliCpus: milliCpusBetween(before.get(task.id), reading),
        memoryBytes: reading.memoryBytes,
      };
    };
    const running = this.#worker.tasks().filter(({ state }) => state === 'running');
    const usage = await pLimit(READINGS_AT_ONCE).map(running.slice(0, MAX_MEASURED_TASKS), measure);
    this.#lastOfTasks = readings;
    return usage.filter(isDefined);
  }

  /** The session already warns of an engine that is away. */
  readonly #goWithout = (error: unknown): undefined => {
    this.#scope.log.debug({ reason: messageOf(error) }, 'cannot measure usage');
  };
}
