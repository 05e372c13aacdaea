import { z } from 'zod';

/** In rising order. A task's observed and desired states only ever move down this list. */
const TASK_STATES = [
  'new',
  'pending',
  'assigned',
  'accepted',
  'preparing',
  'ready',
  'starting',
  'running',
  'complete',
  'shutdown',
  'failed',
  'rejected',
  'remove',
  'orphaned',
] as const;

export const TaskState = z.enum(TASK_STATES);
export type TaskState = z.infer<typeof TaskState>;

/** `ready` is "pull and create, but do not start". `complete` is how a job's task is told to run. */
export const DesiredState = TaskState.extract(['ready', 'running', 'complete', 'shutdown', 'remove']);
export type DesiredState = z.infer<typeof DesiredState>;

const RANKS = Object.fromEntries(TASK_STATES.map((state, rank) => [state, rank])) as Record<TaskState, number>;

export function isBefore(state: TaskState, other: TaskState): boolean {
  return RANKS[state] < RANKS[other];
}

export function isTerminal(state: TaskState): boolean {
  return isBefore('running', state);
}

/** Whether the control plane still wants the task, as opposed to having told it to stop. */
export function isWanted(desired: DesiredState): boolean {
  return isBefore(desired, 'shutdown');
}
