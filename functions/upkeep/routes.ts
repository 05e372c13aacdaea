import { type DrainStatus, RebalanceRequest, type RebalanceStatus, type TaskMove } from '../../core/protocol/moves.ts';
import { groupBy, unique } from '../../core/util/collections.ts';
import { readSurroundings } from '../diagnosis/reads.ts';
import { readStrictBody } from '../http/body.ts';
import { type Route, route } from '../http/route.ts';
import type { Access } from '../http/subject.ts';
import { admitNode, findNode } from '../nodes/find.ts';
import type { ServicesContext } from '../services/context.ts';
import { findService, serviceSubject } from '../services/find.ts';
import { hasMovePermit } from '../services/orchestrator/moves.ts';
import { hasPermit, type SlotView } from '../services/orchestrator/slot-view.ts';
import { type Group, type Service, services } from '../services/records.ts';
import { retrying, values } from '../store/store.ts';
import { groupOfTask, handleOf } from '../tasks/ids.ts';
import { tasksOfNode } from '../tasks/reads.ts';
import { isStillOn, startDrain } from './drain.ts';
import { describeMove, progressOfDrain, progressOfRelocation, type Scene } from './progress.ts';
import { readGroups, readSlots } from './reads.ts';
import { draftRebalance, startRebalance } from './rebalance.ts';

export function upkeepRoutes(context: ServicesContext): Route[] {
  return [
    route('GET', '/starling/nodes/:id/drain', 'node.read', async (c) => {
      const { id } = await admitNode(context, c.var, c.req.param('id'));
      return c.json(await retrying(context, () => drainStatus(context, id)));
    }),
    route('POST', '/starling/nodes/:id/drain', 'node.update', async (c) => {
      const { id } = await admitNode(context, c.var, c.req.param('id'));
      await startDrain(context, id);
      return c.json(await retrying(context, () => drainStatus(context, id)));
    }),
    route('GET', '/starling/rebalance', 'service.read', async (c) => {
      const { chosen } = await choose(context, c.req.queries('service') ?? []);
      const Moves = await retrying(context, () => relocationsOf(context, chosen));
      return c.json({ Moves, Skipped: [], Partial: false } satisfies RebalanceStatus);
    }),
    route('POST', '/starling/rebalance', 'service.update', async (c) => {
      const { Services, DryRun } = await readStrictBody(c.req, RebalanceRequest);
      if (DryRun) c.set('verdict', 'dry-run');
      return c.json(await retrying(context, () => rebalance(context, c.var, Services, DryRun)));
    }),
  ];
}

const byName = (a: TaskMove, b: TaskMove): number => a.Task.localeCompare(b.Task, 'en', { numeric: true });

/** The slots of the groups that matter, and of those whose permits they may be waiting for. */
async function readScenes(
  context: ServicesContext,
  handles: string[],
  matters: (group: Group) => boolean,
): Promise<[SlotView, Scene][]> {
  const groups = values(await readGroups(context, handles));
  const concerned = new Set(groups.filter(matters).map(({ serviceId }) => serviceId));
  const holdsPermit = ({ serviceId, rollout }: Group): boolean =>
    concerned.has(serviceId) && (rollout.permits.length > 0 || rollout.moving !== undefined);
  const slots = await readSlots(
    context,
    groups.filter((group) => matters(group) || holdsPermit(group)),
  );
  const around = await readSurroundings(context);
  const holding = slots.filter((view) => hasPermit(view) || hasMovePermit(view));
  const holders = groupBy(holding, ({ current }) => current.serviceId);
  return slots.map((view) => [view, { ...around, holders: holders.get(view.current.serviceId) ?? [] }]);
}

async function drainStatus(context: ServicesContext, reference: string): Promise<DrainStatus> {
  const node = await findNode(context, reference);
  const left = values(await tasksOfNode(context.store, node.id)).filter((task) => isStillOn(node, task));
  const keys = new Set(left.map(({ id, serviceId }) => `${serviceId} ${groupOfTask(id).group}`));
  const handles = unique(left.map(({ serviceId }) => handleOf(serviceId)));
  const scenes = await readScenes(context, handles, ({ serviceId, index }) => keys.has(`${serviceId} ${index}`));
  const Moves = scenes.flatMap(([view, scene]) =>
    view.tasks
      .filter((task) => task.nodeId === node.id && isStillOn(node, task))
      .map((task) => progressOfDrain(view, task, scene)),
  );
  const drained = left.length === 0 ? 'empty' : 'drained';
  const State = node.spec.Availability === 'drain' ? drained : node.drain ? 'draining' : 'none';
  return { NodeID: node.id, Node: node.description.Hostname, State, Moves: Moves.sort(byName) };
}

async function choose(context: ServicesContext, references: string[]): Promise<{ all: Service[]; chosen: Service[] }> {
  const ids = new Set<string>();
  for (const reference of references) ids.add((await findService(context, reference)).value.id);
  const all = values(await context.store.list(services)).filter(({ removed }) => !removed);
  return { all, chosen: all.filter(({ id, spec }) => (ids.size > 0 ? ids.has(id) : spec.Mode?.Replicated)) };
}

async function relocationsOf(context: ServicesContext, chosen: Service[]): Promise<TaskMove[]> {
  const handles = chosen.map(({ id }) => handleOf(id));
  const scenes = await readScenes(context, handles, ({ relocations }) => relocations !== undefined);
  const moves = scenes.flatMap(([view, scene]) => {
    const relocation = view.relocations?.find(({ slot }) => slot === view.slot);
    return (relocation && progressOfRelocation(view, relocation, scene)) ?? [];
  });
  return moves.sort(byName);
}

async function rebalance(
  context: ServicesContext,
  { admit }: Access,
  references: string[],
  isDry: boolean,
): Promise<RebalanceStatus> {
  const { all, chosen } = await choose(context, references);
  const underWay = (await relocationsOf(context, chosen)).filter(({ State }) => State !== 'given-up');
  const draft = await draftRebalance(context, all, chosen);
  const subjects = new Map(chosen.map((service) => [service.id, serviceSubject(service)]));
  const name = (serviceId: string): void => {
    const subject = subjects.get(serviceId);
    if (subject) admit(subject);
  };
  if (!isDry) await startRebalance(context, draft, name);
  const planned = draft.moves.map(({ view, task, to }) =>
    describeMove(view, task, to, { State: 'planned', Detail: 'is planned' }),
  );
  return { Moves: [...underWay, ...planned].sort(byName), Skipped: draft.Skipped, Partial: draft.Partial };
}
