import { z } from 'zod';
import type { Placement } from '../../core/engine/service-spec.ts';
import { isTerminal, isWanted } from '../../core/engine/task-state.ts';
import { chunks, isDefined, unique } from '../../core/util/collections.ts';
import { endLease, leasesOfNode } from '../networks/leases.ts';
import { currentNodes } from '../nodes/context.ts';
import type { Node } from '../nodes/records.ts';
import { departures, heartbeatKey, nodes } from '../nodes/records.ts';
import type { Outcome } from '../runtime/controller.ts';
import { defineController, onChange } from '../runtime/controller.ts';
import { SWEEP_PERIOD_MS } from '../runtime/sweep.ts';
import type { ServicesContext } from '../services/context.ts';
import { groupController, serviceController, unplacedController } from '../services/orchestrator/controllers.ts';
import { hasEnded } from '../services/orchestrator/slot-view.ts';
import { type Group, globalServices, groups, services } from '../services/records.ts';
import { Conflict, type Stored, values } from '../store/store.ts';
import { groupOfSlot, groupOfTask, handleOf } from '../tasks/ids.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import { tasksOfNode } from '../tasks/reads.ts';
import type { Task } from '../tasks/records.ts';
import { assignments } from '../tasks/records.ts';
import { evicted, observed, TaskChanges } from '../tasks/task-changes.ts';
import { volumeController } from '../volumes/controller.ts';
import { volumeAssignments, volumes } from '../volumes/records.ts';
import { earlierPlacement, isRolledOut, meets, tasksToReject } from './decide.ts';

const ORPHAN_AFTER_MS = 24 * 60 * 60_000;
const TASKS_PER_COMMIT = 50;
const MISFIT = 'assigned node no longer meets constraints';

/** Ends the tasks that a node can no longer have, and wakes every group that the node's state may matter to. */
export const nodeController = defineController({
  name: 'node',
  key: z.object({ nodeId: z.string() }),
  watches: [
    onChange(nodes, (_before, _after, { sk }) => [{ nodeId: sk }]),
    onChange(departures, (_, after) => (after ? [{ nodeId: after.id }] : [])),
  ],
  async resync({ store }: ServicesContext, { now, isDue, once }) {
    const isDoubtful = ({ id, updatedAt }: Node): boolean => isDue(id) || now - updatedAt < 2 * SWEEP_PERIOD_MS;
    const doubtful = [...(await once(currentNodes)).values()].filter(isDoubtful);
    return [...values(await store.list(departures)), ...doubtful].map(({ id }) => ({ nodeId: id }));
  },
  contendsFor: ({ nodeId }) => `node ${nodeId}`,
  reconcile: reconcileNode,
});

async function reconcileNode(context: ServicesContext, { nodeId }: { nodeId: string }): Promise<Outcome> {
  const { store, clock } = context;
  const node = (await store.get(nodes.at(nodeId)))?.value;
  if (!node && !(await store.get(departures.at(nodeId)))) return {};
  const tasks = await tasksOfNode(store, nodeId);

  const now = clock.now();
  // A lost node cannot stop a task, so rejecting one that is kept there would only start a second copy.
  const ended =
    !node || node.status.lost
      ? orphansOf(node, values(tasks), now).map((task) => orphaned(task, now))
      : (await misfits(context, node, values(tasks))).map((task) => evicted(task, 'constraint', MISFIT, now));
  for (const batch of chunks(ended, TASKS_PER_COMMIT)) await commitEnded(context, node, tasks, batch);
  if (!node) await clearAway(context, nodeId);

  const unsettled = values(tasks).filter((task) => isWanted(task.desired) || !hasEnded(task));
  const followers = (await store.list(globalServices)).map(({ ref }) => ref.sk);
  // Any volume may be waiting for this node's plugin, or for the node to let go of it.
  const concerned = values(await store.list(volumes)).filter(
    ({ publications, waitsFor }) => waitsFor !== undefined || nodeId in publications,
  );
  return {
    next: [
      ...concerned.map(({ id }) => volumeController.work({ volumeId: id })),
      ...unsettled.map((task) => groupController.work(groupOfTask(task.id))),
      ...followers.flatMap((handle) => [
        serviceController.work({ handle }),
        groupController.work({ handle, group: groupOfSlot(nodeId) }),
      ]),
      unplacedController.work({}),
    ],
  };
}

function orphansOf(node: Node | undefined, tasks: Task[], now: number): Task[] {
  const unfinished = tasks.filter((task) => !isTerminal(task.status.state));
  if (!node) return unfinished;
  return now - node.status.since >= ORPHAN_AFTER_MS ? unfinished.filter((task) => task.abandoned) : [];
}

function orphaned(task: Task, now: number): Task {
  return observed(task, { state: 'orphaned', message: task.status.message, timestamp: now }, now);
}

/**
 * A change of placement alone restarts nothing that fits, so a task is judged by its service's constraints. While an
 * update is unfinished, those may be a mistake that no node meets, and a task that fails them is judged by earlier ones.
 */
async function misfits({ store, revisions }: ServicesContext, node: Node, tasks: Task[]): Promise<Task[]> {
  const live = tasks.filter(isLive);
  const found = await store.getMany(unique(live.map((task) => handleOf(task.serviceId))).map(services.at));
  const binding = new Map<string, Placement>();
  const updating = new Map<string, Group[]>();
  // An edit of a scheduled job is for its next run, so its tasks are judged by their own.
  for (const service of values(found.filter(isDefined)).filter(({ removed, onDemand }) => !removed && !onDemand)) {
    const placement = service.spec.TaskTemplate?.Placement ?? {};
    const all = meets(node, placement) ? undefined : values(await store.list(groups(handleOf(service.id))));
    if (all && !isRolledOut(service, all)) updating.set(service.id, all);
    else binding.set(service.id, placement);
  }
  const revisionOf = await revisions.load(live.filter((task) => !binding.has(task.serviceId)));
  const earlier = (task: Task): Placement =>
    earlierPlacement(node, task, revisionOf(task).template.Placement ?? {}, updating.get(task.serviceId) ?? []);
  return tasksToReject(node, live, (task) => binding.get(task.serviceId) ?? earlier(task));
}

async function commitEnded(
  { fleet, clock }: ServicesContext,
  node: Node | undefined,
  stored: Stored<Task>[],
  ended: Task[],
): Promise<void> {
  const changes = new TaskChanges(stored, await fleet.ledgersOf(node ? [node.id] : []), clock.now());
  if (node && changes.ledger(node.id)?.nodeVersion !== node.version) throw new Conflict(`node ${node.id} has changed`);
  for (const task of ended) changes.put(task);
  await fleet.apply(changes);
}

/** The departure is deleted last, so that the sweep finishes what a function that dies here has left. */
async function clearAway({ store, auxiliary, queues }: ServicesContext, nodeId: string): Promise<void> {
  await queues.close(nodeId);
  await auxiliary.write((commit) => commit.clear(heartbeatKey(nodeId)));
  const entries = [...(await store.list(assignments(nodeId))), ...(await store.list(volumeAssignments(nodeId)))];
  for (const batch of chunks(entries, TASKS_PER_COMMIT)) {
    await store.write((commit) => {
      for (const entry of batch) commit.clear(entry.ref);
    });
  }
  for (const [networkId, lease] of await leasesOfNode(store, nodeId)) await endLease(store, networkId, lease);
  await store.write((commit) => commit.clear(departures.at(nodeId)));
}
