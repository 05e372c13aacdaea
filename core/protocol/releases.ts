import { z } from 'zod';
import { count, text, textMap } from '../engine/scalars.ts';
import { Stack, StackFile, Step } from './stacks.ts';

// A stack's lock and history, under /starling/stacks/:stack. The client makes up the lock's ID with `randomId`, and
// may repeat any call. A write under a lock that it no longer holds gets a 409 with the code LOCK_LOST.
//
//   GET    /releases                                    Release[], oldest first
//   GET    /releases/:number                            ReleaseDetail
//   PUT    /locks/:id                                   Lock, or a 409 with the code STACK_LOCKED
//   POST   /locks/:id/renew                             204
//   DELETE /locks/:id                                   204
//   POST   /locks/:id/release            BeginRelease   Release; a lock has at most one
//   POST   /locks/:id/release/secrets    Rotation       Rotated; and the same for /configs
//   DELETE /locks/:id/release/secrets/:name             204; frees the name, and keeps the version for rollbacks
//   POST   /locks/:id/release/finish     FinishRelease  Release

export const STACK_LOCKED = 'stack-locked';
export const LOCK_LOST = 'lock-lost';

/** How long a lock lasts after it is taken or renewed. */
export const LEASE_MS = 15_000;

export const Outcome = z.enum(['deploying', 'succeeded', 'failed', 'detached', 'interrupted']);
export type Outcome = z.infer<typeof Outcome>;

export const Release = z.object({
  Number: count,
  CreatedAt: text,
  /** The token's name. */
  Token: text,
  Outcome,
  /** Why it failed. */
  Message: text.optional(),
  /** The release that this one restored. */
  RollbackTo: count.optional(),
  /** By the service's name. */
  Images: textMap,
});
export type Release = z.infer<typeof Release>;

export const ReleaseDetail = Release.extend({
  /** Its secrets and configs carry their `ID`, unless it ended before it had made them. */
  Stack,
  /** What it changed. */
  Steps: z.array(Step),
});
export type ReleaseDetail = z.infer<typeof ReleaseDetail>;

export const Lock = z.object({ LastRelease: Release.optional() });
export type Lock = z.infer<typeof Lock>;

export const BeginRelease = z.object({ Stack, Steps: z.array(Step), RollbackTo: count.optional() });
export type BeginRelease = z.infer<typeof BeginRelease>;

export const FinishRelease = z.object({
  Outcome: Outcome.exclude(['deploying']),
  Message: text.optional(),
});
export type FinishRelease = z.infer<typeof FinishRelease>;

/** Gives the name to new content (`Data`, in base64) or to an earlier version (`ID`). The name may be unused. */
export const Rotation = StackFile.omit({ Sha256: true }).extend({ Data: text.optional() });
export type Rotation = z.infer<typeof Rotation>;

export const Rotated = z.object({ ID: text });
export type Rotated = z.infer<typeof Rotated>;

/** A run that completes an interrupted deploy is a release even with nothing left to write, so that its end is told. */
export function needsRelease(steps: Step[], { LastRelease }: Lock): boolean {
  return LastRelease?.Outcome === 'interrupted' || steps.some(({ Action }) => Action !== 'keep');
}
