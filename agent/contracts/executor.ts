import type { NodeDescription } from '../../core/engine/node.ts';
import type { ExecItem } from '../../core/protocol/exec.ts';
import type { LogLine, LogOptions } from '../../core/protocol/logs.ts';
import type { TaskDependencies } from './dependency.ts';
import type { Module } from './module.ts';
import type { Observation, Task } from './task.ts';

/** Starts a container that has ended, and does not wait for it to be healthy. */
export type Rerun = () => Promise<Observation>;

/**
 * Drives one task. Any step may be repeated, also by a later agent, and must then do nothing twice. An aborted step
 * rejects, but only once it can no longer create or start anything.
 */
export interface TaskController {
  /** Prepares the task's dependencies and creates its container. */
  prepare(signal: AbortSignal): Promise<Observation>;
  /** Starts the container unless it has ever run, and resolves once it is healthy. */
  start(signal: AbortSignal): Promise<Observation>;
  /** Resolves when the container exits with 0, and fails on any other end. */
  wait(signal: AbortSignal): Promise<Observation>;
  /** Restores what an ended container needs, with no help from the control plane. `TaskFailure` holds it back. */
  prepareRerun?(signal: AbortSignal): Promise<Rerun>;
  /** Stops the container, if one is running, with its stop signal and grace. */
  shutdown(signal: AbortSignal): Promise<Observation>;
  /** Removes all that is left of a task that has been shut down. */
  remove(signal: AbortSignal): Promise<void>;
}

export interface Executor extends Module {
  describe(signal: AbortSignal): Promise<NodeDescription>;
  controller(task: Task, dependencies: TaskDependencies): TaskController;
  /** Undefined if the task has no container that has started. Following ends when the container does. */
  logs(task: Task, options: LogOptions, signal: AbortSignal): Promise<AsyncIterable<LogLine> | undefined>;
  /** Runs a command in the task's container, once. To stop reading does not stop it. */
  exec(task: Task, command: string[], signal: AbortSignal): AsyncIterable<ExecItem>;
  /** Sends the signal of this name or number to the first process of the task's container. */
  kill(task: Task, name: string, signal: AbortSignal): Promise<void>;
  /** Stops and removes the node's containers that belong to no known task. */
  removeStrays(nodeId: string, isKnown: (taskId: string) => boolean, signal: AbortSignal): Promise<void>;
}

/** The part of an executor that the worker drives. */
export type TaskExecutor = Pick<Executor, 'controller' | 'removeStrays'>;

/** Swarm's wording for a container that ended badly. */
export function exitError(exitCode: number, wasUnhealthy: boolean): string {
  const reasons = [
    exitCode !== 0 && `task: non-zero exit (${exitCode})`,
    wasUnhealthy && 'dockerexec: unhealthy container',
  ];
  return reasons.filter(Boolean).join(': ');
}
