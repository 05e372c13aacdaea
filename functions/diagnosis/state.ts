import type { HostUsage } from '../../core/protocol/usage.ts';
import type { Node } from '../nodes/records.ts';
import type { BrokenPaths } from '../paths/records.ts';
import type { Host } from '../scheduler/demand.ts';
import type { Counts, Service } from '../services/records.ts';
import type { Revision, Task } from '../tasks/records.ts';

/** The cluster around whatever is diagnosed. */
export interface Surroundings {
  now: number;
  nodes: ReadonlyMap<string, Node>;
  /** Each node with its ledger. */
  hosts: Host[];
}

/** A node's figures, if they are fresh. */
export type UsageOf = (nodeId: string) => HostUsage | undefined;

export interface TaskFacts {
  /** Its error includes the trouble of a volume that it waits for. */
  task: Task;
  revision: Revision;
}

export interface ServiceState extends Surroundings {
  service: Service;
  revision: Revision;
  counts: Counts;
  /** How many tasks of this revision have failed in the last five minutes, by the nodes' ledgers. */
  recentFailures: number;
  /** All the tasks of some slots. With none, the counters still tell whether something is wrong, but not why. */
  tasks: TaskFacts[];
  /** What the last check of each of its networks found. */
  brokenPaths?: BrokenPaths[];
}
