import type { DesiredState } from '../../core/engine/task-state.ts';
import type { TaskSpec, TaskStatus } from '../../core/protocol/agent.ts';
import type { Restarts } from '../../core/protocol/restart-policy.ts';
import type { TaskVolume } from '../../core/protocol/volumes.ts';
import type { Claims } from '../nodes/records.ts';
import { type Partition, partitions } from '../store/partition.ts';
import type { Ref } from '../store/store.ts';
import type { Versioned } from '../store/versioned.ts';
import { type GroupKey, groupDigits, groupOfTask } from './ids.ts';

export interface Revision extends TaskSpec {
  /** A hash of all that a task must be replaced to change, which leaves out placement. */
  shape: string;
  /** A hash of the placement. */
  placement: string;
}

/** A number, or for the global modes a node's ID. */
export type Slot = number | string;

export interface VolumeUse extends TaskVolume {
  readOnly: boolean;
}

/** Why a task took another's place. An eviction is by an enforcer, or from a node that is lost. */
export type ReplacementReason = 'update' | 'restart' | 'drain' | 'rebalance' | 'eviction';

export interface Task extends Versioned {
  serviceId: string;
  slot: Slot;
  /** Its place among the tasks of its slot. */
  serial: number;
  revision: string;
  desired: DesiredState;
  status: TaskStatus;
  /** Set once it is assigned, with what it holds there until it ends. */
  nodeId?: string;
  claims?: Claims;
  volumes?: VolumeUse[];
  /** For a task with volumes: its own node has said that it ended. */
  letGo?: true;
  runningAt?: number;
  endedAt?: number;
  /** It stays at desired `ready` at least until this. */
  startAt?: number;
  restarts?: Restarts;
  /** Absent if it replaced no task. */
  reason?: ReplacementReason;
  /** A job's run. */
  iteration?: number;
  /** Made by a rolling update, which answers for its early failure. */
  rolled?: true;
  /** It shares a node with the task that it replaces, and the two count as one replica there. */
  uncounted?: true;
  /** It needs what its predecessor holds, so that one stops first. `forced` is against a start-first order. */
  handover?: 'planned' | 'forced';
  /** An enforcer rejected it, and not its node, where it runs on until it is told to stop. */
  evicted?: true;
  /** The restart policy gave it no successor. Only an update refills its slot. */
  exhausted?: true;
  /** It was given up on a lost node. Nothing waits for it to stop, and after a day it is orphaned. */
  abandoned?: true;
}

export const revisions = partitions<Revision>('revisions');
export const taskPartitions = partitions<Task>('tasks');
export const tasks = ({ handle, group }: GroupKey): Partition<Task> =>
  taskPartitions(`${handle}#${groupDigits(group)}`);
export const taskKey = (id: string): Ref<Task> => tasks(groupOfTask(id)).at(id);

/** An index: the sort keys are the IDs of the node's tasks. */
export const assignments = partitions<true>('assignments');
