import { z } from 'zod';
import { text } from '../engine/scalars.ts';
import { Problem } from './diagnosis.ts';

// What the routes for drains and rebalancing take and answer.

export const TaskMove = z.object({
  /** The task that is to leave, and its name, such as `web.2`. */
  TaskID: text,
  Task: text,
  /** Host names. A drain has no `To` until the scheduler has chosen. */
  From: text,
  To: text.optional(),
  State: z.enum(['planned', 'waiting', 'moving', 'stopping', 'blocked', 'given-up']),
  /** A few words on what it is doing or waiting for. */
  Detail: text,
  Blocker: Problem.optional(),
  /** Named volumes whose data stays behind. */
  LocalVolumes: z.array(text),
});
export type TaskMove = z.infer<typeof TaskMove>;

export const DrainStatus = z.object({
  NodeID: text,
  Node: text,
  /** A `drained` node has the availability `drain`, and is `empty` once its last tasks have stopped. */
  State: z.enum(['none', 'draining', 'drained', 'empty']),
  /** The tasks that are still on the node. */
  Moves: z.array(TaskMove),
});
export type DrainStatus = z.infer<typeof DrainStatus>;

export const RebalanceRequest = z.object({
  /** Names or IDs. With none, every service. */
  Services: z.array(text).max(1000).default([]),
  DryRun: z.boolean().default(false),
});

export const RebalanceStatus = z.object({
  /** Those that are not done. */
  Moves: z.array(TaskMove),
  /** The services that a plan left alone. */
  Skipped: z.array(z.object({ Service: text, Reason: text })),
  /** The plan was cut short at its limit, so another would find more. */
  Partial: z.boolean(),
});
export type RebalanceStatus = z.infer<typeof RebalanceStatus>;
