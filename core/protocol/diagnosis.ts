import { z } from 'zod';
import { count, text } from '../engine/scalars.ts';

// What the routes under /starling/diagnosis answer.

export type ProblemKind =
  | 'unplaced'
  | 'image'
  | 'start-failed'
  | 'exited'
  | 'out-of-memory'
  | 'unhealthy'
  | 'rejected'
  | 'crashing'
  | 'given-up'
  | 'run-failed'
  | 'tick-skipped'
  | 'tick-missed'
  | 'port-taken'
  | 'broken-path'
  | 'volume'
  | 'stuck'
  | 'starting'
  | 'short'
  | 'updating'
  | 'update-paused'
  | 'rolled-back'
  | 'autoscaler-held'
  | 'no-nodes'
  | 'node-down'
  | 'disk-low'
  | 'node-unavailable'
  | 'draining'
  | 'engine-unreachable'
  | 'networking'
  | 'old-agent';

const Refusal = z.object({ Reason: text, Count: count, Nodes: z.array(text) });

export const Problem = z.object({
  /** A newer control plane may know more kinds. */
  Kind: text.transform((kind) => kind as ProblemKind),
  /** A notice is under way, over, or intended. */
  Severity: z.enum(['error', 'notice']),
  /** One sentence. */
  Cause: text,
  /** What to do. */
  Fix: text,
  /** Why nodes refuse a task, the commonest reason first. `Nodes` names the first few of `Count`. */
  Refusals: z.array(Refusal).optional(),
  HealthOutput: text.optional(),
  /** The latest task that had the problem. */
  Task: z.object({ ID: text, Name: text, Node: text.optional(), HasLog: z.boolean() }).optional(),
});
export type Problem = z.infer<typeof Problem>;

export const ScheduleStatus = z.object({
  /** The job's. */
  Name: text,
  Cron: text,
  Timezone: text,
  NextAt: text,
  RunningSince: text.optional(),
  /** The last run that has ended. */
  Last: z.object({ Result: z.enum(['succeeded', 'failed', 'replaced']), StartedAt: text, EndedAt: text }).optional(),
  /** The ticks that were skipped for the last run to be in the way of any. */
  Skipped: z.object({ Count: count, LastAt: text }).optional(),
  /** The last outage that cost a tick. */
  Missed: z.object({ From: text, Until: text }).optional(),
});
export type ScheduleStatus = z.infer<typeof ScheduleStatus>;

export const Diagnosis = z.object({
  Type: z.enum(['service', 'task', 'node']),
  ID: text,
  Name: text,
  /** A few words, such as `2/3 running`. */
  State: text,
  /** An autoscaled service's bounds and last scaling, in a few sentences. */
  Autoscaling: text.optional(),
  Schedule: ScheduleStatus.optional(),
  /** Errors come first. */
  Problems: z.array(Problem),
});
export type Diagnosis = z.infer<typeof Diagnosis>;

const Share = z.object({ Reserved: z.number(), Total: z.number() });

export const ClusterStatus = z.object({
  /** No problem below is an error. */
  Healthy: z.boolean(),
  Nodes: z.object({ Total: count, Ready: count, Down: count, Unknown: count, Drained: count, Paused: count }),
  /** Of the nodes that take tasks. */
  Capacity: z.object({ NanoCPUs: Share, MemoryBytes: Share }),
  Version: text,
  /** The commonest first. An agent of the first release tells no version. */
  Agents: z.array(z.object({ Version: text.optional(), Nodes: count })),
  Services: z.object({ Total: count, RunningTasks: count }),
  /** The next to run comes first. */
  Schedules: z.array(ScheduleStatus).optional(),
  /** Of the cluster as a whole. */
  Problems: z.array(Problem),
  /** Every node that has an error or is draining, and every service with any problem. Those with errors come first. */
  Diagnoses: z.array(Diagnosis),
});
export type ClusterStatus = z.infer<typeof ClusterStatus>;

export const hasError = (problems: Problem[]): boolean => problems.some(({ Severity }) => Severity === 'error');
