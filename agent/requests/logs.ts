import { isBefore, isTerminal } from '../../core/engine/task-state.ts';
import { type LogItem, type LogOptions, LogsParams } from '../../core/protocol/logs.ts';
import { sleep } from '../../core/util/clock.ts';
import { messageOf } from '../../core/util/log.ts';
import { mergeInOrder } from '../../core/util/merge.ts';
import type { Executor } from '../contracts/executor.ts';
import type { Handler } from '../contracts/module.ts';
import type { Scope } from '../runtime/scope.ts';
import { withTimeout } from '../runtime/waiting.ts';
import type { HeldTask, Worker } from '../worker/worker.ts';

const LOOK_FOR_TASKS_MS = 200;
const OPEN_WITHIN_MS = 30_000;
/** Fits a chunk even if JSON takes six bytes for each. */
const LONGEST_PIECE = 32 * 1024;

type Outcome = 'copied' | 'not started';

interface Subscription {
  params: LogsParams;
  executor: Executor;
  scope: Scope;
  send(item: LogItem): Promise<void>;
  /** The selected tasks that may have a log by now. */
  tasks(): HeldTask[];
}

function handler(
  worker: Pick<Worker, 'tasks'>,
  executor: Executor,
  serve: (to: Subscription) => Promise<void>,
): Handler {
  return async (json, send, scope) => {
    const params = LogsParams.parse(json);
    const { serviceId, taskId } = params;
    const tasks = (): HeldTask[] =>
      worker
        .tasks()
        .filter(({ id, spec }) => (taskId ?? id) === id && (serviceId ?? spec.serviceId) === spec.serviceId)
        .filter(({ state }) => !isBefore(state, 'starting'));
    await serve({ params, executor, scope, send, tasks });
  };
}

export function logsHandler(worker: Pick<Worker, 'tasks'>, executor: Executor): Handler {
  return handler(worker, executor, async (subscription) => {
    const { params, tasks } = subscription;
    if (params.follow) await follow(subscription);
    else for (const task of tasks()) await copy(subscription, task, params.tail);
  });
}

/** Gives the past lines of the selected tasks as one run in time order, which the control plane merges with others. */
export function orderedLogsHandler(worker: Pick<Worker, 'tasks'>, executor: Executor): Handler {
  return handler(worker, executor, async (subscription) => {
    const { params, tasks, send } = subscription;
    const logs = tasks().map((task) => linesOf(subscription, task, params.tail));
    for await (const items of mergeInOrder(logs, (item) => ('time' in item ? item.time : ''))) {
      for (const item of items) await send(item);
    }
  });
}

async function follow(subscription: Subscription): Promise<void> {
  const { params, tasks, scope } = subscription;
  // `tail` is about the past: a task that starts later is shown from its first line.
  const earlier = new Set(tasks().map(({ id }) => id));
  const taken = new Set<string>();
  while (!scope.signal.aborted) {
    const current = new Map(tasks().map((task) => [task.id, task]));
    for (const id of taken) if (!current.has(id)) taken.delete(id);
    for (const [id, task] of current) {
      if (taken.has(id)) continue;
      taken.add(id);
      copy(subscription, task, earlier.has(id) ? params.tail : undefined).then(
        (outcome) => {
          if (outcome === 'copied' || isTerminal(task.state)) return;
          earlier.delete(id);
          taken.delete(id);
        },
        (error) => scope.log.debug({ task: id, reason: messageOf(error) }, 'stopped following a log'),
      );
    }
    await sleep(scope.clock, LOOK_FOR_TASKS_MS, scope.signal);
  }
}

/** Rejects only when the reader has gone. */
async function copy(subscription: Subscription, task: HeldTask, tail: number | undefined): Promise<Outcome> {
  const lines = linesOf(subscription, task, tail);
  for (;;) {
    const next = await lines.next();
    if (next.done) return next.value;
    for (const item of next.value) await subscription.send(item);
  }
}

/** A log that cannot be read ends with the reason. The scope's end closes the engine's stream. */
async function* linesOf(
  { params, executor, scope: { clock, signal } }: Subscription,
  task: HeldTask,
  tail: number | undefined,
): AsyncGenerator<LogItem[], Outcome> {
  const { stdout, stderr, follow, since, resume } = params;
  const from = task.id in resume ? { since: resume[task.id] } : { since, tail };
  const options: LogOptions = { stdout, stderr, follow, ...from };
  try {
    const lines = await withTimeout(clock, OPEN_WITHIN_MS, signal, () => executor.logs(task, options, signal));
    if (lines === undefined) return 'not started';
    for await (const line of lines) {
      for (let at = 0; at < line.bytes.length; at += LONGEST_PIECE) {
        yield [{ ...line, taskId: task.id, bytes: line.bytes.slice(at, at + LONGEST_PIECE) }];
      }
    }
  } catch (error) {
    yield [{ taskId: task.id, error: messageOf(error) }];
  }
  return 'copied';
}
