import { groupBy, sum } from '../../../core/util/collections.ts';
import { digest } from '../../../core/util/ids.ts';
import { currentNodes } from '../../nodes/context.ts';
import type { Claims } from '../../nodes/records.ts';
import type { Context } from '../../runtime/context.ts';
import type { Sweep } from '../../runtime/controller.ts';
import { type Stored, values } from '../../store/store.ts';
import type { GroupKey } from '../../tasks/ids.ts';
import { heirsKey } from '../../tasks/ledger-entries.ts';
import type { ServicesContext } from '../context.ts';
import { type Group, groups, type Service, services } from '../records.ts';
import { hasPlanChanged } from './plan-service.ts';

// What the sweep finds undone among services and groups. It reads no task, but learns what has happened to them by
// holding the groups' records against the nodes' ledgers.

interface ServiceRecords {
  service: Stored<Service>;
  /** Absent if they could not be read. */
  groups?: Stored<Group>[];
}

export async function readServices({ store, log }: Context): Promise<ServiceRecords[]> {
  const all: ServiceRecords[] = [];
  for (const service of await store.list(services)) {
    const handle = service.ref.sk;
    // One service's trouble must not keep the sweep from the rest. If it lasts, the service's own controller fails.
    const read = await store.list(groups(handle)).catch((err: unknown) => {
      log.error({ err, handle }, 'the sweep could not read a service');
      return undefined;
    });
    all.push({ service, groups: read });
  }
  return all;
}

export async function servicesBehind(
  _: ServicesContext,
  { now, isDue, once }: Sweep<ServicesContext>,
): Promise<{ handle: string }[]> {
  const nodeIds = [...(await once(currentNodes)).keys()];
  const isBehind = ({ service: { value: service }, groups }: ServiceRecords): boolean =>
    !groups || service.removed || hasPlanChanged({ service, groups: values(groups), nodeIds, tasks: [], now });
  return (await once(readServices))
    .filter((records) => isDue(records.service.ref.sk) || isBehind(records))
    .map(({ service }) => ({ handle: service.ref.sk }));
}

export async function groupsBehind(
  { fleet }: ServicesContext,
  { now, isDue, once }: Sweep<ServicesContext>,
): Promise<GroupKey[]> {
  const all = await once(readServices);
  if (all.length === 0) return [];
  await once(currentNodes);
  fleet.distrustLedgers();
  const active: Claims = {};
  for (const ledger of values((await fleet.allLedgers()).values())) {
    for (const [key, count] of Object.entries(ledger.active)) active[key] = (active[key] ?? 0) + count;
  }

  return all.flatMap(({ service, groups = [] }) => {
    const handle = service.ref.sk;
    // A group writes its own changes to both sides at once, so a difference is a task that ended without its knowing.
    const counted = (active[handle] ?? 0) + (active[heirsKey(handle)] ?? 0);
    const hasLostTask = sum(groups, ({ value }) => value.placed ?? 0) !== counted;
    const isBehind = ({ wakeAt = Infinity, placed, unsettled }: Group): boolean =>
      hasLostTask || unsettled || wakeAt < now || placed === undefined;
    return values(groups)
      .filter((group) => isDue(handle, group.index) || isBehind(group))
      .map(({ index }) => ({ handle, group: index }));
  });
}

/** A network's attachments and endpoints are written with its services and their groups, which so stand for them. */
export async function serviceStamps({ once }: Sweep): Promise<Map<string, string>> {
  const attached = (await once(readServices)).flatMap(({ service, groups = [] }) =>
    (service.value.networks ?? []).map(({ id }) => ({ id, revs: [service, ...groups].map(({ rev }) => rev) })),
  );
  return new Map([...groupBy(attached, ({ id }) => id)].map(([id, revs]) => [id, digest(JSON.stringify(revs))]));
}
