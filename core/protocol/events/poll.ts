import { z } from 'zod';

/** `GET`, with an `EventPoll` as its query. Unlike `/events`, it holds no function. An older server gives 404. */
export const EVENT_POLL = '/starling/events';

const milliseconds = z.coerce.number().int().nonnegative();

/** The reply may hold more than was asked for, and what an earlier one held. The reader sifts it. */
export const EventPoll = z.object({
  /** A batch's key, or a page's `resume`. These sort as text. It overrides `since`. */
  after: z
    .string()
    .regex(/^[\w#]{1,64}$/)
    .optional(),
  since: milliseconds.optional(),
  until: milliseconds.optional(),
  withTasks: z.stringbool().optional(),
});
export type EventPoll = z.infer<typeof EventPoll>;

export const EventPage = z.object({
  /** The server's time. */
  now: z.number(),
  /** No batch up to here is still on its way, so the next poll may start after it once the rest has been read. */
  resume: z.string(),
  batches: z.array(z.object({ key: z.string(), batch: z.string() })),
  /** If so, ask again after the last batch. */
  hasMore: z.boolean(),
});
export type EventPage = z.infer<typeof EventPage>;
