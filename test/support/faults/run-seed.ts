import { deepStrictEqual, ok } from 'node:assert';
import type { ServiceReply, TaskReply } from '../../../core/engine/replies.ts';
import { groupBy } from '../../../core/util/collections.ts';
import { messageOf } from '../../../core/util/log.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { Conflict } from '../../../functions/store/store.ts';
import { SimCluster } from '../sim/cluster.ts';
import { FakeDataPlane } from '../sim/data-plane.ts';
import { checkInvariants } from '../sim/invariants.ts';
import { Load } from '../sim/load.ts';
import { seededRandom } from '../sim/random.ts';
import { FakeStorage } from '../sim/storage.ts';
import { AlertChecker } from './alert-checker.ts';
import { AutoscaleChecker } from './autoscale-checker.ts';
import { autoscaleSomething, ebb } from './autoscale-moves.ts';
import { Checkers, checkAddressesInUse, checkHosts, checkReruns, checkViews } from './checkers.ts';
import { deployFaultyCloud } from './faulty-cloud.ts';
import { ACCIDENTS, defineImages, FURNISHINGS, OPERATOR_ACTIONS } from './mischief.ts';
import { checkDrainsSettled } from './move-checker.ts';
import { checkEnforced } from './placement-checker.ts';
import { checkSchedulesKeepUp } from './schedule-checker.ts';
import { removeScheduledJob } from './schedule-moves.ts';
import { checkSecretRequest } from './secret-requests.ts';
import { InjectedFault, Weather } from './weather.ts';

const STEPS = 25;
/** Two sweeps to repair lost timers, and time for the slowest update to roll. */
const SECONDS_TO_CONVERGE = 260;
/** A sweep, and a restart that may have to move a volume. */
const SECONDS_TO_REPAIR = 90;
/** What an empty cluster still stores. A value whose writer was killed is noted as unowned for twenty minutes. */
const LASTING = /^i(cluster|roster|nodes|removed-nodes|ledgers#\d|references|network-registry|loose-values)\b/;

/** A storm of operators' actions, accidents and faults, and then a calm in which the cluster must come right. */
export async function runSeed(seed: number): Promise<void> {
  const random = seededRandom(seed);
  const checkers = new Checkers();
  const broken: unknown[] = [];
  const cluster: SimCluster = new SimCluster(random, (ports) => {
    ports.state.onChange((changes) => {
      try {
        checkers.afterCommit(changes);
        autoscaleChecker.afterCommit(changes);
        checkHosts(cluster, checkers.all('volumes'));
        checkAddressesInUse(cluster, checkers.all('nodes'));
        checkReruns(cluster, checkers.all('tasks'));
      } catch (error) {
        broken.push(error);
      }
    });
    return deployFaultyCloud(ports, weather);
  });
  const weather = new Weather(cluster.clock, random);
  const load = new Load(cluster);
  const autoscaleChecker = new AutoscaleChecker(checkers, load);
  await cluster.startServer();
  defineImages(cluster);
  const storage = new FakeStorage();
  // Large clusters are slow to simulate, and it is in small ones that tasks compete for room.
  const size = 1 + random(random(8) === 0 ? 30 : 5);
  for (let count = 0; count < size; count++) {
    const node = await cluster.addNode({}, 'Worker', new FakeDataPlane());
    const { nodeId } = await node.addCsiPlugin(storage);
    // A node that was given up on may come back at any moment, also while its volume is being taken from it.
    const isAway = storage.unreachable.get(nodeId);
    storage.unreachable.set(nodeId, () => isAway?.() || checkers.isFenced(node.id));
  }
  for (const furnish of FURNISHINGS) await furnish(cluster, weather).catch(unlessRefused);
  const alerts = seed % 3 === 0 ? await AlertChecker.start(cluster, weather) : undefined;

  weather.isStormy = true;
  for (let step = 0; step < STEPS && broken.length === 0; step++) {
    await weather
      .pick(random(4) === 0 ? ACCIDENTS : OPERATOR_ACTIONS)(cluster, weather)
      .catch(unlessRefused);
    await cluster.clock.advance(random(random(3) === 0 ? 8000 : 500));
    if (weather.strikes(25)) await autoscaleSomething(cluster, weather, load).catch(unlessRefused);
    await alerts?.move().catch(unlessRefused);
    await checkSecretRequest(cluster, checkers, weather);
  }
  weather.isStormy = false;
  storage.heal();
  cluster.defineImage('missing:1', {});

  try {
    await ebb(cluster, weather, load, checkers);
    await converge(cluster, checkers, weather, alerts);
  } finally {
    // A broken promise explains whatever else went wrong after it.
    deepStrictEqual([...broken.slice(0, 1), ...storage.violations], []);
  }
  const errors = cluster.logged.filter(
    ({ level, fields: { err } }) => level === 'error' && !(err instanceof InjectedFault || err instanceof Conflict),
  );
  deepStrictEqual(errors, []);
}

function unlessRefused(error: unknown): void {
  if (!/^(GET|POST|PUT|DELETE) \S+: \d{3} /.test(messageOf(error))) throw error;
}

/** In a storm, some other change soon wakes a task's group anyway. In the calm, only the sweep can. */
async function loseOneFailure(cluster: SimCluster, weather: Weather): Promise<void> {
  const { task } = weather.pick(cluster.running()) ?? {};
  if (!task) return;
  weather.isStreamDown = true;
  await cluster.exit({ ID: task.id, NodeID: task.nodeId }, 1);
  weather.isStreamDown = false;
}

async function converge(
  cluster: SimCluster,
  checkers: Checkers,
  weather: Weather,
  alerts?: AlertChecker,
): Promise<void> {
  const { docker } = cluster;
  await cluster.advance(SECONDS_TO_CONVERGE - SECONDS_TO_REPAIR);
  checkSchedulesKeepUp(checkers, cluster.clock.now());
  await removeScheduledJob(cluster);
  await loseOneFailure(cluster, weather);
  await cluster.advance(SECONDS_TO_REPAIR);
  await checkInvariants(cluster.context.store);
  const services = await docker.get('/services?status=true');
  for (const service of services) await checkConverged(cluster, service);

  const running = (await docker.get('/tasks')).filter(({ Status }) => Status.State === 'running');
  const ids = cluster.running().map(({ task }) => task.id);
  deepStrictEqual(ids.sort(), running.map(({ ID }) => ID).sort(), 'the engines and the table disagree');
  checkViews(cluster, running);
  const started = cluster.nodes.flatMap(({ engine }) => engine.starts);
  ok(new Set(started).size === started.length, 'a task had two containers');
  checkReruns(cluster, checkers.all('tasks'), true);

  checkEnforced(checkers);
  await alerts?.finish();
  await checkDrainsSettled(cluster, checkers);

  // A sweep audits each network that has changed since the last, and writes down what it saw.
  // It may also reword why a task is pending, and that is a change for the next one to see.
  for (let sweeps = 0; sweeps < 2; sweeps++) {
    await cluster.until(runner.performAll(cluster.context, [{ controller: 'sweep' }]));
    await cluster.advance(3);
  }
  const { writeUnits } = cluster.ports.state.usage;
  await cluster.advance(61);
  deepStrictEqual(cluster.ports.state.usage.writeUnits, writeUnits, 'the cluster is still writing');

  for (const { ID } of services) await docker.ok('DELETE', `/services/${ID}`);
  for (const { Name } of (await docker.get('/volumes')).Volumes) await docker.ok('DELETE', `/volumes/${Name}`);
  await docker.ok('POST', '/networks/prune');
  await docker.ok('DELETE', '/networks/ingress');
  for (const { ID } of await docker.get('/secrets')) await docker.ok('DELETE', `/secrets/${ID}`);
  await cluster.advance(15);
  deepStrictEqual(
    [...cluster.storages].flatMap(({ volumes }) => [...volumes.keys()]),
    [],
    'volumes are left over',
  );
  deepStrictEqual(
    cluster.storedKeys().filter((key) => !LASTING.test(key)),
    [],
    'records are left over',
  );
  deepStrictEqual(
    cluster.nodes.flatMap(({ engine }) => engine.containers()),
    [],
    'containers are left over',
  );
}

const slotOf = (task: TaskReply) => task.Slot ?? task.NodeID;

/** Every slot has its task, running, finished or waiting for a reason, and no update is stuck without one. */
async function checkConverged({ docker }: SimCluster, service: ServiceReply): Promise<void> {
  const { ID, Spec, UpdateStatus, JobStatus, ServiceStatus } = service;
  const wanted = (await docker.tasks(ID, { 'desired-state': ['ready', 'running', 'complete'] })).filter(
    (task) => task.JobIteration?.Index === JobStatus?.JobIteration.Index,
  );
  const nodes = await docker.get('/nodes');
  const isPaused = (task: TaskReply) =>
    nodes.some((node) => node.ID === task.NodeID && node.Spec.Availability === 'pause');
  const waiting = wanted.filter(({ Status }) => Status.State === 'pending' && Status.Err);
  // To demand that a prepared replacement takes over would be wrong while slots that cannot be placed hold every permit:
  // stopping its old task would exceed the parallelism.
  const { Parallelism = 1 } = UpdateStatus?.State.startsWith('rollback') ? {} : (Spec.UpdateConfig ?? {});
  const awaitsPermit = (task: TaskReply) =>
    Parallelism > 0 &&
    waiting.length >= Parallelism &&
    task.Status.State === 'ready' &&
    wanted.some((other) => slotOf(other) === slotOf(task) && other.Status.State === 'running');
  const unsettled = wanted
    .filter((task) => !['running', 'complete'].includes(task.Status.State))
    .filter((task) => !waiting.includes(task) && !isPaused(task) && !awaitsPermit(task));
  deepStrictEqual(unsettled, [], `tasks of ${Spec.Name} have not settled`);

  const slots = groupBy(wanted, slotOf).size;
  if (Spec.Mode.Replicated) deepStrictEqual(slots, Spec.Mode.Replicated.Replicas, `${Spec.Name} has the wrong size`);
  if (waiting.length > 0) return;
  const completions = Spec.Mode.ReplicatedJob?.TotalCompletions;
  if (completions) deepStrictEqual([wanted.length, ServiceStatus.CompletedTasks], [completions, completions]);
  ok(!['updating', 'rollback_started'].includes(UpdateStatus?.State), `the update of ${Spec.Name} is stuck`);
  if (UpdateStatus?.State.endsWith('paused')) return;
  const outdated = wanted.filter((task) => task.Spec.ContainerSpec.Image !== Spec.TaskTemplate.ContainerSpec.Image);
  deepStrictEqual(
    outdated.filter((task) => !isPaused(task)),
    [],
    `${Spec.Name} has outdated tasks`,
  );
}
