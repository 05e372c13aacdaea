import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { isDefined, sameJson } from '../../core/util/collections.ts';
import { randomId } from '../../core/util/ids.ts';
import { alreadyExists, failedPrecondition, unimplemented } from '../http/errors.ts';
import { hasFormerIngress, resolveNetworks } from '../networks/resolve.ts';
import { nameKey } from '../store/names.ts';
import type { Commit, Stored } from '../store/store.ts';
import { firstVersion, nextVersion } from '../store/versioned.ts';
import { handleOf } from '../tasks/ids.ts';
import { revisions } from '../tasks/records.ts';
import { claimAll } from './claims.ts';
import type { ServicesContext } from './context.ts';
import type { LoginChoice } from './logins.ts';
import { isGlobal, isJob, modeOf } from './mode.ts';
import { isWrittenWithoutRun, rescheduled } from './on-demand.ts';
import { globalServices, type ResolvedSpec, type Service, services } from './records.ts';
import { revisionOf } from './revision-of.ts';
import { type Caller, changedBy, editWithoutRun, startRollback, startRun } from './runs.ts';
import { defaultLogDriver, shapeToKeep } from './spec/inheritance.ts';

// Every change to a service, for routes and controllers alike. Each is one commit, made from what it read, and the
// caller repeats it on a conflict.

export async function createService(
  context: ServicesContext,
  spec: ServiceSpec,
  login: LoginChoice,
  origin: Pick<Service, 'imported' | 'pins' | 'onDemand'> = {},
): Promise<Service> {
  const { store, clock, random } = context;
  const name = nameKey('service', spec.Name ?? '');
  if (await store.get(name))
    throw alreadyExists(`name conflicts with an existing object: service ${spec.Name} already exists`);
  const id = randomId(random);
  const now = clock.now();
  const commit = store.begin();
  commit.create(name, id);
  if (isGlobal(modeOf(spec))) commit.create(globalServices.at(handleOf(id)), true);
  const resolved = await resolveSpec(context, commit, id, spec, login);
  const service = { ...firstVersion(id, now), ...resolved, ...origin, run: 0, runStartedAt: now };
  const first = isWrittenWithoutRun(undefined, spec) ? rescheduled(undefined, service, now) : service;
  return save(context, undefined, first, commit);
}

export async function updateService(
  context: ServicesContext,
  stored: Stored<Service>,
  spec: ServiceSpec,
  login: LoginChoice,
  caller: Caller,
): Promise<Service> {
  const service = stored.value;
  if (spec.Name !== service.spec.Name) throw unimplemented('renaming services is not supported');
  if (modeOf(spec) !== modeOf(service.spec)) throw unimplemented('service mode change is not allowed');
  const commit = context.store.begin();
  const earlier = [service, service.previous].filter(isDefined);
  const resolved = await resolveSpec(context, commit, service.id, spec, login, earlier);
  if (isWrittenWithoutRun(service, spec)) {
    return save(context, stored, editWithoutRun(service, resolved, context.clock.now()), commit);
  }

  // The Engine API has no other way to ask for these two.
  if (resolved.revision === service.revision) {
    const replicas = spec.Mode?.Replicated?.Replicas;
    if (replicas !== undefined && sameJson(resolved.spec, withReplicas(service.spec, replicas))) {
      return scaleService(context, stored, replicas, caller, commit);
    }
    if (isJob(modeOf(spec)) && sameJson(resolved.spec, service.spec)) return runJob(context, stored, caller, commit);
  }
  return save(context, stored, startRun(service, resolved, caller, context.clock.now()), commit);
}

/** A controller's scaling starts no run, so an update under way keeps its permits and its count of failures. */
export async function scaleService(
  context: ServicesContext,
  stored: Stored<Service>,
  replicas: number,
  caller: Caller,
  commit?: Commit,
): Promise<Service> {
  const service = stored.value;
  if (modeOf(service.spec) !== 'replicated') throw failedPrecondition(`service ${service.spec.Name} is not replicated`);
  const scaled = { ...service, spec: withReplicas(service.spec, replicas) };
  const next = caller === 'user' ? startRun(service, scaled, caller, context.clock.now()) : changedBy(caller, scaled);
  return save(context, stored, next, commit);
}

/** Starts the job's next iteration, and stops what is left of the last. */
export async function runJob(
  context: ServicesContext,
  stored: Stored<Service>,
  caller: Caller,
  commit?: Commit,
): Promise<Service> {
  const job = stored.value;
  if (!isJob(modeOf(job.spec))) throw failedPrecondition(`service ${job.spec.Name} is not a job`);
  return save(context, stored, startRun(job, job, caller, context.clock.now()), commit);
}

/** A user's. A failed update's rollback shares its commit with the groups, so the service's controller makes that. */
export async function rollBackService(context: ServicesContext, stored: Stored<Service>): Promise<Service> {
  const { id, previous: kept } = stored.value;
  if (!kept) throw failedPrecondition(`service ${id} does not have a previous spec`);
  const commit = context.store.begin();
  // A spec does not name the ingress network, so it takes whichever there is now.
  const previous = (await hasFormerIngress(context, kept.networks))
    ? await resolveSpec(context, commit, id, kept.spec, { id: kept.login })
    : kept;
  const now = context.clock.now();
  if (isWrittenWithoutRun(stored.value, previous.spec)) {
    return save(context, stored, editWithoutRun(stored.value, previous, now), commit);
  }
  const status = { message: 'manually requested rollback', startedAt: now };
  return save(context, stored, startRollback(stored.value, previous, 'user', status, now), commit);
}

/** It starts no run: a task that runs stays where it is. */
export function pinService(context: ServicesContext, stored: Stored<Service>, pins: Service['pins']): Promise<Service> {
  return save(context, stored, changedBy('controller', { ...stored.value, pins }));
}

/** The name, the ports and the networks are free at once, while the tasks wind down. */
export async function removeService(context: ServicesContext, stored: Stored<Service>): Promise<void> {
  const { id, spec } = stored.value;
  const commit = context.store.begin();
  commit.clear(nameKey('service', spec.Name ?? ''));
  if (isGlobal(modeOf(spec))) commit.clear(globalServices.at(handleOf(id)));
  await save(context, stored, { ...stored.value, removed: true }, commit);
}

const withReplicas = (spec: ServiceSpec, Replicas: number): ServiceSpec => ({
  ...spec,
  Mode: { Replicated: { Replicas } },
});

async function resolveSpec(
  context: ServicesContext,
  commit: Commit,
  serviceId: string,
  spec: ServiceSpec,
  login: LoginChoice,
  earlier: ResolvedSpec[] = [],
): Promise<ResolvedSpec> {
  const resolved = { ...(await resolveNetworks(context, spec)), login: login.id };
  const [shape, logDriver] = await Promise.all([
    shapeToKeep(context, serviceId, resolved, earlier),
    defaultLogDriver(context, spec),
  ]);
  const revision = revisionOf(serviceId, resolved, { shape, logDriver });
  login.adopt?.(commit);
  commit.overwrite(revisions(handleOf(serviceId)).at(revision.revision), revision);
  return { ...resolved, revision: revision.revision };
}

/** Applies the commit, with the service's next version and all that it claims and releases. */
async function save(
  { store, clock }: ServicesContext,
  stored: Stored<Service> | undefined,
  next: Service,
  commit: Commit = store.begin(),
): Promise<Service> {
  const service = await claimAll(store, commit, stored?.value, stored ? nextVersion(next, clock.now()) : next);
  commit.save(services.at(handleOf(service.id)), stored, service);
  await commit.apply();
  return service;
}
