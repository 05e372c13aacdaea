import type { NetworkAttachment, TaskReply } from '../../core/engine/replies.ts';
import { isTerminal, TaskState } from '../../core/engine/task-state.ts';
import { chunks, isDefined, unique } from '../../core/util/collections.ts';
import { scopeOf } from '../access/scope.ts';
import { listReply, type Page } from '../http/list.ts';
import { Filters } from '../http/query.ts';
import { type Call, listRoute, objectRoute, type Route } from '../http/route.ts';
import { metaOf, timeOf } from '../http/views.ts';
import { type AttachmentsOf, loadAttachments } from '../networks/view.ts';
import { genericResourcesIn } from '../nodes/claims.ts';
import { findNode } from '../nodes/find.ts';
import { retrying, values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { tasksOfGroups, tasksOfNode } from '../tasks/reads.ts';
import type { Revision, Task } from '../tasks/records.ts';
import { withVolumeTrouble } from '../volumes/view.ts';
import type { ServicesContext } from './context.ts';
import { admitService, admitTask, seenInStack } from './find.ts';
import { isUpToDate } from './orchestrator/slot-view.ts';
import { groupsOfServices } from './reads.ts';
import { services } from './records.ts';
import { filledPort, runtimeOf } from './spec/defaults.ts';
import { matchesRuntime, templateView } from './view.ts';

const FILTERS = ['id', 'name', 'label', 'service', 'node', 'desired-state', 'runtime', '_up-to-date'] as const;
type TaskFilters = Filters<(typeof FILTERS)[number]>;

/** Enough to keep DynamoDB busy, and few enough that other calls to the same process hardly wait. */
const GROUPS_PER_PAGE = 32;

const FORCED_HANDOVER = ' (stop-first, because it needs what the task that it replaces holds)';

const specs = new WeakMap<Revision, TaskReply['Spec']>();

/** Filled in once for all the tasks of a revision, of which a list may hold thousands. */
function specOf(revision: Revision): TaskReply['Spec'] {
  const spec = specs.get(revision) ?? templateView(revision.template);
  specs.set(revision, spec);
  return spec;
}

function taskView(task: Task, revision: Revision, attachmentsOf: AttachmentsOf): TaskReply {
  const { state, message, error, timestamp, ports, restartCount } = task.status;
  const granted = genericResourcesIn(task.claims);
  return {
    Labels: {},
    ...metaOf(task),
    Spec: specOf(revision),
    ServiceID: task.serviceId,
    Slot: typeof task.slot === 'number' ? task.slot : undefined,
    NodeID: nodeOf(task),
    Status: {
      Timestamp: timeOf(timestamp),
      State: state,
      Message: task.handover === 'forced' ? message + FORCED_HANDOVER : message,
      Err: error,
      ContainerStatus: containerStatusOf(task, revision),
      PortStatus: { Ports: isTerminal(state) ? undefined : ports?.map(filledPort) },
      RestartCount: restartCount,
    },
    DesiredState: task.desired,
    NetworksAttachments: attachmentsOf(task, revision),
    GenericResources: granted.length > 0 ? granted : undefined,
    Volumes: task.volumes?.map(({ id, source, target }) => ({ ID: id, Source: source, Target: target })) ?? null,
    JobIteration: task.iteration === undefined ? undefined : { Index: task.iteration },
    ...(task.status.nodeAddress && { NetworksAttachments: [nodeAttachment(task.status.nodeAddress)] }),
  };
}

/** As in Swarm, a task that ended before it had a container has an empty one. */
function containerStatusOf({ nodeId, status }: Task, { template }: Revision): TaskReply['Status']['ContainerStatus'] {
  const isDue = nodeId !== undefined && isTerminal(status.state) && runtimeOf(template) === 'container';
  if (!status.container && !isDue) return undefined;
  const { id = '', pid = 0, exitCode = 0 } = status.container ?? {};
  return { ContainerID: id, PID: pid, ExitCode: exitCode };
}

function nodeAttachment({
  networkId,
  networkName,
  address,
}: NonNullable<Task['status']['nodeAddress']>): NetworkAttachment {
  return { Network: { ID: networkId, Spec: { Name: networkName, Labels: {}, Scope: 'local' } }, Addresses: [address] };
}

/** A global task names its node even while it is pending. */
function nodeOf({ nodeId, slot }: Task): string | undefined {
  return typeof slot === 'string' ? slot : nodeId;
}

/** Reads no more than the service and node filters call for. */
async function candidates(context: ServicesContext, c: Call, filters: TaskFilters): Promise<Page<Task>[]> {
  const { store, cluster } = context;
  const self = (await cluster.recent()).id;
  const nodeIds = await Promise.all(
    filters.values('node').map(async (node) => (node === self ? self : (await findNode(context, node)).id)),
  );
  // A node's tasks are of every stack.
  if (filters.has('node') && !filters.has('service') && !scopeOf(c.var.principal)) {
    return [async () => values((await Promise.all(unique(nodeIds).map((id) => tasksOfNode(store, id)))).flat())];
  }
  const owners = filters.has('service')
    ? values(await Promise.all(filters.values('service').map((service) => admitService(context, c.var, service))))
    : await seenInStack(context, c.var, filters.values('label'));
  const groups = await groupsOfServices(store, unique(owners.map(({ id }) => handleOf(id))));
  // `docker stack rm --detach=false` miscounts any finished task that it sees, and then stops early or never.
  const removed = new Set(owners.flatMap((service) => (service.removed ? service.id : [])));
  const isShown = (task: Task): boolean =>
    !(removed.has(task.serviceId) && isTerminal(task.status.state)) &&
    (nodeIds.length === 0 || nodeIds.includes(nodeOf(task) ?? ''));
  return chunks(groups, GROUPS_PER_PAGE).map((keys) => async () => (await tasksOfGroups(store, keys)).filter(isShown));
}

async function upToDate({ store, fleet, revisions }: ServicesContext, tasks: Task[]): Promise<Task[]> {
  const found = await store.getMany(unique(tasks.map((task) => handleOf(task.serviceId))).map(services.at));
  const current = new Map(values(found.filter(isDefined)).map(({ id, revision }) => [id, { serviceId: id, revision }]));
  const [revisionOf, nodes] = await Promise.all([revisions.load([...tasks, ...current.values()]), fleet.nodes()]);
  return tasks.filter((task) => {
    const wanted = current.get(task.serviceId);
    return wanted && isUpToDate(task, revisionOf(task), revisionOf(wanted), nodes);
  });
}

async function viewsOf(context: ServicesContext, filters: TaskFilters, read: Task[]): Promise<TaskReply[]> {
  const tasks = await withVolumeTrouble(
    context.store,
    filters.has('_up-to-date') ? await upToDate(context, read) : read,
  );
  const revisionOf = await context.revisions.load(tasks);
  const attachmentsOf = await loadAttachments(context, tasks.map(revisionOf));
  return tasks.flatMap((task) => {
    const revision = revisionOf(task);
    const matches =
      filters.begins('id', task.id) &&
      filters.begins('name', `${revision.serviceName}.${task.slot}.${task.id}`) &&
      filters.labelled('label', revision.serviceLabels) &&
      filters.equals('desired-state', task.desired) &&
      matchesRuntime(filters, revision.template);
    return matches ? taskView(task, revision, attachmentsOf) : [];
  });
}

export async function inspectTask(context: ServicesContext, task: Task): Promise<TaskReply> {
  const revision = (await context.revisions.load([task]))(task);
  const [shown = task] = await withVolumeTrouble(context.store, [task]);
  return taskView(shown, revision, await loadAttachments(context, [revision]));
}

export function taskRoutes(context: ServicesContext): Route[] {
  return [
    listRoute('GET', '/tasks', 'task.read', async (c) => {
      const filters = new Filters(c.req.query('filters'), FILTERS);
      filters.restrict('desired-state', TaskState.options);
      const pages = await retrying(context, () => candidates(context, c, filters));
      const views = pages.map((read) => () => retrying(context, async () => viewsOf(context, filters, await read())));
      return listReply(c, context.log, views);
    }),
    objectRoute('GET', '/tasks/:id', 'task.read', (c) =>
      retrying(context, async () =>
        c.json(await inspectTask(context, await admitTask(context, c.var, c.req.param('id')))),
      ),
    ),
  ];
}
