import { z } from 'zod';
import { isBefore } from '../../../core/engine/task-state.ts';
import { sameJson } from '../../../core/util/collections.ts';
import { type Ledger, ledgers } from '../../nodes/records.ts';
import { type Controller, defineController, onChange } from '../../runtime/controller.ts';
import { ownerOf } from '../../store/partition.ts';
import { type GroupKey, groupOfTask } from '../../tasks/ids.ts';
import { type Task, taskPartitions } from '../../tasks/records.ts';
import { volumes } from '../../volumes/records.ts';
import type { ServicesContext } from '../context.ts';
import { type Group, groups, services, unplaced } from '../records.ts';
import { concernsGroup, concernsService } from './plan-service.ts';
import { reconcileGroup } from './reconcile-group.ts';
import { awaitsLastGroup, reconcileService } from './reconcile-service.ts';
import { groupsBehind, servicesBehind } from './resync.ts';
import { groupsToRetry } from './retry-unplaced.ts';

/** These groups start at once. The stream brings the rest, to as many functions as it has shards. */
const GROUPS_RUN_INLINE = 8;
/** To read these costs little more than to find out whether that is needed. */
const FEW_GROUPS = 8;

const Key = z.object({ handle: z.string(), group: z.int() });

const theService = ({ handle }: { handle: string }): string => `service ${handle}`;

/** `byGroup` is for a wake-up by one of many groups, which may find that a later one will do as well. */
const ServiceKey = z.object({ handle: z.string(), byGroup: z.boolean().optional() });
type ServiceKey = z.infer<typeof ServiceKey>;

const serviceOf = ({ handle, group }: GroupKey): ServiceKey =>
  group < FEW_GROUPS ? { handle } : { handle, byGroup: true };

/** Decides which slots a service has and which may be replaced now, and gives each of its groups a spec. */
export const serviceController: Controller<ServicesContext, ServiceKey> = defineController({
  name: 'service',
  key: ServiceKey,
  watches: [
    // A write that leaves the version alone only served as a guard.
    onChange(services, (before, after, { sk }) => (after && after.version !== before?.version ? [{ handle: sk }] : [])),
    onChange(groups, (before, after, { pk }) =>
      before && needsStreamToWake(before, after) ? [serviceOf({ handle: ownerOf(pk), group: before.index })] : [],
    ),
  ],
  resync: servicesBehind,
  contendsFor: theService,
  async reconcile(context, { handle, byGroup }) {
    if (byGroup && (await awaitsLastGroup(context, handle))) return {};
    const { wakeAt, changedGroups = [] } = await reconcileService(context, handle);
    const next = changedGroups.slice(0, GROUPS_RUN_INLINE).map((group) => groupController.work({ handle, group }));
    return { wakeAt, next };
  },
});

/** Makes a group's tasks match its spec, and places them. */
export const groupController: Controller<ServicesContext, GroupKey> = defineController({
  name: 'group',
  key: Key,
  watches: [
    onChange(groups, (before, after, { pk }) =>
      after && concernsGroup(before, after) ? [{ handle: ownerOf(pk), group: after.index }] : [],
    ),
    onChange(taskPartitions, (before, after) =>
      before && after && isNews(before, after) ? [groupOfTask(after.id)] : [],
    ),
  ],
  resync: groupsBehind,
  contendsFor: theService,
  async reconcile(context, { handle, group }) {
    const { wakeAt, isUnfinished, wakesService } = await reconcileGroup(context, { handle, group });
    const next = isUnfinished ? [groupController.work({ handle, group })] : [];
    return { wakeAt, next: wakesService ? [...next, serviceController.work(serviceOf({ handle, group }))] : next };
  },
});

/** Wakes the groups whose pending tasks may fit now. With `among`, it looks only at those. */
export const unplacedController = defineController({
  name: 'unplaced',
  key: z.object({ among: z.array(Key).optional() }),
  watches: [
    onChange(volumes, () => [{}]),
    onChange(ledgers, (before, after) => (before && after && mayHaveRoom(before, after) ? [{}] : [])),
    // The verdict may have come from a stale ledger, or raced with the release that would have overturned it.
    onChange(unplaced, (_, after) => (after ? [{ among: [{ handle: after.handle, group: after.group }] }] : [])),
  ],
  merge: (keys) =>
    keys.length > 0 && keys.every(({ among }) => among)
      ? [{ among: keys.flatMap(({ among = [] }) => among) }]
      : keys.filter(({ among }) => !among),
  resync: async () => [{}],
  reconcile: async (context: ServicesContext, { among }) => ({
    next: (await groupsToRetry(context, among)).map(groupController.work),
  }),
});

/**
 * A group wakes its service itself, and the stream does so again in case it died first. For what all of many groups do
 * at once, which is to report on a new run or to go, that would be a pass over them all for each batch. The sweep serves.
 */
function needsStreamToWake(before: Group, after: Group | undefined): boolean {
  const isOneOfMany = before.index >= FEW_GROUPS && (!after || before.status?.run !== after.spec.run);
  return !isOneOfMany && concernsService(before, after);
}

/** No decision waits for a state below `ready`. */
function isNews(before: Task, after: Task): boolean {
  const progressOf = ({ status }: Task): unknown => [status.state, status.addresses];
  const hasMoved = !sameJson(progressOf(after), progressOf(before)) && !isBefore(after.status.state, 'ready');
  return hasMoved || after.letGo !== before.letGo;
}

function mayHaveRoom(before: Ledger, after: Ledger): boolean {
  const shrank = (total: 'reserved' | 'active'): boolean =>
    Object.entries(before[total]).some(([key, amount]) => (after[total][key] ?? 0) < amount);
  return shrank('reserved') || shrank('active') || !sameJson(before.volumes, after.volumes);
}
