import { z } from 'zod';
import { Id } from '../util/ids.ts';
import { Places } from './log-cursor.ts';
import type { LogLine } from './logs.ts';

// `POST /starling/{services,tasks}/ID/log-poll`. The reader keeps the cursor, so a poll is safe to repeat.

const Cursor = z.object({
  tasks: z.record(Id, Places),
  /** Once every task has been read, one that turns up is new, and all of its lines are wanted. */
  isCaughtUp: z.boolean(),
});

/** With no cursor, the reply has the last lines of each task. */
export const LogPoll = z.object({ Cursor: Cursor.optional() });
export type LogPoll = z.infer<typeof LogPoll>;

export interface PolledLine {
  Task: string;
  /** Absent from a task of a global service. */
  Slot?: number;
  Stream: LogLine['stream'];
  Time: string;
  /** With no escape code, and no control character but the tab. */
  Text: string;
}

export interface LogPage {
  /** In time order. */
  Lines: PolledLine[];
  Cursor: z.infer<typeof Cursor>;
  /** If so, ask again at once. */
  HasMore: boolean;
  /** Why some lines are missing for now. */
  Problem?: string;
}
