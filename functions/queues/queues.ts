import type { QueueAccess, QueuedMessage } from '../../core/protocol/agent.ts';

/** A controller's name and the fields of a key. It travels as JSON and outlives an upgrade, so neither may change. */
export interface Work {
  controller: string;
  [field: string]: unknown;
}

export interface Queues {
  /** Makes the node's queue if it is missing, and grants short-lived access to that queue alone. */
  open(nodeId: string): Promise<QueueAccess>;
  /** Deletes the node's queue, if there is one. */
  close(nodeId: string): Promise<void>;
  /** Messages reach a node in order. One for a missing queue is dropped: an agent resyncs when it opens its queue. */
  send(nodeId: string, message: QueuedMessage): Promise<void>;
  /**
   * Runs the work at least once. Timers for the same work merge into the earliest, and a long delay is cut short, so it
   * may run early. The controller then asks again. `isUnique` says that there is no other to look for.
   */
  wake(work: Work, delayMs: number, options?: { isUnique?: boolean }): Promise<void>;
}

/** SQS takes 1 MiB, but bills each 64 KB; past this, fetching from the API is as cheap. */
export const MAX_MESSAGE_BYTES = 256 * 1024;
