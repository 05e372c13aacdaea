import type { ClusterStatus, Diagnosis } from '../../core/protocol/diagnosis.ts';
import type { StackProgress } from '../../core/protocol/progress.ts';
import { groupBy } from '../../core/util/collections.ts';
import { notFound } from '../http/errors.ts';
import { flagOf } from '../http/query.ts';
import { commonRoute, listRoute, objectRoute, type Route } from '../http/route.ts';
import { type Access, stackSubject } from '../http/subject.ts';
import { admitNode } from '../nodes/find.ts';
import type { ServicesContext } from '../services/context.ts';
import { admitService, admitTask, serviceSubject } from '../services/find.ts';
import { tasksOfServices } from '../services/reads.ts';
import { servicesOfStack } from '../services/stack-index.ts';
import { retrying } from '../store/store.ts';
import { groupOfSlot, handleOf } from '../tasks/ids.ts';
import { tasksOfGroups } from '../tasks/reads.ts';
import type { Task } from '../tasks/records.ts';
import { clusterStatus } from './cluster.ts';
import { diagnoseNode } from './node.ts';
import { probeService, reprobed } from './probing.ts';
import { progressOf } from './progress.ts';
import {
  readCluster,
  readFacts,
  readHostUsage,
  readServices,
  readSurroundings,
  withPaths,
  withTasks,
  withVolumes,
} from './reads.ts';
import { diagnoseService, needsTasks } from './service.ts';
import { diagnoseTask } from './task.ts';

export function diagnosisRoutes(context: ServicesContext): Route[] {
  return [
    listRoute('GET', '/starling/diagnosis', 'cluster.read', async (c) =>
      c.json(await retrying(context, () => readClusterStatus(context, c.var, { probes: true }))),
    ),
    objectRoute('GET', '/starling/diagnosis/services/:id', 'service.read', async (c) =>
      c.json(await retrying(context, () => ofService(context, c.var, c.req.param('id'), flagOf(c.req, 'probe')))),
    ),
    objectRoute('GET', '/starling/diagnosis/tasks/:id', 'task.read', async (c) =>
      c.json(await retrying(context, () => ofTask(context, c.var, c.req.param('id')))),
    ),
    commonRoute('GET', '/starling/diagnosis/nodes/:id', 'node.read', async (c) =>
      c.json(await ofNode(context, c.var, c.req.param('id'))),
    ),
    objectRoute('GET', '/starling/stacks/:stack/progress', 'service.read', async (c) =>
      c.json(await retrying(context, () => ofStack(context, c.var, c.req.param('stack')))),
    ),
  ];
}

async function ofStack(context: ServicesContext, access: Access, stack: string): Promise<StackProgress> {
  access.admit(stackSubject(stack));
  const [around, stored] = await Promise.all([readSurroundings(context), servicesOfStack(context, stack)]);
  const members = stored.filter(({ removed }) => !removed);
  const handles = members.map(({ id }) => handleOf(id));
  const [states, tasks] = await Promise.all([
    readServices(context, around, members),
    tasksOfServices(context.store, handles).then((read) => readFacts(context, read)),
  ]);
  const byService = groupBy(tasks, ({ task }) => task.serviceId);
  return { Services: states.map((state) => progressOf({ ...state, tasks: byService.get(state.service.id) ?? [] })) };
}

export async function readClusterStatus(
  context: ServicesContext,
  { sees }: Access,
  { probes = false } = {},
): Promise<ClusterStatus> {
  const { around, states, usageOf } = await readCluster(context, (service) => sees(serviceSubject(service)));
  return clusterStatus(around, probes ? await reprobed(context, states) : states, usageOf);
}

async function ofService(
  context: ServicesContext,
  access: Access,
  reference: string,
  probes: boolean,
): Promise<Diagnosis> {
  const service = (await admitService(context, access, reference)).value;
  const counted = await readServices(context, await readSurroundings(context), [service]);
  for (const state of probes ? counted : []) await probeService(context, state);
  const [state] = await withPaths(context, counted);
  if (!state) throw notFound('service', reference);
  return diagnoseService(needsTasks(state) ? await withTasks(context, state) : state);
}

async function ofTask(context: ServicesContext, access: Access, reference: string): Promise<Diagnosis> {
  const [facts] = await readFacts(context, [
    (await taskInSlot(context, access, reference)) ?? (await admitTask(context, access, reference)),
  ]);
  if (!facts) throw notFound('task', reference);
  return diagnoseTask(facts, await withVolumes(context, await readSurroundings(context), facts.revision));
}

/** `web.1`, as `docker service ps` shows it. A task that only waits to restart says less than the one before it. */
async function taskInSlot(context: ServicesContext, access: Access, reference: string): Promise<Task | undefined> {
  const [, name, digits] = /^([\w-]+)\.(\d{1,6})$/.exec(reference) ?? [];
  if (name === undefined) return undefined;
  const [handle, slot] = [handleOf((await admitService(context, access, name)).value.id), Number(digits)];
  const [last, previous] = (await tasksOfGroups(context.store, [{ handle, group: groupOfSlot(slot) }]))
    .filter((task) => task.slot === slot)
    .sort((a, b) => b.serial - a.serial);
  return last?.desired === 'ready' && last.status.error === undefined ? (previous ?? last) : last;
}

async function ofNode(context: ServicesContext, access: Access, reference: string): Promise<Diagnosis> {
  const node = await admitNode(context, access, reference);
  const ledger = (await context.fleet.ledgersOf([node.id])).get(node.id)?.value;
  if (!ledger) throw notFound('node', reference);
  const usageOf = await readHostUsage(context, [node.id]);
  return diagnoseNode({ node, ledger, volumes: [], pushed: new Map() }, context.clock.now(), usageOf(node.id));
}
