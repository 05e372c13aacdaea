import { isTerminal, isWanted } from '../../core/engine/task-state.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { isId, isIdPrefix } from '../http/lookup.ts';
import type { Access } from '../http/subject.ts';
import { findNode } from '../nodes/find.ts';
import type { ServicesContext } from '../services/context.ts';
import { admitFoundTask, admitService, seenServices } from '../services/find.ts';
import { tasksOfServices } from '../services/reads.ts';
import { nameKey } from '../store/names.ts';
import { handleInTaskId, handleOf } from '../tasks/ids.ts';
import { type Task, taskKey } from '../tasks/records.ts';

/** As `docker ps` prints it. */
const SHORT_ID_LENGTH = 12;
const NAMED_KINDS = ['service', 'network', 'volume', 'secret', 'config'];

export interface TaskContainer {
  task: Task;
  nodeId: string;
  /** Whether the reference is also one that `GET /tasks/ID` takes. */
  namesTask: boolean;
}

const noSuchContainer = (reference: string): ApiError => new ApiError(404, `No such container: ${reference}`);

function unlessUnknown(error: unknown): undefined {
  if (!(error instanceof ApiError) || error.status === 403) throw error;
}

/** By the container's name, by SERVICE.SLOT, or by the start of its own ID or its task's. */
export async function admitContainer(
  context: ServicesContext,
  access: Access,
  reference: string,
): Promise<TaskContainer> {
  const [, service, slot, id] = /^([\w-]+)\.(\w+)(?:\.([0-9a-z]{1,25}))?$/.exec(reference) ?? [];
  const matches =
    service && slot ? await inSlot(context, access, service, slot, id) : await withPrefix(context, access, reference);
  if (matches.length > 1) throw badRequest(`container ${reference} is ambiguous (${matches.length} matches found)`);
  const [task] = matches;
  if (!task) throw noSuchContainer(reference);
  await admitFoundTask(context, access, task);
  if (!task.status.container?.id || task.nodeId === undefined) {
    throw new ApiError(404, `No such container: ${reference}; its task is ${task.status.state}, and has none`);
  }
  return { task, nodeId: task.nodeId, namesTask: id === task.id || task.id.startsWith(reference) };
}

async function inSlot(
  context: ServicesContext,
  access: Access,
  name: string,
  slot: string,
  id: string | undefined,
): Promise<Task[]> {
  const service = await admitService(context, access, name).catch(unlessUnknown);
  const all = service ? await tasksOfServices(context.store, [handleOf(service.value.id)]) : [];
  const tasks = all.filter((task) => String(task.slot) === slot);
  if (id !== undefined) return tasks.filter((task) => task.id.startsWith(id));
  return tasks.sort((one, other) => rankOf(other) - rankOf(one) || other.serial - one.serial).slice(0, 1);
}

/** A slot stands for the task that runs and is to stay, or else for the last that ran. */
function rankOf({ status, desired }: Task): number {
  if (!status.container?.id) return 0;
  if (status.state === 'running') return isWanted(desired) ? 4 : 3;
  return status.state === 'starting' ? 2 : Number(isTerminal(status.state));
}

async function withPrefix(context: ServicesContext, access: Access, prefix: string): Promise<Task[]> {
  const { store } = context;
  const exact = isId(prefix) ? await store.get(taskKey(prefix)) : undefined;
  if (exact) return [exact.value];
  const isHex = /^[0-9a-f]{1,64}$/.test(prefix);
  if (!isHex && !isIdPrefix(prefix)) return [];
  if (prefix.length < SHORT_ID_LENGTH && (await namesAnother(context, prefix))) return [];
  // A container's ID says nothing of its service, so every task is read.
  const owners = await seenServices(context, access, isHex ? undefined : handleInTaskId(prefix));
  const tasks = await tasksOfServices(
    store,
    owners.map(({ id }) => handleOf(id)),
  );
  const byContainer = tasks.filter(({ status }) => status.container?.id?.startsWith(prefix));
  return byContainer.length > 0 ? byContainer : tasks.filter(({ id }) => id.startsWith(prefix));
}

/** `docker inspect db` asks for a container first, and must not be given one whose ID happens to begin so. */
async function namesAnother(context: ServicesContext, name: string): Promise<boolean> {
  const claims = await context.store.getMany(NAMED_KINDS.map((kind) => nameKey(kind, name)));
  return claims.some(Boolean) || (await findNode(context, name).catch(unlessUnknown)) !== undefined;
}

/** The ID of an exec is its task's, and then the one that the engine gave it. */
export async function admitExec(
  context: ServicesContext,
  access: Access,
  reference: string,
): Promise<{ taskId: string; nodeId: string; execId: string }> {
  const [, taskId, execId] = /^([0-9a-z]{25})([0-9a-f]{64})$/.exec(reference) ?? [];
  const task = taskId === undefined ? undefined : (await context.store.get(taskKey(taskId)))?.value;
  if (!execId || !task?.nodeId) throw new ApiError(404, `No such exec instance: ${reference}`);
  // The node checks that the exec is of this task's container.
  await admitFoundTask(context, access, task);
  return { taskId: task.id, nodeId: task.nodeId, execId };
}
