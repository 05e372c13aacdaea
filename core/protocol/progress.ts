import { z } from 'zod';
import { count, text } from '../engine/scalars.ts';

// What `GET /starling/stacks/:stack/progress` answers.

/** How far a service is towards the spec that it has now. */
export const ServiceProgress = z.object({
  ID: text,
  Name: text,
  /** The version to update it at. */
  Version: count,
  /** 0 for a new service, and one more with each update, rollback or run of a job. */
  Run: count,
  /** The same for two runs that ask for the same tasks. */
  Fingerprint: text,
  HasLogin: z.boolean(),
  IsJob: z.boolean(),
  /** Writing the job did not run it, so there is nothing to wait for. */
  OnDemand: z.boolean().optional(),
  /** Of this run. */
  Update: z.object({ State: text, Message: text }).optional(),
  /** `monitoring` has all its tasks, and waits to see whether they last. `failed` is not expected to get there. */
  State: z.enum(['converging', 'monitoring', 'converged', 'failed']),
  Wanted: count,
  /** Up-to-date tasks whose containers have started, healthy or not. */
  Started: count,
  /** Those that run and are healthy, or have completed. */
  Ready: count,
  /** What is in the way, if more than time. */
  Obstacle: text.optional(),
});
export type ServiceProgress = z.infer<typeof ServiceProgress>;

export const StackProgress = z.object({ Services: z.array(ServiceProgress) });
export type StackProgress = z.infer<typeof StackProgress>;
