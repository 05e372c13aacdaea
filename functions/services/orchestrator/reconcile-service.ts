import { chunks, isDefined, sameJson, unique } from '../../../core/util/collections.ts';
import { discreetly } from '../../http/discretion.ts';
import { Unavailable } from '../../networks/unavailable.ts';
import { discardValue } from '../../secrets/vault.ts';
import { type Commit, type Stored, values } from '../../store/store.ts';
import { nextVersion } from '../../store/versioned.ts';
import { groupOfSlot } from '../../tasks/ids.ts';
import { revisions } from '../../tasks/records.ts';
import { claimAll } from '../claims.ts';
import type { ServicesContext } from '../context.ts';
import { isGlobal, modeOf } from '../mode.ts';
import { tasksOfServices } from '../reads.ts';
import { type Group, groupKey, groups, type Service, serviceCounts, services } from '../records.ts';
import { reindex } from '../stack-index.ts';
import {
  gainsPermit,
  isScalingDown,
  planService,
  revisionsInUse,
  type ServicePlan,
  type ServiceView,
} from './plan-service.ts';

/** Few enough that a busy group, whose record also changes, seldom fails the commit. */
const WRITES_PER_COMMIT = 25;

export interface ServiceOutcome {
  wakeAt?: number;
  changedGroups?: number[];
}

/** Every commit writes the service, so only one such pass can win. */
export async function reconcileService(context: ServicesContext, handle: string): Promise<ServiceOutcome> {
  const { store, fleet, clock } = context;
  const stored = await store.get(services.at(handle));
  if (!stored) return {};
  const service = stored.value;
  const storedGroups = new Map((await store.list(groups(handle))).map((group) => [group.value.index, group]));
  const before = values(storedGroups.values());
  if (service.removed && before.length === 0) return forget(context, handle, stored);

  const { plan, claims } = await planWithClaims(context, {
    service,
    groups: before,
    nodeIds: isGlobal(modeOf(service.spec)) ? [...(await fleet.nodes()).keys()] : [],
    tasks: isScalingDown(service, before) ? await tasksOfServices(store, [handle]) : [],
    now: clock.now(),
  });

  const changed = plan.groups.filter((group) => !sameJson(group, storedGroups.get(group.index)?.value));
  const saveGroup = (group: Group) => (commit: Commit) =>
    void commit.save(groupKey({ handle, group: group.index }), storedGroups.get(group.index), group);
  const after = plan.service;
  const granted = changed.filter((group) => gainsPermit(storedGroups.get(group.index)?.value, group));
  const checks = granted.length > 0 ? lastGrantChecks(service, storedGroups, changed) : [];
  const writes: PendingWrite[] = [...checks, ...changed.map(saveGroup)];
  if (after === service && writes.length === 0) {
    await dropRevisions(context, handle, stored, revisionsInUse(service, before));
    return { wakeAt: plan.wakeAt };
  }
  const lastGranted = granted.length > 0 ? granted.map(({ index }) => index) : after.lastGranted;
  await commitInTurn(context, stored, { ...after, lastGranted }, writes, claims);
  return { wakeAt: plan.wakeAt, changedGroups: changed.map(({ index }) => index) };
}

/**
 * No group's news can be acted on until every group has reported on the run, or of a removed service, has gone. The last
 * will wake the service when it does, and tends to be the last to do so.
 */
export async function awaitsLastGroup({ store }: ServicesContext, handle: string): Promise<boolean> {
  const replicas = (await store.get(services.at(handle)))?.value.spec.Mode?.Replicated?.Replicas;
  const last = replicas ? (await store.get(groupKey({ handle, group: groupOfSlot(replicas) })))?.value : undefined;
  return last !== undefined && (last.spec.retired === true || last.status?.run !== last.spec.run);
}

/** A plan that rolls back must claim what the previous spec needs. If it cannot, the update pauses instead. */
async function planWithClaims(
  context: ServicesContext,
  view: ServiceView,
): Promise<{ plan: ServicePlan; claims?: Commit }> {
  const plan = planService(view);
  const service = sameJson(plan.service, view.service) ? view.service : nextVersion(plan.service, view.now);
  if (service.run === view.service.run) return { plan: { ...plan, service } };
  const claims = context.store.begin();
  try {
    return { plan: { ...plan, service: await claimAll(context.store, claims, view.service, service) }, claims };
  } catch (error) {
    if (!(error instanceof Unavailable)) throw error;
    // It is stored with the service, where a token that is limited to its stack reads it.
    return planWithClaims(context, { ...view, obstacle: discreetly(error) });
  }
}

type PendingWrite = (commit: Commit) => void;

/** The service can show its last commit before the groups do, and permits that were not seen would be given again. */
function lastGrantChecks(service: Service, read: Map<number, Stored<Group>>, written: Group[]): PendingWrite[] {
  return (service.lastGranted ?? [])
    .filter((index) => !written.some((group) => group.index === index))
    .flatMap((index) => read.get(index) ?? [])
    .map((group) => (commit) => commit.check(group.ref, group));
}

/** Makes any number of writes, in commits that each fail if the service has changed since the one before. */
async function commitInTurn(
  { store }: ServicesContext,
  stored: Stored<Service>,
  service: Service,
  writes: PendingWrite[],
  first: Commit = store.begin(),
): Promise<Stored<Service>> {
  let guard = stored;
  for (const batch of writes.length === 0 ? [[]] : chunks(writes, WRITES_PER_COMMIT)) {
    const commit = guard === stored ? first : store.begin();
    for (const write of batch) write(commit);
    guard = commit.update(guard, service);
    await commit.apply();
  }
  return guard;
}

async function dropRevisions(
  context: ServicesContext,
  handle: string,
  stored: Stored<Service>,
  inUse: Set<string>,
): Promise<Stored<Service>> {
  const all = await context.store.list(revisions(handle));
  const unused = all.filter(({ value }) => !inUse.has(value.revision));
  if (unused.length === 0) return stored;
  const kept = values(all).filter(({ revision }) => inUse.has(revision));
  const logins = unique(unused.map(({ value }) => value.login).filter(isDefined));
  // Logins go first: after a crash, the revisions are still there to say which.
  return commitInTurn(context, stored, stored.value, [
    ...logins
      .filter((id) => !kept.some(({ login }) => login === id))
      .map((id) => (commit: Commit) => discardValue(commit, id)),
    ...unused.map((revision) => (commit: Commit) => commit.delete(revision)),
  ]);
}

/** Deletes what is left of a removed service once its last task has gone. */
async function forget(context: ServicesContext, handle: string, stored: Stored<Service>): Promise<ServiceOutcome> {
  const guard = await dropRevisions(context, handle, stored, new Set());
  await context.store.write((commit) => {
    commit.clear(serviceCounts.at(handle));
    reindex(commit, guard.value, undefined);
    commit.delete(guard);
  });
  return {};
}
