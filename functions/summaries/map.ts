import pLimit from 'p-limit';
import { type Paged, type PageQuery, pageOf } from '../../core/protocol/pages.ts';
import type { MapNode, MapTask } from '../../core/protocol/summaries/cluster.ts';
import { readHostUsage, readSurroundings } from '../diagnosis/reads.ts';
import type { Access } from '../http/subject.ts';
import type { Host } from '../scheduler/demand.ts';
import type { ServicesContext } from '../services/context.ts';
import { seenServices } from '../services/find.ts';
import type { Service } from '../services/records.ts';
import { handleOf } from '../tasks/ids.ts';
import { PARALLEL_QUERIES } from '../tasks/reads.ts';
import { readNodeTasks } from './node-tasks.ts';
import { byHostname, nodeRow, taskCountOf, wordsOfNode } from './nodes.ts';

/** Each task on a page is read at every look, so crowded nodes make for fewer on a page. */
const TASKS_PER_PAGE = 1000;
/** Few sizes, so that pages do not shift as tasks come and go. */
const PAGE_SIZES = [24, 12, 6, 3];
const TASKS_PER_NODE = 200;

function pageSizeFor(hosts: Host[]): number {
  const busiest = Math.max(0, ...hosts.map(taskCountOf));
  return PAGE_SIZES.find((size) => size * busiest <= TASKS_PER_PAGE) ?? 1;
}

/** Keeps their order, and leaves out first those that are as they should be. */
function drawn(tasks: MapTask[]): Pick<MapNode, 'Tasks' | 'Omitted'> {
  const isSettled = ({ Phase, Outdated }: MapTask): number => Number(Phase === 'running' && !Outdated);
  const kept = new Set(tasks.toSorted((a, b) => isSettled(a) - isSettled(b)).slice(0, TASKS_PER_NODE));
  return {
    Tasks: tasks
      .filter((task) => kept.has(task))
      .map(({ ID, Name, Phase, Outdated }) => ({ ID, Name, Phase, Outdated })),
    Omitted: tasks.length - kept.size,
  };
}

/** A search finds nodes, with all their tasks, and services, with the nodes that they are on. */
export async function readMap(context: ServicesContext, access: Access, query: PageQuery): Promise<Paged<MapNode>> {
  const [{ hosts, nodes, now }, services] = await Promise.all([
    readSurroundings(context),
    seenServices(context, access),
  ]);
  const search = query.search.trim().toLowerCase();
  const byHandle = (some: Service[]): Map<string, Service> => new Map(some.map((each) => [handleOf(each.id), each]));
  const all = byHandle(services);
  const found = byHandle(services.filter(({ spec }) => spec.Name?.toLowerCase().includes(search)));
  const isFound = (host: Host): boolean => wordsOfNode(host).toLowerCase().includes(search);
  const matching = hosts.filter(
    (host) => isFound(host) || Object.keys(host.ledger.active).some((key) => found.has(key)),
  );
  const limit = Math.min(query.limit, pageSizeFor(matching));
  const page = pageOf(matching.sort(byHostname), { ...query, search: '', limit }, wordsOfNode);

  const usageOf = await readHostUsage(
    context,
    page.Rows.map(({ node }) => node.id),
  );
  const Rows = await pLimit(PARALLEL_QUERIES).map(page.Rows, async (host) => {
    const shown = isFound(host) ? all : found;
    const tasks = await readNodeTasks(context, nodes, host.node, async (handles) =>
      handles.flatMap((handle) => shown.get(handle) ?? []),
    );
    const { ID, Name, State, Severity } = nodeRow(host, now, usageOf(host.node.id));
    return { ID, Name, State, Severity, ...drawn(tasks) };
  });
  return { ...page, Rows };
}
