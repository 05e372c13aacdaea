import { z } from 'zod';
import { count, text } from '../engine/scalars.ts';
import { Id } from '../util/ids.ts';

export const LOGS_REQUEST = 'logs';
/** The same parameters and items, never following, with the lines of all the tasks in time order. */
export const ORDERED_LOGS_REQUEST = 'ordered-logs';

/** Unix seconds with up to nine decimals, as the Engine API writes them. A number could not hold the nanoseconds. */
export const UnixTime = text.regex(/^\d{1,12}(\.\d{1,9})?$/);

/** RFC 3339 in UTC, with nine decimals, by the node's clock. */
export const LogTime = z.iso.datetime({ precision: 9 });

export const LogOptions = z.object({
  stdout: z.boolean(),
  stderr: z.boolean(),
  follow: z.boolean(),
  /** For each task. Absent is all. */
  tail: count.optional(),
  since: UnixTime.optional(),
});
export type LogOptions = z.infer<typeof LogOptions>;

export const LogsParams = LogOptions.extend({
  /** With neither, every task of the node. */
  serviceId: Id.optional(),
  taskId: Id.optional(),
  /** Where to carry on from, in place of `tail` and `since`, for tasks that an earlier request had begun. */
  resume: z.record(Id, UnixTime),
});
export type LogsParams = z.infer<typeof LogsParams>;

const LogLine = z.object({
  stream: z.enum(['stdout', 'stderr']),
  time: LogTime,
  /** What the log driver adds: URL-escaped `key=value` pairs, joined by commas. */
  attributes: text.regex(/^\S*$/),
  /** One character for each byte, as a log need not be UTF-8. A long line comes in pieces; the last has the newline. */
  bytes: text,
});
export type LogLine = z.infer<typeof LogLine>;

/** An item of the reply: a line, or why a task's log cannot be read. */
export const LogItem = z.union([LogLine.extend({ taskId: Id }), z.object({ taskId: Id, error: text })]);
export type LogItem = z.infer<typeof LogItem>;

/** The engine's frames begin with the stream's place in this list, three zeros and a 32-bit length. */
export const FRAME_STREAMS = ['stdin', 'stdout', 'stderr', 'error'] as const;
export const FRAME_HEADER_BYTES = 8;
