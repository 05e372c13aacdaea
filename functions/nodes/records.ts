import type { NodeFacts } from '../../core/engine/constraints.ts';
import type { DesiredState } from '../../core/engine/task-state.ts';
import type { HostUsage } from '../../core/protocol/usage.ts';
import { partition, partitions } from '../store/partition.ts';
import type { Ref } from '../store/store.ts';
import type { Versioned } from '../store/versioned.ts';

export interface NodeStatus {
  state: 'ready' | 'unknown' | 'down';
  message?: string;
  since: number;
  /** Its tasks are to be replaced. A down node is not lost while no node at all can be heard. */
  lost?: true;
}

export interface Node extends Versioned, NodeFacts {
  status: NodeStatus;
  /** Why its agent cannot reach the engine. It keeps its tasks meanwhile, and gets no new ones. */
  engineTrouble?: string;
  pushes?: Push[];
  /** Its tasks are being moved away with care. It is paused meanwhile, and any other availability ends this. */
  drain?: { since: number };
  /** Its agent is being replaced, and until then it keeps its status and its tasks though it is silent. */
  excusedUntil?: number;
}

/** That an admin began to push an image to the node. Its description says whether the image arrived. */
export interface Push {
  name: string;
  fingerprint: string;
  at: number;
}

export interface RemovedNode {
  id: string;
  removedAt: number;
}

/** Tells a warm cache which nodes to read again. */
export interface Roster {
  /** How many changes there have ever been. */
  changes: number;
  /** The last few, oldest first: a node's ID and its new version, or null if it was removed. */
  recent: [string, number | null][];
}

/** Amounts by resource. See `claims.ts` for the keys. */
export type Claims = Record<string, number>;

/** What a node's tasks add up to. It is the guard of every decision about the node. */
export interface Ledger {
  nodeId: string;
  /** Rises with every write, so that a cache can tell which of two copies is newer. */
  serial: number;
  /** The version of the node that goes with this ledger. */
  nodeVersion: number;
  /** The node is about to be declared lost, unless a heartbeat takes this away first. */
  suspected?: true;
  /** The node has a `drain`, which a change to its tasks may finish. */
  draining?: true;
  reserved: Claims;
  /** What the node has been told about each volume that it has yet to let go of, by the volume's claim. */
  volumes?: Record<string, string>;
  /** Wanted, unfinished tasks by service handle, or if they are `uncounted`, by its `heirsKey`. */
  active: Record<string, number>;
  /** When tasks lately failed here, by service handle and revision. */
  failures: Record<string, number[]>;
  assignments: {
    version: number;
    /** Of every task's ID and desired state. */
    checksum: number;
    /** What the commit that made this version changed. Null is a removal. */
    changed: Record<string, DesiredState | null>;
  };
}

export interface Sampled {
  at: number;
  /** The age at which the figures are stale. */
  freshMs: number;
}

/** For each task `ID,CPU,MEMORY`, with spaces between: the start of its ID, and millicores and KiB in base 36. */
export type PackedTasks = string;

export interface StoredUsage extends Sampled {
  host: HostUsage;
  /** Absent if they are too many for one write unit, and so have a record of their own. */
  tasks?: PackedTasks;
}

export interface Heartbeat {
  at: number;
  /** The period that the node was told to keep. */
  periodMs: number;
  usage?: StoredUsage;
}

export interface LivenessState {
  nextAt: number;
  /** No node is declared down before this. */
  graceUntil: number;
  /** How widespread the silence was at the last check. */
  silence: 'few' | 'most' | 'all';
  /** The fleet is large and well, so its nodes may skip every other heartbeat. */
  maySkip?: boolean;
}

/** Records that every node writes are spread over this many partitions. */
const NODE_SHARDS = 8;

export function shardOf(nodeId: string): number {
  return Number.parseInt(nodeId.slice(-2), 36) % NODE_SHARDS;
}

export const nodes = partition<Node>('nodes');
export const rosterKey: Ref<Roster> = { pk: 'roster', sk: 'roster' };
export const removedNodes = partition<RemovedNode>('removed-nodes');
/** Removed nodes whose tasks and queue are still to be cleared away. */
export const departures = partition<RemovedNode>('departures');
export const ledgers = partitions<Ledger>('ledgers');
export const ledgerKey = (nodeId: string): Ref<Ledger> => ledgers(shardOf(nodeId)).at(nodeId);
/** The serials of some ledgers that changed, by node ID. The sort key begins with the time. */
export const ledgerNews = partition<Record<string, number>>('ledger-news');
export const heartbeats = partitions<Heartbeat>('heartbeats');
export const heartbeatKey = (nodeId: string): Ref<Heartbeat> => heartbeats(shardOf(nodeId)).at(nodeId);
const crowdedUsage = partitions<Sampled & { tasks: PackedTasks }>('usage');
export const crowdedUsageKey = (nodeId: string): Ref<Sampled & { tasks: PackedTasks }> =>
  crowdedUsage(shardOf(nodeId)).at(nodeId);
export const livenessKey: Ref<LivenessState> = { pk: 'liveness', sk: 'liveness' };
