import { z } from 'zod';
import { PageQuery } from '../../core/protocol/pages.ts';
import { readExamined, readSurroundings } from '../diagnosis/reads.ts';
import type { ServiceState } from '../diagnosis/state.ts';
import { flagOf, readQuery } from '../http/query.ts';
import { type Call, listRoute, objectRoute, type Route } from '../http/route.ts';
import type { ServicesContext } from '../services/context.ts';
import { admitService, admitTask, seenServices } from '../services/find.ts';
import type { Service } from '../services/records.ts';
import { stackOf } from '../services/stack.ts';
import { retrying } from '../store/store.ts';
import type { Task } from '../tasks/records.ts';
import { readServiceSummary, serviceList } from './services.ts';
import { readStackList } from './stacks.ts';
import { readServiceUsage, readTaskUsage } from './task-usage.ts';
import { readTaskPage, readTaskSummary } from './tasks.ts';

const ROOT = '/starling/summaries';
const TaskPageQuery = z.object({ page: z.coerce.number().int().min(1).default(1) });

export function serviceSummaryRoutes(context: ServicesContext): Route[] {
  const answer = (read: (c: Call) => Promise<object>) => async (c: Call) =>
    c.json(await retrying(context, () => read(c)));
  const serviceIn = async (c: Call): Promise<Service> =>
    (await admitService(context, c.var, c.req.param('id') ?? '')).value;
  const taskIn = (c: Call): Promise<Task> => admitTask(context, c.var, c.req.param('id') ?? '');

  async function statesFor(c: Call, isWanted: (stack: string | undefined) => boolean): Promise<ServiceState[]> {
    const [around, seen] = await Promise.all([readSurroundings(context), seenServices(context, c.var)]);
    const wanted = seen.filter((service) => !service.removed && isWanted(stackOf(service)));
    return readExamined(context, around, wanted);
  }

  const ofStacks = answer(async (c) => {
    const query = readQuery(c.req, PageQuery);
    return readStackList(context, await statesFor(c, Boolean), query);
  });
  const ofServices = answer(async (c) => {
    const [query, only] = [readQuery(c.req, PageQuery), c.req.query('stack')];
    return serviceList(await statesFor(c, (stack) => !only || stack === only), query, flagOf(c.req, 'failing'));
  });
  const ofService = answer(async (c) => readServiceSummary(context, await serviceIn(c)));
  const ofServiceTasks = answer(async (c) => {
    const flags = { short: flagOf(c.req, 'short'), history: flagOf(c.req, 'history') };
    return readTaskPage(context, await serviceIn(c), { ...readQuery(c.req, TaskPageQuery), ...flags });
  });
  const ofServiceUsage = answer(async (c) => readServiceUsage(context, await serviceIn(c)));
  const ofTask = answer(async (c) => readTaskSummary(context, await taskIn(c)));
  const ofTaskUsage = answer(async (c) => readTaskUsage(context, await taskIn(c)));

  return [
    listRoute('GET', `${ROOT}/stacks`, 'stack.read', ofStacks),
    listRoute('GET', `${ROOT}/services`, 'service.read', ofServices),
    objectRoute('GET', `${ROOT}/services/:id`, 'service.read', ofService),
    objectRoute('GET', `${ROOT}/services/:id/tasks`, 'task.read', ofServiceTasks),
    objectRoute('GET', `${ROOT}/services/:id/usage`, 'metrics.read', ofServiceUsage),
    objectRoute('GET', `${ROOT}/tasks/:id`, 'task.read', ofTask),
    objectRoute('GET', `${ROOT}/tasks/:id/usage`, 'metrics.read', ofTaskUsage),
  ];
}
