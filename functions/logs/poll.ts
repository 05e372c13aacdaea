import { stripVTControlCharacters } from 'node:util';
import { LogCursor } from '../../core/protocol/log-cursor.ts';
import type { LogPage, LogPoll, PolledLine } from '../../core/protocol/log-poll.ts';
import { isDefined, unique } from '../../core/util/collections.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import type { ServicesContext } from '../services/context.ts';
import { values } from '../store/store.ts';
import { taskKey } from '../tasks/records.ts';
import type { Selection } from './selection.ts';
import { type LogEntry, LogsIncomplete, Subscription } from './subscription.ts';

const FIRST_LINES_OF_EACH_TASK = 100;
/** Each poll is a request to each node, which names each task. */
const MOST_NODES = 50;
const MOST_TASKS = 1000;
/** A page ends with the first whole line past this, or at twice this. */
const PAGE_BYTES = 256 * 1024;
const BYTES_AROUND_A_LINE = 128;
const DEADLINE_MS = 30_000;
/** A node that has just died holds up the others' lines this long. One that was only late gives its own next time. */
const ACCEPT_WITHIN_MS = 3000;

/** The lines that have come since the cursor. It ends when the nodes have answered, and waits for no new line. */
export async function pollLogs(context: ServicesContext, selection: Selection, poll: LogPoll): Promise<LogPage> {
  const { tasks = {}, isCaughtUp = false } = poll.Cursor ?? {};
  const cursors = new Map(Object.entries(tasks).map(([id, places]) => [id, new LogCursor(places)]));
  const sources = await selection.sources();
  if (!sources) throw new ApiError(404, 'the service or task has been removed');
  if (sources.size > MOST_NODES || cursors.size > MOST_TASKS) {
    throw badRequest(
      `live logs cover up to ${MOST_TASKS} tasks on ${MOST_NODES} nodes; open one task, or use \`docker service logs\``,
    );
  }
  const resume = Object.fromEntries([...cursors].map(([id, { since }]) => [id, String(since)]));
  const tail = isCaughtUp ? undefined : FIRST_LINES_OF_EACH_TASK;
  const subscription = new Subscription(
    context,
    { ...selection, sources: async () => sources },
    { stdout: true, stderr: true, follow: false, tail, resume, acceptWithinMs: ACCEPT_WITHIN_MS },
    context.clock.now() + DEADLINE_MS,
  );
  const { entries, heard, HasMore, Problem } = await readPage(subscription, cursors);
  // A read overlaps the last, so a task that had no line in a whole one has gone.
  const kept = [...cursors].filter(([id]) => heard.has(id) || HasMore || Problem);
  return {
    Lines: await linesOf(context, entries),
    Cursor: {
      tasks: Object.fromEntries(kept.map(([id, { shown }]) => [id, shown])),
      isCaughtUp: isCaughtUp || !HasMore,
    },
    HasMore,
    Problem,
  };
}

interface Read extends Pick<LogPage, 'HasMore' | 'Problem'> {
  entries: LogEntry[];
  heard: Map<string, ReturnType<LogCursor['beginRead']>>;
}

/** Moves the cursors past what it gives. */
async function readPage(subscription: Subscription, cursors: Map<string, LogCursor>): Promise<Read> {
  const read: Read = { entries: [], heard: new Map(), HasMore: false };
  let bytes = 0;
  try {
    for await (const batch of subscription.batches(new AbortController().signal)) {
      for (const entry of batch) {
        const { taskId } = entry.origin;
        const cursor = cursors.get(taskId) ?? new LogCursor();
        const isNew = read.heard.get(taskId) ?? cursor.beginRead();
        cursors.set(taskId, cursor);
        read.heard.set(taskId, isNew);
        if (!isNew(entry.stream, entry.time)) continue;
        read.entries.push(entry);
        bytes += entry.bytes.length + BYTES_AROUND_A_LINE;
        if (bytes >= (entry.bytes.endsWith('\n') ? PAGE_BYTES : 2 * PAGE_BYTES)) return { ...read, HasMore: true };
      }
    }
  } catch (error) {
    if (!(error instanceof LogsIncomplete)) throw error;
    read.Problem = error.message.replace(/^.*?reasons: /, '');
  }
  return read;
}

async function linesOf({ store }: ServicesContext, entries: LogEntry[]): Promise<PolledLine[]> {
  const tasks = await store.getMany(unique(entries.map(({ origin }) => origin.taskId)).map(taskKey));
  const slots = new Map(values(tasks.filter(isDefined)).map(({ id, slot }) => [id, slot]));
  return joinPieces(entries).map(({ origin: { taskId }, stream, time, bytes }) => {
    const slot = slots.get(taskId);
    const Text = stripVTControlCharacters(Buffer.from(bytes, 'latin1').toString())
      .replace(/\r?\n$/, '')
      .replace(/[^\P{Cc}\t]/gu, ' ');
    return { Task: taskId, Slot: typeof slot === 'number' ? slot : undefined, Stream: stream, Time: time, Text };
  });
}

/** The engine cuts a long line into pieces, and may cut within a character. */
function joinPieces(entries: LogEntry[]): LogEntry[] {
  const lines: LogEntry[] = [];
  const latest = new Map<string, LogEntry>();
  for (const entry of entries) {
    const key = `${entry.origin.taskId} ${entry.stream}`;
    const last = latest.get(key);
    if (last && !last.bytes.endsWith('\n')) {
      last.bytes += entry.bytes;
    } else {
      lines.push(entry);
      latest.set(key, entry);
    }
  }
  return lines;
}
