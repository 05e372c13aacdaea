import type { ClusterVolumeSpec } from '../../core/engine/volume.ts';
import type { AssignedVolume, ControllerCall, CreatedVolume } from '../../core/protocol/volumes.ts';
import { partition, partitions } from '../store/partition.ts';
import type { Versioned } from '../store/versioned.ts';

/** A step that the plugin refused, and when it is next tried. */
export interface Setback {
  error: string;
  count: number;
  retryAt: number;
  /** The node that made the call. Another is preferred next time. */
  nodeId: string;
}

/** One stay of a volume on a node. It goes through its states in this order, and is then deleted. */
export interface Publication {
  id: string;
  state: 'pending-publish' | 'published' | 'pending-node-unpublish' | 'pending-controller-unpublish';
  readOnly: boolean;
  /** The plugin's ID for the node, once an attach may have been tried. It is kept, as the node may be removed. */
  attachedTo?: string;
  publishContext?: Record<string, string>;
  setback?: Setback;
  /** What the node says is going wrong. */
  nodeError?: string;
}

export interface Step {
  method: ControllerCall['method'];
  /** The node whose publication it is for. */
  target?: string;
}

/** The one controller call that a volume may have under way. */
export interface PendingCall extends Step {
  id: string;
  nodeId: string;
  startBy: number;
  /** Even a call that started at the last moment has timed out by now. */
  until: number;
}

/** It is the guard of every decision about who uses the volume. */
export interface Volume extends Versioned {
  name: string;
  driver: string;
  options: Record<string, string>;
  labels: Record<string, string>;
  /** Its secrets are named by ID. */
  spec: ClusterVolumeSpec;
  created?: CreatedVolume;
  /** Whether the plugin attaches volumes to nodes, and so can take one away from a dead node. */
  attaches?: boolean;
  /** A create ended with no clear answer, so the plugin may have the volume though we have no ID for it. */
  mayExist?: true;
  /** By task ID, from the commit that places a task until its node has seen it stop. */
  users: Record<string, { nodeId: string; readOnly: boolean }>;
  /** By node ID. */
  publications: Record<string, Publication>;
  call?: PendingCall;
  /** Of a create or a delete. */
  setback?: Setback;
  /** What it waits for, in words for the operator. */
  waitsFor?: string;
  /** An operator has removed it. It keeps its name until the plugin has deleted it, lest a new one be the same data. */
  deleting?: true;
  /** Removed by force: hidden at once, and the plugin is not told. */
  removed?: true;
}

/** What a node has been told about a volume. It outlives the volume, for a node that is away. */
export type VolumeAssignment = Omit<AssignedVolume, 'secrets'> & { secrets: NonNullable<ClusterVolumeSpec['Secrets']> };

export const volumes = partition<Volume>('volumes', {
  toStored: ({ call, ...rest }) => ({ ...rest, lease: call }),
  fromStored: ({ lease, ...rest }: Omit<Volume, 'call'> & { lease?: PendingCall }) => ({ ...rest, call: lease }),
});
export const volumeAssignments = partitions<VolumeAssignment>('volume-assignments');
