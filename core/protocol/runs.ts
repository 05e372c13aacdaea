import { z } from 'zod';
import { count, text } from '../engine/scalars.ts';

// What the routes under /starling/services/:id/runs answer.

export const StartedRun = z.object({ ServiceID: text, Run: count });
export type StartedRun = z.infer<typeof StartedRun>;

export const RunReport = z.object({
  /** `failing` has crashed again and again, and its restart policy goes on trying. */
  State: z.enum(['running', 'succeeded', 'failed', 'failing', 'replaced']),
  /** What is in the way, or what went wrong. */
  Obstacle: text.optional(),
  /** Of the last container that failed. */
  ExitCode: z.int().optional(),
  /** Those of the run that have had a container, oldest first. */
  Tasks: z.array(z.object({ ID: text, HasEnded: z.boolean() })),
});
export type RunReport = z.infer<typeof RunReport>;
