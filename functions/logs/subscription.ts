import { LRUCache } from 'lru-cache';
import { hasFeature, requestFeature } from '../../core/protocol/features.ts';
import {
  LOGS_REQUEST,
  LogItem,
  type LogLine,
  type LogOptions,
  type LogsParams,
  ORDERED_LOGS_REQUEST,
} from '../../core/protocol/logs.ts';
import { mergeInOrder } from '../../core/util/merge.ts';
import { type Answer, Inbox } from '../requests/inbox.ts';
import type { ServicesContext } from '../services/context.ts';
import { taskKey } from '../tasks/records.ts';
import type { Selection, Sources } from './selection.ts';

const LOOK_FOR_TASKS_MS = 1_000;
/** Keeps a node that fails every request at once from being asked in a busy loop. */
const ASK_AGAIN_MS = 5_000;
const REMEMBERED_TASKS = 50_000;
/** Keeps a request well within the size of an item. */
const RESUMED_TASKS = 2_000;
const LISTED_PROBLEMS = 20;

export interface Origin {
  nodeId: string;
  serviceId: string;
  taskId: string;
}

export interface LogEntry extends LogLine {
  origin: Origin;
}

type ReadOptions = LogOptions & Partial<Pick<LogsParams, 'resume'>> & { acceptWithinMs?: number };

/** Ends a stream, with words that are meant for its reader. */
export class LogsIncomplete extends Error {}

interface Publisher {
  /** Tasks on a node that had none at first are new, so all of their lines are wanted. */
  tail: number | undefined;
  /** Infinite while a request is under way. */
  askAt: number;
  requestId?: string;
  /** What the reader was last told is wrong with the node. */
  problem?: string;
}

/** The nanosecond after a line's time, as `since` takes it. */
function justAfter(time: string): string {
  const nanos = BigInt(Date.parse(`${time.slice(0, 19)}Z`)) * 1_000_000n + BigInt(time.slice(20, 29)) + 1n;
  return `${nanos / 1_000_000_000n}.${String(nanos % 1_000_000_000n).padStart(9, '0')}`;
}

/** One reader's logs, gathered from every node that has selected tasks. */
export class Subscription {
  readonly #context: ServicesContext;
  readonly #selection: Selection;
  readonly #options: ReadOptions;
  readonly #deadline: number;
  readonly #publishers = new Map<string, Publisher>();
  readonly #tasks = new LRUCache<string, { origin: Origin; lastTime?: string }>({
    maxSize: REMEMBERED_TASKS,
    sizeCalculation: () => 1,
  });
  readonly #problems: string[] = [];
  #sources: Sources | undefined;

  constructor(context: ServicesContext, selection: Selection, options: ReadOptions, deadline: number) {
    this.#deadline = deadline;
    this.#context = context;
    this.#selection = selection;
    this.#options = options;
  }

  /** Nodes are read no faster than the batches are taken. Throws `LogsIncomplete` after all that could be had. */
  async *batches(signal: AbortSignal): AsyncGenerator<LogEntry[]> {
    const inbox = await Inbox.open(this.#context, this.#deadline);
    try {
      yield* this.#options.follow ? this.#asTheyCome(inbox, signal) : this.#inTimeOrder(inbox, signal);
    } finally {
      await inbox.close();
    }
    if (this.#problems.length > 0) throw new LogsIncomplete(summaryOf(this.#problems));
  }

  async *#asTheyCome(inbox: Inbox, signal: AbortSignal): AsyncGenerator<LogEntry[]> {
    const { clock } = this.#context;
    for (let lookAt = 0; !signal.aborted; await inbox.pause()) {
      if (clock.now() >= lookAt) {
        const sources = await this.#selection.sources();
        if (!sources) return;
        yield await this.#askNodes(inbox, sources);
        lookAt = clock.now() + LOOK_FOR_TASKS_MS;
      }
      for await (const answer of inbox.collect()) yield await this.#read(answer);
    }
  }

  /** Holds one chunk of each node. A line goes once every node has shown a later one, ended or been given up on. */
  async *#inTimeOrder(inbox: Inbox, signal: AbortSignal): AsyncGenerator<LogEntry[]> {
    yield await this.#askNodes(inbox, (await this.#selection.sources()) ?? new Map());
    const replies = [...this.#publishers.values()].flatMap(({ requestId }) =>
      requestId === undefined ? [] : [this.#readAll(inbox.replyTo(requestId, signal))],
    );
    for await (const entries of mergeInOrder(replies, ({ time }) => time)) {
      if (signal.aborted) return;
      yield entries;
    }
  }

  async *#readAll(answers: AsyncIterable<Answer>): AsyncGenerator<LogEntry[]> {
    for await (const answer of answers) yield await this.#read(answer);
  }

  async #askNodes(inbox: Inbox, sources: Sources): Promise<LogEntry[]> {
    const { clock, fleet } = this.#context;
    const tail = this.#sources ? undefined : this.#options.tail;
    this.#sources = sources;
    const nodes = await fleet.nodes();
    const warnings = await Promise.all(
      [...sources.keys()].map(async (nodeId) => {
        const publisher = this.#publishers.get(nodeId) ?? { tail, askAt: 0 };
        this.#publishers.set(nodeId, publisher);
        if (clock.now() < publisher.askAt) return [];
        const node = nodes.get(nodeId);
        if (!node || node.status.state === 'down') return this.#nodeFailed(nodeId, publisher, 'is not available');
        publisher.askAt = Number.POSITIVE_INFINITY;
        // An older agent sends one task after another.
        const isOrdered = !this.#options.follow && hasFeature(node.description, requestFeature(ORDERED_LOGS_REQUEST));
        publisher.requestId = await inbox.ask(
          nodeId,
          isOrdered ? ORDERED_LOGS_REQUEST : LOGS_REQUEST,
          this.#paramsFor(nodeId, publisher),
          this.#options.acceptWithinMs,
        );
        return [];
      }),
    );
    return warnings.flat();
  }

  #paramsFor(nodeId: string, { tail }: Publisher): LogsParams {
    const begun = [...this.#tasks.values()].flatMap(({ origin, lastTime }) =>
      origin.nodeId === nodeId && lastTime ? [[origin.taskId, justAfter(lastTime)] as const] : [],
    );
    const resume = { ...this.#options.resume, ...Object.fromEntries(begun.slice(0, RESUMED_TASKS)) };
    const { acceptWithinMs: _, ...options } = this.#options;
    return { ...options, ...this.#selection.selector, tail, resume };
  }

  async #read({ nodeId, items, end, isSilent }: Answer): Promise<LogEntry[]> {
    const publisher = this.#publishers.get(nodeId);
    if (!publisher) return [];
    if (isSilent) return this.#nodeFailed(nodeId, publisher, 'is not available');
    const entries: LogEntry[] = [];
    for (const item of items) entries.push(...(await this.#entriesOf(nodeId, item)));
    if (end?.error) entries.push(...(await this.#nodeFailed(nodeId, publisher, `could not send logs: ${end.error}`)));
    else publisher.problem = undefined;
    return entries;
  }

  async #entriesOf(nodeId: string, json: unknown): Promise<LogEntry[]> {
    const item = LogItem.safeParse(json).data;
    const task = item && (await this.#findTask(item.taskId, nodeId));
    if (!item || !task) return [];
    if ('error' in item) return this.#warn(task.origin, `the log of task ${item.taskId} cannot be read: ${item.error}`);
    task.lastTime = item.time;
    return [{ ...item, origin: task.origin }];
  }

  /** The CLI gives up at a line whose task it cannot inspect. And a node speaks only for its own tasks. */
  async #findTask(taskId: string, nodeId: string): Promise<{ origin: Origin; lastTime?: string } | undefined> {
    let known = this.#tasks.get(taskId);
    if (!known) {
      const task = (await this.#context.store.get(taskKey(taskId)))?.value;
      if (task?.nodeId === undefined) return undefined;
      known = { origin: { taskId, nodeId: task.nodeId, serviceId: task.serviceId } };
      this.#tasks.set(taskId, known);
    }
    return known.origin.nodeId === nodeId ? known : undefined;
  }

  async #nodeFailed(nodeId: string, publisher: Publisher, problem: string): Promise<LogEntry[]> {
    const { clock, fleet } = this.#context;
    publisher.askAt = clock.now() + ASK_AGAIN_MS;
    if (publisher.problem === problem) return [];
    publisher.problem = problem;
    const hostname = (await fleet.nodes()).get(nodeId)?.description.Hostname ?? 'removed';
    const taskId = this.#sources?.get(nodeId);
    const task = taskId === undefined ? undefined : await this.#findTask(taskId, nodeId);
    return this.#warn(task?.origin, `node ${nodeId} (${hostname}) ${problem}`);
  }

  /** An error frame ends the CLI, so a follower is told in a line of the task's, and anyone else at the end. */
  #warn(origin: Origin | undefined, problem: string): LogEntry[] {
    if (this.#options.follow && origin) {
      const time = new Date(this.#context.clock.now()).toISOString().replace('Z', '000000Z');
      const bytes = Buffer.from(`starling: warning: ${problem}\n`).toString('latin1');
      return [{ origin, stream: 'stderr', time, attributes: '', bytes }];
    }
    this.#problems.push(problem);
    return [];
  }
}

function summaryOf(problems: string[]): string {
  const unlisted = problems.length - LISTED_PROBLEMS;
  const reasons = [...problems.slice(0, LISTED_PROBLEMS), ...(unlisted > 0 ? [`and ${unlisted} more`] : [])];
  return `warning: incomplete log stream. some logs could not be retrieved for the following reasons: ${reasons.join(', ')}`;
}
