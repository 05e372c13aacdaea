import { deepStrictEqual, ok } from 'node:assert';
import { sum } from '../../../core/util/collections.ts';
import type { Node } from '../../../functions/nodes/records.ts';
import type { Group, Service } from '../../../functions/services/records.ts';
import type { Revision, Task } from '../../../functions/tasks/records.ts';
import type { SimCluster } from '../sim/cluster.ts';
import { isLive, type Records } from './records.ts';

const isMoved = ({ reason }: Task) => reason === 'drain' || reason === 'rebalance';
const groupsOf = (records: Records, id: string) => records.all<Group>('groups').filter((g) => g.serviceId === id);

/** Holds drains and rebalances to their promises by what happens to tasks. `records` is as after the whole commit. */
export function checkMove(records: Records, before: Task | undefined, after: Task | undefined): void {
  const service = records.find<Service>('services', after?.serviceId);
  if (!after || !service) return;
  const beside = records
    .all<Task>('tasks')
    .filter((task) => task.serviceId === service.id && task.slot === after.slot && task.id !== after.id)
    .filter(isLive);
  const old = !before && isMoved(after) && beside.find(({ serial }) => serial < after.serial);
  if (old) checkHeir(records, old, after);

  const node = records.find<Node>('nodes', after.nodeId);
  const isStopped = before?.desired === 'running' && after.desired === 'shutdown' && after.status.state === 'running';
  // A replacement whose move is called off leaves the old task serving.
  if (!isStopped || !node || node.status.lost || node.spec.Availability === 'drain') return;
  if (beside.some(({ serial }) => serial < after.serial) || typeof after.slot === 'string') return;
  const [heir] = beside;
  ok(heir || !node.drain, `${after.id} was stopped for a drain with no replacement`);
  if (heir && isMoved(heir)) checkHandover(records, service, after, heir);
}

function checkHeir(records: Records, old: Task, heir: Task): void {
  const shapeOf = (task: Task) => records.all<Revision>('revisions').find((r) => r.revision === task.revision)?.shape;
  ok(shapeOf(old) === shapeOf(heir), `a move gave ${heir.id} another spec than ${old.id} had`);
  ok(heir.iteration === undefined, `a move ran the job ${old.id} again`);
  ok(!heir.rolled, `the move to ${heir.id} counts as an update`);
  deepStrictEqual(heir.restarts, old.restarts, 'a move changed the count of restarts');
}

function checkHandover(records: Records, service: Service, old: Task, heir: Task): void {
  const needsVolume = heir.handover !== undefined && old.volumes !== undefined;
  const states = service.spec.UpdateConfig?.Order === 'start-first' ? ['running'] : ['ready', 'starting', 'running'];
  ok(
    needsVolume || states.includes(heir.status.state),
    `${old.id} was stopped while its heir was ${heir.status.state}`,
  );
  ok(heir.nodeId !== old.nodeId, `${old.id} was moved to its own node`);
  const holds = groupsOf(records, service.id).some(({ rollout }) => rollout.moving?.includes(old.slot));
  ok(holds || heir.status.state === 'running', `${old.id} was stopped for a move with no permit`);
}

/** A permit to move is given only while the update's and the moves' together are within the parallelism. */
export function checkMovePermits(records: Records, before: Group | undefined, after: Group | undefined): void {
  if (!after?.rollout.moving?.some((slot) => !before?.rollout.moving?.includes(slot))) return;
  const { Name, UpdateConfig } = records.find<Service>('services', after.serviceId)?.spec ?? {};
  const out = sum(
    groupsOf(records, after.serviceId),
    ({ rollout }) => [...rollout.permits, ...(rollout.moving ?? [])].length,
  );
  ok(
    out <= (UpdateConfig ? UpdateConfig.Parallelism || out : 1),
    `${out} slots of ${Name} are moved or updated at once`,
  );
}

export function checkDraining(after: Node | undefined): void {
  ok(!after?.drain || after.spec.Availability === 'pause', `${after?.id} is draining, and not paused`);
}

/** In a quiet cluster a drain has ended, or says what blocks it, and no rebalance is under way without saying so. */
export async function checkDrainsSettled({ docker }: SimCluster, records: Records): Promise<void> {
  for (const { id } of records.all<Node>('nodes').filter(({ drain }) => drain)) {
    const { Moves } = await docker.get(`/starling/nodes/${id}/drain`);
    const unexplained = Moves.filter(({ State, Detail }) => State !== 'blocked' && !Detail.includes('global'));
    deepStrictEqual(unexplained, [], `the drain of ${id} is stuck`);
    ok(
      Moves.some(({ State }) => State === 'blocked'),
      `the drain of ${id} never ended`,
    );
  }
  const { Moves } = await docker.get('/starling/rebalance');
  deepStrictEqual(
    Moves.filter(({ State }) => State !== 'given-up' && State !== 'blocked'),
    [],
    'a rebalance is stuck',
  );
}
