import { earliest, sameJson } from '../../../core/util/collections.ts';
import { endpointsOf, fingerprintOf, saveEndpoints } from '../../networks/endpoints.ts';
import { demandOf } from '../../scheduler/demand.ts';
import { checksumOf } from '../../store/checksum.ts';
import { type Commit, Conflict, type Stored, values } from '../../store/store.ts';
import { type GroupKey, groupOfSlot, handleOf, newTaskId, SLOTS_PER_GROUP } from '../../tasks/ids.ts';
import { type Task, tasks } from '../../tasks/records.ts';
import { TaskChanges } from '../../tasks/task-changes.ts';
import { VolumeClaims } from '../../volumes/claims.ts';
import { volumesFor } from '../../volumes/reads.ts';
import type { ServicesContext } from '../context.ts';
import { isGlobal } from '../mode.ts';
import {
  type Counts,
  type Group,
  groupKey,
  type Need,
  NO_COUNTS,
  serviceCounts,
  services,
  unplacedKey,
} from '../records.ts';
import { isPending, restartsBetween } from './group-status.ts';
import { heldUntil } from './held-starts.ts';
import { type GroupPlan, planGroup } from './plan-group.ts';
import { concernsService } from './plan-service.ts';
import type { GroupView } from './slot-view.ts';

export interface GroupOutcome {
  wakeAt?: number;
  isUnfinished?: boolean;
  wakesService?: boolean;
}

/** It is one commit, which the group's record guards. */
export async function reconcileGroup(context: ServicesContext, key: GroupKey): Promise<GroupOutcome> {
  const { store, fleet } = context;
  const group = await store.get(groupKey(key));
  if (!group) return {};
  const stored = await store.list(tasks(key));
  if (checksumOf(stored.map((task) => task.value.id)) !== group.value.checksum) throw new Conflict();
  const view = await viewOf(context, key, group.value, values(stored));

  const { changes, plan } = await draft(context, view, group.value, stored);

  // One record holds both, so a start-first update never withdraws the old task before it offers the new one.
  const endpoints = endpointsOf(changes.tasks, view.revisionOf, view.nodes);
  const after = isSpent(plan.group, changes.tasks, view)
    ? undefined
    : { ...plan.group, endpoints: fingerprintOf(endpoints) };
  const held = after && changes.writeCount === 0 ? heldUntil(view, group.value, after, changes.tasks) : undefined;
  if (held !== undefined) return { wakeAt: earliest([held, plan.group.wakeAt]) };
  if (changes.writeCount > 0 || !sameJson(after, group.value)) {
    const commit = store.begin();
    if (after) commit.update(group, after);
    else commit.delete(group);
    const restarts = restartsBetween(values(stored), changes.tasks);
    await addCounts(context, commit, key.handle, group.value.counts, plan.group.counts, restarts);
    if (after?.endpoints !== group.value.endpoints) saveEndpoints(commit, key, endpoints);
    noteUnplaced(commit, key, group.value.needs, plan.group.needs);
    await fleet.apply(changes, commit);
  }

  return {
    wakeAt: plan.group.wakeAt,
    isUnfinished: plan.unfinished,
    wakesService: concernsService(group.value, after),
  };
}

export async function viewOf(
  context: ServicesContext,
  key: GroupKey,
  group: Group,
  members: Task[],
): Promise<GroupView> {
  const { spec, rollout, relocations, serviceId } = group;
  const desired = { serviceId, revision: spec.revision };
  const [revisionOf, nodes, { taskHistory }] = await Promise.all([
    context.revisions.load([desired, ...members]),
    context.fleet.nodes(),
    context.cluster.recent(),
  ]);
  return {
    spec,
    rollout,
    relocations,
    current: revisionOf(desired),
    revisionOf,
    nodes,
    taskHistory,
    now: context.clock.now(),
    newTaskId: () => newTaskId(key, context.random),
  };
}

/** Most calls change no task, which a draft without ledgers shows for nothing. An empty group's outcome is known. */
async function draft(
  context: ServicesContext,
  view: GroupView,
  group: Group,
  stored: Stored<Task>[],
): Promise<{ changes: TaskChanges; plan: GroupPlan }> {
  let toPlace = stored.length === 0 ? view.spec.slots.map(() => view.current) : [];
  let involved: string[] = [];
  if (toPlace.length === 0) {
    const changes = new TaskChanges(stored, new Map(), view.now);
    const plan = planGroup(view, group, changes, new VolumeClaims());
    toPlace = changes.tasks.filter(isPending).map(view.revisionOf);
    if (toPlace.length === 0 && changes.writeCount === 0) return { changes, plan };
    involved = changes.nodesOfChangedTasks;
  }

  const { store, fleet, rankings } = context;
  const mounts = toPlace.flatMap((revision) => demandOf(revision).mounts);
  const volumes = new VolumeClaims(await volumesFor(store, mounts));
  const replicas = toPlace.length > 1 ? await replicasIfLarge(context, view) : undefined;
  const ledgers = await (toPlace.length > 0 ? fleet.allLedgers(involved) : fleet.ledgersOf(involved));
  const changes = new TaskChanges(stored, ledgers, view.now, [volumes]);
  const plan = planGroup(view, group, changes, volumes, toPlace.length > 0 ? { rankings, replicas } : undefined);
  checkLedgers(view, changes);
  return { changes, plan };
}

/** In a small fleet, a group's tasks share ledgers and messages whatever their order. */
async function replicasIfLarge({ store }: ServicesContext, view: GroupView): Promise<number | undefined> {
  if (view.nodes.size <= SLOTS_PER_GROUP) return undefined;
  const service = await store.get(services.at(handleOf(view.current.serviceId)));
  return service?.value.spec.Mode?.Replicated?.Replicas;
}

/** A ledger guards a decision only if it is the ledger of the node as the decision saw it. */
function checkLedgers({ nodes }: GroupView, changes: TaskChanges): void {
  for (const id of changes.nodesOfChangedTasks) {
    if (changes.ledger(id)?.nodeVersion !== nodes.get(id)?.version) throw new Conflict(`node ${id} has changed`);
  }
}

/** If a node joins meanwhile, the deletion wakes the service's controller, which makes the group again. */
function isSpent({ spec, index }: Group, members: Task[], { nodes }: GroupView): boolean {
  if (members.length > 0) return false;
  if (spec.retired) return true;
  return isGlobal(spec.mode) ? ![...nodes.keys()].some((id) => groupOfSlot(id) === index) : spec.slots.length === 0;
}

/** The service's counts move by the group's difference, so keeping them costs the same at any size. */
async function addCounts(
  { store }: ServicesContext,
  commit: Commit,
  handle: string,
  was: Counts,
  is: Counts,
  restarts: number,
): Promise<void> {
  if (sameJson(was, is) && restarts === 0) return;
  const stored = await store.get(serviceCounts.at(handle));
  const total = stored?.value ?? NO_COUNTS;
  commit.save(serviceCounts.at(handle), stored, {
    running: total.running + is.running - was.running,
    active: total.active + is.active - was.active,
    completed: total.completed + is.completed - was.completed,
    restarts: (stored?.value.restarts ?? 0) + restarts || undefined,
  });
}

function noteUnplaced(commit: Commit, key: GroupKey, was: Need[], needs: Need[]): void {
  if (sameJson(was, needs)) return;
  if (needs.length > 0) commit.overwrite(unplacedKey(key), { handle: key.handle, group: key.group, needs });
  else commit.clear(unplacedKey(key));
}
