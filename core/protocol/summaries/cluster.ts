import type { NodeSpec } from '../../engine/node.ts';
import type { TaskState } from '../../engine/task-state.ts';
import type { ClusterStatus, Problem } from '../diagnosis.ts';

// What the dashboard's overview, map and nodes are drawn from.

/** The cluster's status with only the worst few `Diagnoses`. */
export interface Overview extends Omit<ClusterStatus, 'Schedules'> {
  /** How many nodes and services have an error. */
  Failing: number;
  /** How many diagnoses are left out. */
  Omitted: number;
}

/** `Used` is absent unless the node has reported it lately. */
export interface Resource {
  Total: number;
  Reserved: number;
  Used?: number;
}

export interface NodeRow {
  ID: string;
  Name: string;
  /** The one thing that matters most about it. */
  State: 'ready' | 'unknown' | 'down' | 'draining' | 'drained' | 'paused';
  /** Of its worst problem. */
  Severity?: Problem['Severity'];
  Role: NodeSpec['Role'];
  Tasks: number;
  NanoCPUs: Resource;
  MemoryBytes: Resource;
  AgentVersion?: string;
}

export interface NodeSummary extends NodeRow {
  /** An update sends these two back. */
  Version: number;
  Spec: NodeSpec;
  Address: string;
  Platform: string;
  EngineVersion: string;
  EngineLabels: Record<string, string>;
  JoinedAt: number;
  Disk?: { Used: number; Total: number };
  Problems: Problem[];
}

/** A `lost` task was last seen unfinished on a node that is now down. */
export type TaskPhase = 'failed' | 'lost' | 'starting' | 'stopping' | 'running';

export interface MapTask {
  ID: string;
  Name: string;
  Phase: TaskPhase;
  /** Its service has changed since, so an update replaces it. */
  Outdated: boolean;
}

export interface NodeTask extends MapTask {
  Service: string;
  State: TaskState;
  Image: string;
  CreatedAt: number;
}

export interface MapNode extends Pick<NodeRow, 'ID' | 'Name' | 'State' | 'Severity'> {
  Tasks: MapTask[];
  /** How many tasks are left out. Those that run and are up to date go first. */
  Omitted: number;
}
