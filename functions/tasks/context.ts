import type { LimitFunction } from 'p-limit';
import type { NodesContext } from '../nodes/context.ts';
import type { Revisions } from './revisions.ts';

export interface TasksContext extends NodesContext {
  revisions: Revisions;
  /** Nodes' reports queue here, so that a flood of them cannot starve heartbeats. An agent that waits merges its next. */
  reportTurn: LimitFunction;
}
