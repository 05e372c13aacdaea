import { isWanted } from '../../core/engine/task-state.ts';
import { ApiError, badRequest, notFound } from '../http/errors.ts';
import type { Access } from '../http/subject.ts';
import type { ServicesContext } from '../services/context.ts';
import { admitService, admitTask } from '../services/find.ts';
import { tasksOfServices } from '../services/reads.ts';
import { handleOf } from '../tasks/ids.ts';
import type { Task } from '../tasks/records.ts';

export interface Target {
  id: string;
  name: string;
  nodeId: string;
}

function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof ApiError && error.status === 404)) throw error;
}

/** Replicas by slot and global tasks by node. Of two in one slot, the one that is to stay comes first. */
function inOrder(one: Task, other: Task): number {
  return (
    Number(isWanted(other.desired)) - Number(isWanted(one.desired)) ||
    String(one.slot).localeCompare(String(other.slot), 'en', { numeric: typeof one.slot === 'number' })
  );
}

async function tasksNamed(context: ServicesContext, access: Access, reference: string): Promise<Task[]> {
  const [, name = reference, slot] = /^([\w-]+)\.(\w+)$/.exec(reference) ?? [];
  const service = await admitService(context, access, name).catch(unlessNotFound);
  if (service) {
    const tasks = await tasksOfServices(context.store, [handleOf(service.value.id)]);
    return tasks.filter((task) => slot === undefined || String(task.slot) === slot);
  }
  const task = await admitTask(context, access, reference).catch(unlessNotFound);
  if (!task) throw notFound('service or task', reference);
  return [task];
}

/** The running tasks that SERVICE, SERVICE.SLOT or TASK stands for. There is at least one. */
export async function findTargets(
  context: ServicesContext,
  access: Access,
  reference: string,
): Promise<[Target, ...Target[]]> {
  const tasks = await tasksNamed(context, access, reference);
  // A task whose health check has yet to pass is "starting", and may well need looking into.
  const running = tasks.filter(({ status }) => status.state === 'running');
  const chosen = (running.length > 0 ? running : tasks.filter(({ status }) => status.state === 'starting')).sort(
    inOrder,
  );
  const revisionOf = await context.revisions.load(chosen);
  const [first, ...rest] = chosen.map((task): Target => {
    const { serviceName, template } = revisionOf(task);
    if (template.Runtime === 'plugin') throw badRequest(`${reference} is a plugin, and has no container`);
    return { id: task.id, name: `${serviceName}.${task.slot}.${task.id}`, nodeId: task.nodeId ?? '' };
  });
  if (!first) throw new ApiError(409, `${reference} has no running container; \`docker service ps\` shows why`);
  return [first, ...rest];
}

/** The one to run a command in, and how many it was chosen from. */
export async function chooseTarget(
  context: ServicesContext,
  access: Access,
  reference: string,
): Promise<{ target: Target; among: number }> {
  const targets = await findTargets(context, access, reference);
  // A node that has just died still has "running" tasks, which are no use to anyone who has a choice.
  const nodes = await context.fleet.nodes();
  const target = targets.find(({ nodeId }) => nodes.get(nodeId)?.status.state === 'ready') ?? targets[0];
  return { target, among: targets.length };
}
