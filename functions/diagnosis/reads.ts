import pLimit from 'p-limit';
import { groupBy, isDefined, unique } from '../../core/util/collections.ts';
import { pushedImages } from '../nodes/pushes.ts';
import { readNodeUsage } from '../nodes/usage.ts';
import { brokenPaths } from '../paths/records.ts';
import { demandOf } from '../scheduler/demand.ts';
import { hostsOf } from '../scheduler/hosts.ts';
import type { ServicesContext } from '../services/context.ts';
import { isGlobal, isJob } from '../services/mode.ts';
import { readCounts } from '../services/reads.ts';
import { services as allServices, type Group, groups, type Service } from '../services/records.ts';
import { values } from '../store/store.ts';
import { groupOfSlot, groupOfTask, handleInTaskId, handleOf } from '../tasks/ids.ts';
import { recentFailures, recentFailuresByRevision } from '../tasks/ledger-entries.ts';
import { tasksOfGroups } from '../tasks/reads.ts';
import { assignments, type Revision, type Task, taskKey } from '../tasks/records.ts';
import { volumesFor } from '../volumes/reads.ts';
import { withVolumeTrouble } from '../volumes/view.ts';
import { crossedBy } from './paths.ts';
import { culpritOf, eligibleNodes, needsTasks } from './service.ts';
import type { ServiceState, Surroundings, TaskFacts, UsageOf } from './state.ts';

/** A service's tasks mostly fail alike, so a few groups stand for the rest. */
const GROUPS_READ = 4;
/** When more than this are in trouble at once, the rest are judged by their counters. */
const SERVICES_EXAMINED = 100;
const PARALLEL_SERVICES = 4;

/** Every node and service, with tasks only where the counters leave a question. */
export async function readCluster(
  context: ServicesContext,
  isWanted: (service: Service) => boolean = () => true,
): Promise<{ around: Surroundings; states: ServiceState[]; usageOf: UsageOf }> {
  const [around, stored] = await Promise.all([readSurroundings(context), context.store.list(allServices)]);
  const present = values(stored).filter((service) => !service.removed && isWanted(service));
  const [states, usageOf] = await Promise.all([
    readExamined(context, around, present),
    readHostUsage(context, [...around.nodes.keys()]),
  ]);
  return { around, states, usageOf };
}

/** The same for these services alone. */
export async function readExamined(
  context: ServicesContext,
  around: Surroundings,
  services: Service[],
): Promise<ServiceState[]> {
  const states = await withPaths(context, await readServices(context, around, services));
  const doubtful = states.filter(needsTasks).sort((a, b) => b.recentFailures - a.recentFailures);
  const examined = new Set(doubtful.slice(0, SERVICES_EXAMINED));
  const whole = await pLimit(PARALLEL_SERVICES).map(examined, (state) => withTasks(context, state));
  return [...whole, ...states.filter((state) => !examined.has(state))];
}

export async function readHostUsage(context: ServicesContext, nodeIds: string[]): Promise<UsageOf> {
  const ofNode = await readNodeUsage(context, nodeIds);
  return (id) => {
    const measured = ofNode(id);
    return measured.state === 'fresh' ? measured.figures : undefined;
  };
}

export async function readSurroundings({ fleet, clock }: ServicesContext): Promise<Surroundings> {
  const nodes = await fleet.nodes();
  const ledgers = await fleet.allLedgers();
  return {
    now: clock.now(),
    nodes,
    hosts: hostsOf(nodes.values(), (id) => ledgers.get(id)?.value, pushedImages(nodes)),
  };
}

/** From counters alone. */
export async function readServices(
  context: ServicesContext,
  around: Surroundings,
  services: Service[],
): Promise<ServiceState[]> {
  const current = ({ id, revision }: Service): { serviceId: string; revision: string } => ({ serviceId: id, revision });
  const [countsOf, revisionOf] = await Promise.all([
    readCounts(context.store, services),
    context.revisions.load(services.map(current)),
  ]);
  const failuresOf = recentFailuresByRevision(
    around.hosts.map(({ ledger }) => ledger),
    around.now,
  );
  return services.map((service) => ({
    ...around,
    service,
    revision: revisionOf(current(service)),
    counts: countsOf(service),
    recentFailures: failuresOf(service.id, service.revision),
    tasks: [],
  }));
}

/** Adds what checks have found. It reads nothing unless there can be a path. */
export async function withPaths({ auxiliary }: ServicesContext, states: ServiceState[]): Promise<ServiceState[]> {
  if (!states.some(({ service, nodes }) => service.networks?.length && nodes.size > 1)) return states;
  const broken = new Map(values(await auxiliary.list(brokenPaths)).map((each) => [each.networkId, each]));
  return states.map((state) => ({
    ...state,
    brokenPaths: crossedBy(state.service).flatMap((id) => broken.get(id) ?? []),
  }));
}

/** Adds the tasks of the groups that are likeliest to show what is wrong. */
export async function withTasks(context: ServicesContext, state: ServiceState): Promise<ServiceState> {
  const handle = handleOf(state.service.id);
  const all = values(await context.store.list(groups(handle)));
  const chosen = all.length <= GROUPS_READ ? all.map(({ index }) => index) : await suspects(context, state, all);
  const read = await tasksOfGroups(
    context.store,
    chosen.map((group) => ({ handle, group })),
  );
  const tasks = await readFacts(context, read);
  return { ...(await withVolumes(context, state, state.revision)), tasks };
}

async function suspects({ store }: ServicesContext, state: ServiceState, all: Group[]): Promise<number[]> {
  const { service, hosts, now } = state;
  const eligible = groupBy(all.some(({ spec }) => isGlobal(spec.mode)) ? eligibleNodes(state) : [], ({ id }) =>
    groupOfSlot(id),
  );
  const isShort = ({ spec, counts, index }: Group): boolean =>
    (isJob(spec.mode) ? counts.running + counts.completed : counts.running) <
    Math.max(spec.slots.length, counts.active, eligible.get(index)?.length ?? 0);
  const culprit = culpritOf(service);
  const ranked = [
    ...all.filter(({ needs }) => needs.length > 0).slice(0, 1),
    ...all.filter(({ rollout }) => rollout.failures.length > 0).slice(0, 1),
    ...all.filter(isShort),
    ...all.filter(({ rollout }) => rollout.permits.length > 0),
  ].map(({ index }) => index);
  const found = unique([...(culprit ? [groupOfTask(culprit).group] : []), ...ranked]).slice(0, GROUPS_READ);
  if (found.length === GROUPS_READ || state.recentFailures === 0) return found;

  // A slot that crashes may be running just now. The node with the most failures has its history.
  const failuresOn = ({ ledger }: (typeof hosts)[number]): number =>
    recentFailures(ledger, service.id, service.revision, now);
  const worst = hosts.reduce((a, b) => (failuresOn(b) > failuresOn(a) ? b : a));
  const ids = (await store.list(assignments(worst.node.id))).map(({ ref }) => ref.sk);
  const own = await store.getMany(ids.filter((id) => handleInTaskId(id) === handleOf(service.id)).map(taskKey));
  const failed = values(own.filter(isDefined))
    .filter(({ status }) => status.state === 'failed' || status.state === 'rejected')
    .sort((a, b) => (b.endedAt ?? 0) - (a.endedAt ?? 0));
  return unique([...found, ...failed.map(({ id }) => groupOfTask(id).group)]).slice(0, GROUPS_READ);
}

export async function readFacts({ store, revisions }: ServicesContext, read: Task[]): Promise<TaskFacts[]> {
  const [tasks, revisionOf] = await Promise.all([withVolumeTrouble(store, read), revisions.load(read)]);
  return tasks.map((task) => ({ task, revision: revisionOf(task) }));
}

/** Gives each host the cluster volumes that a task of the revision could be given. */
export async function withVolumes<T extends Surroundings>(
  { store }: ServicesContext,
  around: T,
  revision: Revision,
): Promise<T> {
  const { mounts } = demandOf(revision);
  if (mounts.length === 0) return around;
  const volumes = values(await volumesFor(store, mounts));
  return { ...around, hosts: around.hosts.map((host) => ({ ...host, volumes })) };
}
