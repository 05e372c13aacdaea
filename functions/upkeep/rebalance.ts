import type { RebalanceStatus } from '../../core/protocol/moves.ts';
import { chunks, groupBy } from '../../core/util/collections.ts';
import { readSurroundings } from '../diagnosis/reads.ts';
import type { Node } from '../nodes/records.ts';
import { withoutTask, withTasks } from '../plans/what-if.ts';
import { demandOf, type Host } from '../scheduler/demand.ts';
import type { ServicesContext } from '../services/context.ts';
import { modeOf } from '../services/mode.ts';
import { heirOfMove, hindranceTo, moveIn } from '../services/orchestrator/moves.ts';
import { type SlotView, wantedTasks } from '../services/orchestrator/slot-view.ts';
import type { Group, Relocation, Service } from '../services/records.ts';
import { isPaused } from '../services/runs.ts';
import { type Stored, values } from '../store/store.ts';
import { groupOfTask, handleOf } from '../tasks/ids.ts';
import type { Task } from '../tasks/records.ts';
import { whyPinned } from './local-data.ts';
import { planRebalance } from './plan-rebalance.ts';
import { readGroups, readSlots } from './reads.ts';

const GROUPS_PER_COMMIT = 25;

export interface Rebalance extends Pick<RebalanceStatus, 'Skipped' | 'Partial'> {
  moves: { view: SlotView; task: Task; to: string }[];
  /** Those of the services that were planned for. */
  groups: Stored<Group>[];
}

const isRelocating = ({ relocations = [] }: Group): boolean =>
  relocations.some(({ givenUpAt }) => givenUpAt === undefined);

function whySkipped(service: Service, groups: Group[], [slot]: SlotView[]): string | undefined {
  const { spec, updateStatus } = service;
  if (modeOf(spec) !== 'replicated') return 'only the tasks of a replicated service can move';
  if (isPaused(service)) return 'its update is paused';
  if (updateStatus && updateStatus.completedAt === undefined) return 'it is being updated';
  if (groups.some(isRelocating)) return 'it is being rebalanced already';
  return slot && whyPinned(slot.current);
}

function settledTask(view: SlotView): Task | undefined {
  const [task, other] = wantedTasks(view);
  return task?.status.state === 'running' && !other && !hindranceTo(view, task) ? task : undefined;
}

/** The hosts once the moves under way are done. A plan made without this would fill the same gap twice. */
function afterMoves(hosts: Host[], slots: SlotView[]): Host[] {
  const byId = new Map(hosts.map((host) => [host.node.id, host]));
  for (const view of slots) {
    const move = moveIn(view);
    const [from, to] = [byId.get(move?.old.nodeId ?? ''), byId.get(move?.to ?? '')];
    if (!from || !to) continue;
    const demand = demandOf(view.current);
    byId.set(from.node.id, withoutTask(from, demand));
    if (heirOfMove(view)?.nodeId === undefined) byId.set(to.node.id, withTasks(to, demand, 1));
  }
  return [...byId.values()];
}

/** Reads, and plans for the `chosen` among `all` the services. */
export async function draftRebalance(
  context: ServicesContext,
  all: Service[],
  chosen: Service[],
  mayReceive: (node: Node) => boolean = () => true,
): Promise<Rebalance> {
  const replicated = all.filter(({ spec }) => modeOf(spec) === 'replicated').map(({ id }) => handleOf(id));
  const stored = await readGroups(context, replicated);
  const ids = new Set(chosen.map(({ id }) => id));
  const relevant = values(stored).filter((group) => ids.has(group.serviceId) || isRelocating(group));
  const slots = await readSlots(context, relevant);
  context.fleet.distrustLedgers();
  const { hosts, now } = await readSurroundings(context);

  const groupsOf = groupBy(relevant, ({ serviceId }) => serviceId);
  const slotsOf = groupBy(slots, ({ current }) => current.serviceId);
  const reasons = new Map(chosen.map((s) => [s, whySkipped(s, groupsOf.get(s.id) ?? [], slotsOf.get(s.id) ?? [])]));
  const free = new Set(chosen.filter((service) => !reasons.get(service)).map(({ id }) => id));
  const candidates = slots.flatMap((view) => {
    const task = free.has(view.current.serviceId) && settledTask(view);
    return task ? [{ view, task, nodeId: task.nodeId ?? '' }] : [];
  });
  const movable = [...groupBy(candidates, ({ task }) => task.serviceId).values()].flatMap((own) =>
    own.slice(0, 1).map(({ view }) => ({ demand: demandOf(view.current), nodeIds: own.map(({ nodeId }) => nodeId) })),
  );
  const plan = planRebalance(afterMoves(hosts, slots), movable, mayReceive, now);

  const onNode = groupBy(candidates, ({ task, nodeId }) => `${task.serviceId} ${nodeId}`);
  return {
    moves: plan.moves.flatMap(({ demand, from, to }) => {
      const candidate = onNode.get(`${demand.revision.serviceId} ${from}`)?.pop();
      return candidate ? [{ ...candidate, to }] : [];
    }),
    groups: stored.filter(({ value }) => free.has(value.serviceId)),
    Skipped: [...reasons].flatMap(([{ spec }, Reason]) => (Reason ? [{ Service: spec.Name ?? '', Reason }] : [])),
    Partial: plan.isPartial,
  };
}

/**
 * Hands each group its moves, which it carries out with nobody watching. Those that it gave up on are forgotten.
 * A commit changes one service, which `announce` is told first, for the audit trail.
 */
export async function startRebalance(
  { store, clock }: ServicesContext,
  { moves, groups }: Rebalance,
  announce?: (serviceId: string) => void,
): Promise<void> {
  const at = clock.now();
  const byGroup = groupBy(moves, ({ task }) => `${task.serviceId} ${groupOfTask(task.id).group}`);
  const changes = groups.flatMap((group) => {
    const relocations = byGroup
      .get(`${group.value.serviceId} ${group.value.index}`)
      ?.map(({ task, to }): Relocation => ({ slot: task.slot, taskId: task.id, to, at }));
    return relocations || group.value.relocations ? [{ group, relocations }] : [];
  });
  for (const [serviceId, own] of groupBy(changes, ({ group }) => group.value.serviceId)) {
    announce?.(serviceId);
    for (const batch of chunks(own, GROUPS_PER_COMMIT)) {
      await store.write((commit) => {
        for (const { group, relocations } of batch) {
          commit.update(group, { ...group.value, relocations, unsettled: relocations ? true : group.value.unsettled });
        }
      });
    }
  }
}
