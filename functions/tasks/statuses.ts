import { isBefore, isTerminal } from '../../core/engine/task-state.ts';
import { MAX_HEALTH_OUTPUT_LENGTH, type StatusReport, type TaskStatus } from '../../core/protocol/agent.ts';
import { shifted } from '../../core/protocol/restart-policy.ts';
import { chunks, extended, isDefined } from '../../core/util/collections.ts';
import { retrying } from '../store/store.ts';
import type { TasksContext } from './context.ts';
import { type Task, taskKey } from './records.ts';
import { observed, TaskChanges } from './task-changes.ts';

const ENDINGS_PER_COMMIT = 50;
const MAX_TEXT_LENGTH = 2000;
const MAX_PORTS = 1000;
const MAX_ADDRESSES = 32;

type Report = StatusReport['statuses'];

/** Records what a node says of its tasks. Returns those that are another node's; one that has gone is ignored. */
export async function recordStatuses(context: TasksContext, nodeId: string, report: Report): Promise<string[]> {
  // The other states are the control plane's to write.
  const own = report.filter(({ status }) => isBefore('assigned', status.state) && isBefore(status.state, 'remove'));
  const latest = [...new Map(own.map((entry) => [entry.taskId, entry])).values()];

  // A task that goes on is one plain write, at half the price of a transaction. One that ends changes the ledger too.
  const ongoing = latest.filter(({ status }) => !isTerminal(status.state)).map((entry) => [entry]);
  const endings = chunks(
    latest.filter(({ status }) => isTerminal(status.state)),
    ENDINGS_PER_COMMIT,
  );
  const refused = await Promise.all(
    [...ongoing, ...endings].map((batch) => retrying(context, () => record(context, nodeId, batch))),
  );
  return refused.flat();
}

async function record({ store, fleet, clock }: TasksContext, nodeId: string, batch: Report): Promise<string[]> {
  const stored = (await store.getMany(batch.map(({ taskId }) => taskKey(taskId)))).filter(isDefined);
  const tasks = new Map(stored.map(({ value }) => [value.id, value]));
  const now = clock.now();
  const changed = batch.flatMap(({ taskId, status }) => {
    const task = tasks.get(taskId);
    const next = task?.nodeId === nodeId ? reported(task, status, now) : task;
    return next && next !== task ? next : [];
  });

  const ending = changed.some(({ status }) => isTerminal(status.state));
  const changes = new TaskChanges(stored, await fleet.ledgersOf(ending ? [nodeId] : []), now);
  for (const task of changed) changes.put(task);
  await fleet.apply(changes);
  return [...tasks.values()].filter((task) => task.nodeId !== nodeId).map(({ id }) => id);
}

function reported(task: Task, { restarts, ...status }: TaskStatus, now: number): Task {
  const seen = observed(task, trimmed(status), now);
  const wasRerun = restarts && seen.status.restartCount !== task.status.restartCount;
  const next = wasRerun ? { ...seen, restarts: shifted(restarts, now) } : seen;
  return task.volumes && !task.letGo && isTerminal(status.state) ? { ...next, letGo: true } : next;
}

/** An engine's error can be any length, and a report must never be one that cannot be stored. */
function trimmed(status: TaskStatus): TaskStatus {
  return extended(status, {
    message: status.message.slice(0, MAX_TEXT_LENGTH),
    error: status.error?.slice(0, MAX_TEXT_LENGTH),
    healthOutput: status.healthOutput?.slice(-MAX_HEALTH_OUTPUT_LENGTH),
    ports: status.ports?.slice(0, MAX_PORTS),
    addresses: status.addresses && Object.fromEntries(Object.entries(status.addresses).slice(0, MAX_ADDRESSES)),
  });
}
