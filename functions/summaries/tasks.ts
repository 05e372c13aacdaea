import { isTerminal } from '../../core/engine/task-state.ts';
import type { TaskPage, TaskRow, TaskSummary } from '../../core/protocol/summaries/services.ts';
import { readFacts, readSurroundings, withVolumes } from '../diagnosis/reads.ts';
import type { Surroundings, TaskFacts } from '../diagnosis/state.ts';
import { diagnoseTask } from '../diagnosis/task.ts';
import { notFound } from '../http/errors.ts';
import { timeOf } from '../http/views.ts';
import type { ServicesContext } from '../services/context.ts';
import { groups, type Service } from '../services/records.ts';
import { inspectTask } from '../services/task-routes.ts';
import { values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { tasksOfGroups } from '../tasks/reads.ts';
import type { Task } from '../tasks/records.ts';
import { byName } from './services.ts';
import { lacksTasks, pagesOf, tasksToShow } from './task-pages.ts';

export interface TaskQuery {
  page: number;
  /** Only slots in which nothing runs. */
  short: boolean;
  history: boolean;
}

function taskRow(facts: TaskFacts, around: Surroundings): TaskRow {
  const { task, revision } = facts;
  const { Name, Problems } = diagnoseTask(facts, around);
  const [problem] = Problems;
  const node = around.nodes.get(task.nodeId ?? String(task.slot));
  return {
    ID: task.id,
    Name,
    State: task.status.state,
    DesiredState: task.desired,
    Node: node && { ID: node.id, Name: node.description.Hostname ?? node.id },
    Image: revision.template.ContainerSpec?.Image ?? '',
    Since: timeOf(task.status.timestamp),
    Problem: problem && { Severity: problem.Severity, Cause: problem.Cause },
  };
}

/** A page past the end gives the last one. */
export async function readPageOfTasks(
  { store }: ServicesContext,
  service: Service,
  query: Pick<TaskQuery, 'page' | 'short'>,
): Promise<{ tasks: Task[]; page: number; pages: number }> {
  const handle = handleOf(service.id);
  const all = values(await store.list(groups(handle)));
  const pages = pagesOf(query.short ? all.filter(lacksTasks) : all);
  const page = Math.min(query.page, pages.length);
  const keys = (pages[page - 1] ?? []).map((group) => ({ handle, group }));
  return { tasks: await tasksOfGroups(store, keys), page, pages: pages.length };
}

export async function readTaskPage(context: ServicesContext, service: Service, query: TaskQuery): Promise<TaskPage> {
  const [{ tasks, page, pages }, nodes] = await Promise.all([
    readPageOfTasks(context, service, query),
    context.fleet.nodes(),
  ]);
  // A row has only a problem's cause, which takes no ledger to tell.
  const around = { nodes, hosts: [], now: context.clock.now() };
  const facts = await readFacts(context, tasksToShow(tasks, query));
  return { Rows: facts.map((each) => taskRow(each, around)).sort(byName), Page: page, Pages: pages };
}

export async function readTaskSummary(context: ServicesContext, task: Task): Promise<TaskSummary> {
  const [[facts], nodes, { NetworksAttachments }] = await Promise.all([
    readFacts(context, [task]),
    readSurroundings(context),
    inspectTask(context, task),
  ]);
  if (!facts) throw notFound('task', task.id);
  const around = await withVolumes(context, nodes, facts.revision);
  const { state, container } = task.status;
  return {
    ...taskRow(facts, around),
    Service: { ID: task.serviceId, Name: facts.revision.serviceName },
    Diagnosis: diagnoseTask(facts, around),
    CreatedAt: timeOf(task.createdAt),
    Reason: task.reason,
    ContainerID: container?.id,
    ExitCode: isTerminal(state) ? container?.exitCode : undefined,
    Addresses: (NetworksAttachments ?? []).flatMap(({ Addresses }) => Addresses ?? []),
  };
}
