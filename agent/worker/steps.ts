import { type DesiredState, isBefore, isTerminal, isWanted, type TaskState } from '../../core/engine/task-state.ts';
import type { TaskStatus } from '../../core/protocol/agent.ts';
import { messageOf } from '../../core/util/log.ts';
import { TaskFailure } from '../contracts/task.ts';
import type { TaskRecord } from './task-records.ts';

export type Progress = Omit<TaskStatus, 'timestamp'>;

export interface Step {
  /** What the controller must do first, if anything. */
  action?: 'prepare' | 'start' | 'wait' | 'shutdown';
  state: TaskState;
  message: string;
}

const LONGEST_ERROR = 1_000;

export function progressOf({ status, state, restartCount }: TaskRecord): Progress {
  return status ?? { state, message: state, restartCount };
}

/** The one step that a live task takes next, or none while it is held at ready. */
export function nextStep(state: TaskState, desired: DesiredState): Step | undefined {
  if (!isWanted(desired)) return { action: 'shutdown', state: 'shutdown', message: 'shutdown' };
  switch (state) {
    case 'accepted':
      return { state: 'preparing', message: 'preparing' };
    case 'preparing':
      return { action: 'prepare', state: 'ready', message: 'prepared' };
    case 'ready':
      return desired === 'ready' ? undefined : { state: 'starting', message: 'starting' };
    case 'starting':
      return { action: 'start', state: 'running', message: 'started' };
    case 'running':
      return { action: 'wait', state: 'complete', message: 'finished' };
    default:
      return { state: 'accepted', message: 'accepted' };
  }
}

/** A failure keeps the last message. A task that could not be stopped is not called finished. */
export function afterError(current: Progress, step: Step, cause: unknown): Progress {
  const error = messageOf(cause).slice(0, LONGEST_ERROR);
  if (!(cause instanceof TaskFailure) || step.action === 'shutdown') return { ...current, error };
  return {
    ...current,
    ...cause.observation,
    error,
    state: isBefore(current.state, 'starting') ? 'rejected' : 'failed',
  };
}

/** Whether the control plane acts on this state, as opposed to only showing it. */
export function isAwaited(state: TaskState, desired: DesiredState): boolean {
  return state === 'running' || isTerminal(state) || (state === 'ready' && desired === 'ready');
}
