import { z } from 'zod';
import { VOLUME_CALL_REQUEST } from '../../core/protocol/volumes.ts';
import { chunks, isDefined, sameJson } from '../../core/util/collections.ts';
import { randomId } from '../../core/util/ids.ts';
import { tell } from '../requests/tell.ts';
import { defineController, type Outcome, onChange } from '../runtime/controller.ts';
import { nameKey } from '../store/names.ts';
import { type Stored, values } from '../store/store.ts';
import type { TasksContext } from '../tasks/context.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import { type Task, taskKey, taskPartitions } from '../tasks/records.ts';
import { evicted, TaskChanges } from '../tasks/task-changes.ts';
import { newsFor, tellNode } from './assignments.ts';
import { decideVolume, isAtRest } from './decide.ts';
import { type Volume, volumes } from './records.ts';

/** Of nodes to tell, at two writes each, and of deleted tasks to make sure of. */
const PER_COMMIT = 30;

/** Takes a volume towards being created, on the nodes that use it and no others, or deleted. */
export const volumeController = defineController({
  name: 'volume',
  key: z.object({ volumeId: z.string() }),
  watches: [
    onChange(volumes, (_before, _after, { sk }) => [{ volumeId: sk }]),
    onChange(taskPartitions, (before, after) => {
      const isNews = before && (!after || after.letGo !== before.letGo || isLive(before) !== isLive(after));
      return isNews ? (before.volumes ?? []).map(({ id }) => ({ volumeId: id })) : [];
    }),
  ],
  resync: async ({ store }, { isDue }) =>
    values(await store.list(volumes))
      .filter((volume) => isDue(volume.id) || !isAtRest(volume))
      .map(({ id }) => ({ volumeId: id })),
  contendsFor: ({ volumeId }) => `volume ${volumeId}`,
  reconcile: reconcileVolume,
});

async function reconcileVolume(context: TasksContext, { volumeId: id }: { volumeId: string }): Promise<Outcome> {
  const { store, fleet, clock, random } = context;
  const stored = await store.get(volumes.at(id));
  if (!stored) return {};
  const before = stored.value;
  const userIds = Object.keys(before.users);
  const found = await store.getMany(userIds.map(taskKey));
  if (before.spec.Availability === 'drain') await rejectUsers(context, found.filter(isDefined));

  // A task that cannot be read may only be in a commit that is under way. A check in ours tells which.
  const missing = userIds.filter((_, at) => !found[at]);
  if (missing.length > 0) return dropUsers(context, stored, missing.slice(0, PER_COMMIT));

  const tasks = new Map(values(found.filter(isDefined)).map((task) => [task.id, task]));
  const view = { volume: before, tasks, nodes: await fleet.nodes(), now: clock.now(), newId: () => randomId(random) };
  const decision = decideVolume(view);
  if (sameJson(decision.volume, before)) return { wakeAt: decision.wakeAt };

  const news = Object.keys(before.publications).flatMap((nodeId) => {
    const assignment = newsFor(nodeId, before, decision.volume);
    return assignment ? [{ nodeId, assignment }] : [];
  });
  const told = news.slice(0, PER_COMMIT);
  const after =
    told.length === news.length
      ? decision.volume
      : only(
          before,
          decision.volume,
          told.map(({ nodeId }) => nodeId),
        );

  const commit = store.begin();
  for (const { nodeId, assignment } of told) await tellNode(store, commit, nodeId, assignment);
  if (after) commit.update(stored, after);
  else commit.delete(stored);
  if (!after && !before.removed) commit.clear(nameKey('volume', before.name));
  await commit.apply();

  const call = after?.call;
  if (call && call.id !== before.call?.id) {
    await tell(context, call.nodeId, VOLUME_CALL_REQUEST, { volumeId: id, callId: call.id }, call.until);
  }
  return { wakeAt: decision.wakeAt };
}

/** As much of a decision as concerns these nodes. Writing it wakes this controller for the rest. */
function only(before: Volume, decided: Volume | undefined, nodeIds: string[]): Volume {
  const publications = Object.entries(before.publications).flatMap(([nodeId, publication]) => {
    const next = nodeIds.includes(nodeId) ? decided?.publications[nodeId] : publication;
    return next ? [[nodeId, next] as const] : [];
  });
  return { ...before, publications: Object.fromEntries(publications) };
}

async function dropUsers({ store }: TasksContext, stored: Stored<Volume>, taskIds: string[]): Promise<Outcome> {
  const users = Object.entries(stored.value.users).filter(([id]) => !taskIds.includes(id));
  await store.write((commit) => {
    for (const id of taskIds) commit.check(taskKey(id), undefined);
    commit.update(stored, { ...stored.value, users: Object.fromEntries(users) });
  });
  return {};
}

async function rejectUsers({ fleet, clock }: TasksContext, users: Stored<Task>[]): Promise<void> {
  const error = 'attached to volume which is being drained';
  for (const batch of chunks(
    users.filter(({ value }) => isLive(value)),
    PER_COMMIT,
  )) {
    const now = clock.now();
    const changes = new TaskChanges(
      batch,
      await fleet.ledgersOf(values(batch).flatMap(({ nodeId }) => nodeId ?? [])),
      now,
    );
    for (const task of values(batch)) changes.put(evicted(task, 'volume', error, now));
    await fleet.apply(changes);
  }
}
