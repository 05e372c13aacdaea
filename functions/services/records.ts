import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import type { TaskSpec } from '../../core/protocol/agent.ts';
import type { Finished, Pins } from '../../core/protocol/imports.ts';
import type { ServiceEndpoint } from '../networks/records.ts';
import { partition, partitions } from '../store/partition.ts';
import type { Ref } from '../store/store.ts';
import type { Versioned } from '../store/versioned.ts';
import type { GroupKey } from '../tasks/ids.ts';
import { groupDigits } from '../tasks/ids.ts';
import type { Slot } from '../tasks/records.ts';
import type { AutoscalerState } from './autoscaled.ts';

export interface UpdateStatus {
  state: 'updating' | 'paused' | 'completed' | 'rollback_started' | 'rollback_paused' | 'rollback_completed';
  message: string;
  startedAt: number;
  completedAt?: number;
  /** How many slots there were to replace, once known. The failure ratio is measured against it. */
  slots?: number;
}

/** A spec together with the revision that its tasks are made from. */
export interface ResolvedSpec {
  spec: ServiceSpec;
  revision: string;
  /** The ID of the value that holds its registry login. */
  login?: string;
  networks?: TaskSpec['networks'];
}

export type RunResult = 'succeeded' | 'failed' | 'replaced';

/** The ticks that one run was in the way of, and the time of the last. */
export interface Skips {
  run: number;
  count: number;
  at: number;
}

export interface Schedule {
  /** The first tick that has not been dealt with. */
  nextAt: number;
  lastTick?: number;
  last?: { run: number; startedAt: number; endedAt: number; result: RunResult };
  skipped?: Skips;
  /** The last outage that cost a tick: the first such tick, and when the loss was noticed. */
  missed?: { from: number; at: number };
}

/** A job's run, where that does not follow from its spec. */
export interface OnDemand {
  /** The run is over, or there has been none. */
  resting?: true;
  /** That of a replicated job when the run began. */
  size?: NonNullable<ServiceSpec['Mode']>['ReplicatedJob'];
}

export interface Imported {
  /** The service's ID in the Swarm. */
  from: string;
  /** The tasks that had ended for good there, and a hash of the spec that they ended under. */
  finished?: { tasks: Finished[]; meaning: string };
}

export interface Service extends Versioned, ResolvedSpec {
  previous?: ResolvedSpec;
  /** Counts updates and rollbacks, from 0. For a job this is its iteration. */
  run: number;
  runStartedAt: number;
  updateStatus?: UpdateStatus;
  endpoint?: ServiceEndpoint;
  /** No user has changed it since this version, so an update that was made from that one is still in sequence. */
  sameSince?: number;
  /** The groups that were last given permits. It is no part of the service's version. */
  lastGranted?: number[];
  /** Only its last scaling is part of the service's version. */
  autoscaler?: AutoscalerState;
  /** It is this that makes a job scheduled, since its labels may have been stored before they had a meaning. */
  schedule?: Schedule;
  /** On a scheduled job, and on one that has not run since it lost its schedule or was imported. */
  onDemand?: OnDemand;
  imported?: Imported;
  /** The hosts that hold its data. They are no part of its spec, so they outlast every update. */
  pins?: Pins;
  /** Gone for operators. The record stays until the last task has. */
  removed?: true;
}

/** The last few commits that wrote the guard, oldest first. */
export interface ReferenceGuard {
  /** The handles and new versions of services that came to name something. */
  writers: [string, number][];
  removed: string[];
}

export type Mode = 'replicated' | 'global' | 'replicated-job' | 'global-job';

export interface Pace {
  startFirst: boolean;
  delayMs: number;
}

/** What a service asks of one of its groups. Only the service's controller writes it. */
export interface GroupSpec {
  mode: Mode;
  run: number;
  revision: string;
  /** Empty for the global modes, where the nodes decide. */
  slots: number[];
  update: { startFirst: boolean; delayMs: number; monitorMs: number; paused: boolean };
  /** The pace of a drain or a rebalance, while `update` holds a rollback's. */
  moves?: Pace;
  retired?: true;
  /** For a job that runs on demand. While it rests, no slot is desired. */
  onDemand?: 'running' | 'resting';
  /** The group's share of the service's. */
  pins?: Pins;
  finished?: Finished[];
}

/** A group's part in the present run. */
export interface Rollout {
  /** Slots that hold one of the update's permits. The service adds to this, and the group takes away. */
  permits: Slot[];
  /** The same for a drain or a rebalance. These outlast the run. */
  moving?: Slot[];
  /** The first failed replacement in each slot. */
  failures: { slot: Slot; taskId: string; at: number }[];
  /** When the last replacement started running or failed. */
  settledAt?: number;
}

export interface Counts {
  running: number;
  /** Wanted and unfinished. */
  active: number;
  completed: number;
}

export interface ServiceCounts extends Counts {
  /** Only rises. */
  restarts?: number;
}

export const NO_COUNTS: Counts = { running: 0, active: 0, completed: 0 };

/** What a group tells its service. */
export interface GroupStatus {
  run: number;
  /** Outdated slots that wait for a permit: those that serve nothing or are half replaced, and the rest. */
  disrupted: Slot[];
  outdated: Slot[];
  /** Slots that wait for a permit to move. */
  movable?: Slot[];
  /** A job's slots that will not run again. */
  finished: number;
  /** The revisions that its tasks name. */
  revisions: string[];
  /** At some time in this run, all of its tasks have been up to date. */
  rolledOut?: true;
  /** Those of the last run that was rolled out. A task that met them stayed, whatever it was made with. */
  constraints?: string[];
}

/** A rebalance's wish that a task be replaced on another node. */
export interface Relocation {
  slot: Slot;
  taskId: string;
  to: string;
  at: number;
  /** It is then kept only to say so, until the task ends or the service is rebalanced again. */
  givenUpAt?: number;
}

/** A few of a service's slots, reconciled together. It is the guard of every decision about them. */
export interface Group {
  serviceId: string;
  index: number;
  spec: GroupSpec;
  rollout: Rollout;
  status?: GroupStatus;
  /** A rebalance adds to these, and the group takes away. */
  relocations?: Relocation[];
  counts: Counts;
  needs: Need[];
  /** Of its tasks' IDs. */
  checksum: number;
  /** A fingerprint of the record of its endpoints, if it has any. */
  endpoints?: number;
  /** How many of its tasks the nodes' ledgers counted as active. If they now count fewer, one has ended. */
  placed?: number;
  /** It has a new spec to carry out, or waits for a node to start or stop a task. */
  unsettled?: true;
  wakeAt?: number;
}

/** A group with tasks that no node can take. */
export interface Unplaced {
  handle: string;
  group: number;
  needs: Need[];
}

/** A kind of pending task, and why it is pending. The reason is absent when only its whole slot can tell. */
export interface Need {
  serviceId: string;
  revision: string;
  reason?: string;
}

/** These three are keyed by handle. The second is an index of the services that follow the nodes. */
export const services = partition<Service>('services');
export const globalServices = partition<true>('global-services');
export const serviceCounts = partition<ServiceCounts>('counts');
/** An index, by a stack's name, a slash and a handle. */
export const stackServices = partition<true>('stack-services');

type StoredGroup = Omit<Group, 'spec' | 'status' | 'rollout'> & {
  orders: GroupSpec;
  survey?: GroupStatus;
  rollout: Omit<Rollout, 'permits'> & { lanes: Slot[] };
};

export const groups = partitions<Group>('groups', {
  toStored: ({ spec, status, rollout: { permits, ...rollout }, ...rest }): StoredGroup => ({
    ...rest,
    orders: spec,
    survey: status,
    rollout: { ...rollout, lanes: permits },
  }),
  fromStored: ({ orders, survey, rollout: { lanes, ...rollout }, ...rest }: StoredGroup) => ({
    ...rest,
    spec: orders,
    status: survey,
    rollout: { ...rollout, permits: lanes },
  }),
});
export const groupKey = ({ handle, group }: GroupKey): Ref<Group> => groups(handle).at(groupDigits(group));
export const unplaced = partition<Unplaced>('unplaced');
export const unplacedKey = ({ handle, group }: GroupKey): Ref<Unplaced> => unplaced.at(handle + groupDigits(group));

export const referencesKey: Ref<ReferenceGuard> = { pk: 'references', sk: 'references' };
