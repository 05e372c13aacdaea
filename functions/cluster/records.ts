import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import type { Mesh } from '../../core/protocol/mesh.ts';
import { partition } from '../store/partition.ts';
import type { Versioned } from '../store/versioned.ts';

export const FIRST_FORMAT = 1;
/** From a cluster's first rotation of its key, after which an earlier release would use the wrong one. */
export const ROTATED_FORMAT = 2;
/** The newest that this release reads. */
export const FORMAT_VERSION = 2;

export interface Cluster extends Versioned {
  format: number;
  epoch: number;
  labels: Record<string, string>;
  heartbeatMs: number;
  /** Tasks kept per slot, the live one included. Negative keeps all. */
  taskHistory: number;
  /** A join token is derived from one of these and the cluster key, which is not in the table. */
  joinNonces: { worker: string; manager: string };
  /** Absent until the cluster key is first rotated. */
  keys?: KeysInUse;
  directory?: Directory;
  /** How many stacks have a record. The sweep looks for none without it. It is no part of the cluster's version. */
  stacks?: number;
  /** The same for webhooks. */
  webhooks?: number;
  /** Set once the index of stacks' services is whole. It too is no part of the version. */
  indexesStacks?: true;
  /** For services that name none. */
  logDriver?: TaskTemplate['LogDriver'];
  /** Swarm's tuning of Raft. It is kept only to be shown again. */
  raft?: Record<string, number | undefined>;
}

export interface KeyName {
  generation: number;
  fingerprint?: string;
}

interface KeysInUse {
  current: KeyName;
  /** Until the rotation has finished. */
  previous?: KeyName;
  /** Secrets that an earlier key derived, sealed with the current one, by the label that would derive them now. */
  carried: Record<string, string>;
}

export interface ScheduledKey {
  serial: number;
  notBefore: number;
  /** The key is derived from this and the cluster key, which is not in the table. */
  nonce: string;
}

/** What every node is told. It is part of the cluster's record, which heartbeats have at hand. */
export interface Directory {
  version: number;
  common: string[];
  keys: ScheduledKey[];
  /** While there is an encrypted network. It has no `clients`. */
  mesh?: Mesh;
}

export const clusters = partition<Cluster>('cluster');
export const clusterKey = clusters.at('cluster');
