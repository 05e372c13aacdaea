import { setImmediate } from 'node:timers/promises';
import { chunks } from '../../core/util/collections.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { listReply } from '../http/list.ts';
import { flagOf } from '../http/query.ts';
import { listRoute, type Route } from '../http/route.ts';
import type { Access } from '../http/subject.ts';
import { loadAttachments } from '../networks/view.ts';
import type { ServicesContext } from '../services/context.ts';
import { seenServices } from '../services/find.ts';
import { groupsOfServices } from '../services/reads.ts';
import type { Service } from '../services/records.ts';
import { runtimeOf } from '../services/spec/defaults.ts';
import { retrying } from '../store/store.ts';
import { type GroupKey, handleOf } from '../tasks/ids.ts';
import { tasksOfGroups } from '../tasks/reads.ts';
import { type ContainerFilters, matcherOf, readFilters } from './list-filters.ts';
import { containerStateOf, containerSummary, nameOf, type TaskContainer } from './list-view.ts';

const GROUPS_PER_PAGE = 32;
const CONTAINERS_PER_PAGE = 250;

export function containerListRoutes(context: ServicesContext): Route[] {
  return [
    listRoute('GET', '/containers/json', 'task.read', async (c) => {
      const filters = readFilters(c.req.query('filters'));
      const limit = limitOf(c.req.query('limit'));
      const showsAll = flagOf(c.req, 'all') || filters.has('status') || limit !== undefined;
      const now = context.clock.now();
      const listed = (await matching(context, c.var, filters, showsAll, now)).slice(0, limit);
      const pages = chunks(listed, CONTAINERS_PER_PAGE).map(
        (page) => async () => page.map((container) => containerSummary(container, now)),
      );
      return listReply(c, context.log, pages);
    }),
  ];
}

/** As for the engine, zero or less is no limit. */
function limitOf(text: string | undefined): number | undefined {
  if (text && !/^-?\d{1,15}$/.test(text)) throw badRequest(`invalid limit '${text}': expected a number of containers`);
  return Number(text) > 0 ? Number(text) : undefined;
}

const newestFirst = (a: TaskContainer, b: TaskContainer): number =>
  b.task.createdAt - a.task.createdAt || (a.id < b.id ? -1 : Number(a.id > b.id));

/** The order needs every match at once, so only their tasks are kept, and the reply is made a page at a time. */
async function matching(
  context: ServicesContext,
  access: Access,
  filters: ContainerFilters,
  showsAll: boolean,
  now: number,
): Promise<TaskContainer[]> {
  const matches = matcherOf(filters);
  const references = [...filters.values('before'), ...filters.values('since')];
  const owners = (await seenServices(context, access)).filter(
    (service) => references.length > 0 || mayMatch(service, filters),
  );
  const groups = await groupsOfServices(
    context.store,
    owners.map(({ id }) => handleOf(id)),
  );
  const found: TaskContainer[] = [];
  const named: TaskContainer[] = [];
  for (const keys of chunks(groups, GROUPS_PER_PAGE)) {
    for (const container of await retrying(context, () => containersOf(context, keys))) {
      if (references.some((reference) => answersTo(container, reference))) named.push(container);
      const isShown = showsAll || container.state === 'running';
      if (isShown && matches(container, containerSummary(container, now))) found.push(container);
    }
    // The embedded table never waits, so nothing else would get a turn.
    if (groups.length > GROUPS_PER_PAGE) await setImmediate();
  }
  const [before = [], since = []] = (['before', 'since'] as const).map((key) =>
    filters.values(key).map((reference) => theOneNamed(named, reference)),
  );
  return found
    .filter(
      (each) =>
        before.every((mark) => newestFirst(mark, each) < 0) && since.every((mark) => newestFirst(each, mark) < 0),
    )
    .sort(newestFirst);
}

/** Spares reading the tasks of other services, when a label filter names one. */
function mayMatch({ id, spec }: Service, filters: ContainerFilters): boolean {
  const own: Record<string, string | undefined> = { id, name: spec.Name };
  return filters.values('label').every((label) => {
    const [, field, value] = /^com\.docker\.swarm\.service\.(id|name)=(.+)$/.exec(label) ?? [];
    return field === undefined || own[field] === value;
  });
}

async function containersOf(context: ServicesContext, keys: GroupKey[]): Promise<TaskContainer[]> {
  const { store, fleet, revisions } = context;
  const tasks = await tasksOfGroups(store, keys);
  const [revisionOf, nodes] = await Promise.all([revisions.load(tasks), fleet.nodes()]);
  const attachmentsOf = await loadAttachments(context, tasks.map(revisionOf));
  return tasks.flatMap((task) => {
    const [id, revision] = [task.status.container?.id, revisionOf(task)];
    if (!id || runtimeOf(revision.template) !== 'container') return [];
    const isNodeDown = (nodes.get(task.nodeId ?? '')?.status.state ?? 'down') === 'down';
    const networks = (attachmentsOf(task, revision) ?? []).map(({ Network }) => ({
      id: Network.ID,
      name: Network.Spec.Name,
    }));
    return { id, task, revision, networks, state: containerStateOf(task, isNodeDown) };
  });
}

const answersTo = (container: TaskContainer, reference: string): boolean =>
  reference !== '' && (container.id.startsWith(reference) || nameOf(container) === reference.replace(/^\//, ''));

function theOneNamed(containers: TaskContainer[], reference: string): TaskContainer {
  const [match, ...others] = containers.filter((container) => answersTo(container, reference));
  if (!match) throw new ApiError(404, `No such container: ${reference}`);
  if (others.length > 0) throw badRequest(`multiple IDs found with provided prefix: ${reference}`);
  return match;
}
