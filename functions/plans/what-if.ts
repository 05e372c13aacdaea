import { addAmounts, countedKey, namedPrefix } from '../nodes/claims.ts';
import type { Claims } from '../nodes/records.ts';
import { type Demand, demandOf, grantResources, type Host } from '../scheduler/demand.ts';
import { refusalOf } from '../scheduler/filters.ts';
import type { ResolvedSpec, Service } from '../services/records.ts';
import { revisionOf } from '../services/revision-of.ts';
import { handleInTaskId, handleOf } from '../tasks/ids.ts';
import { sharingOf } from '../volumes/access.ts';
import { candidatesFor, namesGroup, withoutUsers } from '../volumes/choose.ts';
import type { Volume } from '../volumes/records.ts';

// Hosts and volumes as they would be with some tasks more or fewer, worked out from the ledgers with no task read.

function adjusted(host: Host, { handle }: Demand, claims: Claims, sign: 1 | -1): Host {
  const reserved = addAmounts(host.ledger.reserved, claims, sign);
  const active = addAmounts(host.ledger.active, { [handle]: 1 }, sign);
  return { ...host, ledger: { ...host.ledger, reserved, active } };
}

export function withTasks(host: Host, demand: Demand, count: number): Host {
  let fuller = host;
  for (let added = 0; added < count; added++) {
    fuller = adjusted(fuller, demand, { ...grantResources(fuller, demand), ...demand.ports }, 1);
  }
  return fuller;
}

export const withoutTask = (host: Host, demand: Demand): Host => adjusted(host, demand, heldOn(host, demand), -1);

export function withoutTasks(hosts: Host[], service: Service, countOn: (host: Host) => number): Host[] {
  const demandIn = (resolved: ResolvedSpec): Demand => demandOf(revisionOf(service.id, resolved, {}));
  const demand = demandIn(service);
  // Halfway through an update, a task may hold what either spec reserves.
  const isHalfway = service.updateStatus !== undefined && service.updateStatus.completedAt === undefined;
  const earlier = isHalfway && service.previous && demandIn(service.previous);
  return hosts.map((host) => {
    let emptier = host;
    for (let left = countOn(host); left > 0; left--) {
      const claims = heldOn(emptier, demand);
      for (const [key, amount] of Object.entries(earlier ? heldOn(emptier, earlier) : {})) {
        claims[key] = Math.max(amount, claims[key] ?? 0);
      }
      emptier = adjusted(emptier, demand, claims, -1);
    }
    return emptier;
  });
}

/** A ledger does not say which of the named resources a task has, and any will do. */
function heldOn({ ledger: { reserved } }: Host, demand: Demand): Claims {
  const claims = { ...demand.resources, ...demand.ports };
  for (const { kind, count } of demand.generic) {
    const held = Object.keys(reserved).filter((key) => key.startsWith(namedPrefix(kind)));
    if (held.length >= count) for (const key of held.slice(0, count)) claims[key] = 1;
    else claims[countedKey(kind)] = count;
  }
  return Object.fromEntries(Object.entries(claims).map(([key, amount]) => [key, Math.min(amount, reserved[key] ?? 0)]));
}

/** How many tasks the scheduler's filters would let onto the host, up to `most`. */
export function roomOn(host: Host, demand: Demand, most: number): number {
  let room = 0;
  for (let fuller = host; room < most && !refusalOf(fuller, demand); room++) fuller = withTasks(fuller, demand, 1);
  return room;
}

/** The volumes once they are created, and the services' present tasks have left them. */
export function vacated(volumes: Volume[], services: Service[]): Volume[] {
  const handles = new Set(services.map(({ id }) => handleOf(id)));
  const leaving = volumes.flatMap(({ users }) => Object.keys(users)).filter((id) => handles.has(handleInTaskId(id)));
  return withoutUsers(
    volumes,
    leaving.map((id) => ({ id })),
    true,
  ).map((volume) => ({
    ...volume,
    publications: Object.keys(volume.users).length > 0 ? volume.publications : {},
    created: volume.created ?? { volumeId: '', capacityBytes: 0, volumeContext: {}, accessibleTopology: [] },
  }));
}

/** Whether a task would keep every other from one of the volumes that it names. */
export function mountsExclusively({ mounts }: Demand, volumes: Volume[]): boolean {
  return mounts.some(
    (mount) =>
      !namesGroup(mount) &&
      candidatesFor(mount, volumes)
        .map(sharingOf)
        .some((sharing) => sharing === 'none' || (sharing === 'onewriter' && !mount.readOnly)),
  );
}
