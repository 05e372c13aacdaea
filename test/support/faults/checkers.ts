import { deepStrictEqual, ok } from 'node:assert';
import type { TaskReply } from '../../../core/engine/replies.ts';
import { isBefore, isTerminal } from '../../../core/engine/task-state.ts';
import { groupBy, sum } from '../../../core/util/collections.ts';
import type { Ledger, Node } from '../../../functions/nodes/records.ts';
import type { Group, Service } from '../../../functions/services/records.ts';
import { kindOf } from '../../../functions/store/partition.ts';
import type { Change } from '../../../functions/store/table.ts';
import type { Versioned } from '../../../functions/store/versioned.ts';
import type { Task } from '../../../functions/tasks/records.ts';
import type { Volume } from '../../../functions/volumes/records.ts';
import type { SimCluster } from '../sim/cluster.ts';
import type { FakeDataPlane } from '../sim/data-plane.ts';
import { checkLedger } from '../sim/invariants.ts';
import type { SimNode } from '../sim/node.ts';
import { checkDraining, checkMove, checkMovePermits } from './move-checker.ts';
import { PlacementChecker } from './placement-checker.ts';
import { isLive, parse, Records } from './records.ts';
import { checkScheduledRun } from './schedule-checker.ts';
import { UpdateChecker } from './update-checker.ts';

/** Follows the state table commit by commit, and throws at the first that breaks a promise. */
export class Checkers extends Records {
  readonly #updates = new UpdateChecker();
  readonly #placement = new PlacementChecker();

  /** Whether the node was removed, or has yet to let go of a volume that was taken from it. */
  isFenced(nodeId: string): boolean {
    const ledger = this.all<Ledger>('ledgers').find((each) => each.nodeId === nodeId);
    return !ledger || Object.values(ledger.volumes ?? {}).some((stamp) => stamp.endsWith('revoked'));
  }

  afterCommit(changes: Change[]): void {
    this.apply(changes);
    const ofKind = (kind: string) => changes.filter(({ key }) => kindOf(key.pk) === kind);

    for (const { before, after } of ofKind('tasks')) this.#checkTransition(parse(before), parse(after));
    for (const { before, after } of ofKind('tasks')) this.#updates.afterChange(this, parse(before), parse(after));
    for (const { before, after } of ofKind('tasks')) checkMove(this, parse(before), parse(after));
    for (const { after } of ofKind('nodes')) checkDraining(parse(after));
    for (const { before, after } of ofKind('groups')) checkMovePermits(this, parse(before), parse(after));
    for (const { before, after } of ofKind('services')) this.#placement.afterServiceChange(parse(before), parse(after));
    for (const { before, after } of ofKind('services')) checkScheduledRun(this, parse(before), parse(after));
    for (const { before, after } of ofKind('volumes')) this.#placement.afterVolumeChange(parse(before), parse(after));
    for (const { before, after } of ofKind('tasks')) this.#placement.afterTaskChange(this, parse(before), parse(after));
    if (['services', 'nodes', 'assignments'].some((kind) => ofKind(kind).length > 0))
      this.#placement.noteConstraintsMet(this);
    for (const { before, after } of [...ofKind('services'), ...ofKind('nodes')])
      checkVersion(parse(before), parse(after));
    for (const { before, after } of ofKind('groups')) this.#checkPermits(parse(before), parse(after));
    if (ofKind('services').length > 0) checkPorts(this.all('services'));
    if (ofKind('tasks').length + ofKind('ledgers').length === 0) return;
    const tasks = this.all<Task>('tasks');
    for (const ledger of this.all<Ledger>('ledgers')) {
      checkLedger(
        ledger,
        tasks.filter((task) => task.nodeId === ledger.nodeId),
      );
    }
    for (const [slot, sharing] of groupBy(tasks, (task) => `${task.serviceId}.${task.slot}`)) checkSlot(slot, sharing);
  }

  #checkTransition(before: Task | undefined, after: Task | undefined): void {
    if (before && after) {
      ok(!isBefore(after.status.state, before.status.state), `the state of ${after.id} fell`);
      ok(!isBefore(after.desired, before.desired), `the desired state of ${after.id} fell`);
      ok(!before.nodeId || before.nodeId === after.nodeId, `${after.id} changed its node`);
    }
    if (!after?.nodeId || before?.nodeId) return;
    const node = this.all<Node>('nodes').find(({ id }) => id === after.nodeId);
    deepStrictEqual(
      [node?.status.state, node?.spec.Availability],
      ['ready', 'active'],
      'a task landed on a closed node',
    );

    // An heir and its predecessor never run together, so a slot that is handing over counts once.
    const here = this.all<Task>('tasks').filter(
      (task) => task.nodeId === after.nodeId && !isTerminal(task.status.state),
    );
    const slots = [...groupBy(here, (task) => `${task.serviceId}.${task.slot}`).values()];
    for (const key of Object.keys(after.claims ?? {})) {
      const amounts = (tasks: Task[]) => tasks.map((task) => task.claims?.[key] ?? 0);
      const held = sum(slots, (tasks) =>
        tasks.some((task) => task.handover) ? Math.max(...amounts(tasks)) : sum(amounts(tasks), Number),
      );
      const capacity = key === 'cpu' ? (node?.description.Resources.NanoCPUs ?? 0) : 1;
      ok(key.startsWith('volume/') || held <= capacity, `${key} is overbooked on ${after.nodeId}`);
    }
  }

  /** A permit is given only while fewer than the update's parallelism are out. */
  #checkPermits(before: Group | undefined, after: Group | undefined): void {
    const hadReported = before && after && before.status?.run === after.spec.run;
    if (!hadReported || after.rollout.permits.every((slot) => before.rollout.permits.includes(slot))) return;
    const service = this.all<Service>('services').find(({ id }) => id === after.serviceId);
    const config = service?.updateStatus?.state.startsWith('rollback')
      ? service.spec.RollbackConfig
      : service?.spec.UpdateConfig;
    const groups = this.all<Group>('groups').filter(({ serviceId }) => serviceId === after.serviceId);
    const out = sum(groups, ({ rollout }) => rollout.permits.length + (rollout.moving?.length ?? 0));
    ok(out <= (config ? config.Parallelism || out : 1), `${out} slots of ${service?.spec.Name} are replaced at once`);
  }
}

/**
 * A write that was acknowledged is never undone by one made from an older read. To hold controllers' notes to the
 * version would be wrong: they are in no spec, and raising the version for each would put users' updates out of sequence.
 */
function checkVersion(before: Versioned | undefined, after: Versioned | undefined): void {
  if (!before || !after || after.version === before.version + 1) return;
  const versioned = (record: Versioned) => ({ ...record, lastGranted: undefined, autoscaler: undefined });
  deepStrictEqual(versioned(after), versioned(before), 'a write was lost');
}

function checkPorts(services: Service[]): void {
  const published = services
    .flatMap(({ endpoint, removed }) => (removed ? [] : (endpoint?.ports ?? [])))
    .flatMap(({ PublishMode, PublishedPort }) => (PublishMode === 'host' ? [] : PublishedPort));
  deepStrictEqual(published, [...new Set(published)], 'an ingress port is held twice');
}

function checkSlot(slot: string, tasks: Task[]): void {
  const live = tasks.filter(isLive).sort((a, b) => a.serial - b.serial);
  ok(new Set(live.map((task) => task.serial)).size === live.length, `slot ${slot} was filled twice`);
  ok(
    live.filter((task) => task.desired !== 'ready').length <= 2,
    `slot ${slot} runs more than an old task and a new one`,
  );
  const completions = tasks.filter(
    (task) => task.iteration !== undefined && task.status.state === 'complete' && task.desired === 'complete',
  );
  ok(
    new Set(completions.map((task) => task.iteration)).size === completions.length,
    `slot ${slot} of a job completed twice`,
  );
}

/** Only a service's task with no volume to write runs again, and never once its node has said how often it did. */
export function checkReruns({ nodes }: SimCluster, tasks: Task[], isQuiet = false): void {
  const reruns = groupBy(
    nodes.flatMap(({ engine }) => engine.reruns),
    (id) => id,
  );
  for (const { id, status, iteration, volumes } of tasks) {
    const count = reruns.get(id)?.length ?? 0;
    ok(count === 0 || (iteration === undefined && !volumes), `${id} should have been held back`);
    const isAllTold =
      ['complete', 'shutdown', 'failed'].includes(status.state) || (isQuiet && status.state === 'running');
    if (isAllTold) deepStrictEqual(status.restartCount ?? 0, count, `${id} ran more or less often than was reported`);
  }
}

/** What really runs, whatever the table says. A container on a node that a volume was detached from cannot write. */
export function checkHosts({ nodes }: SimCluster, volumes: Volume[]): void {
  const writers = nodes.flatMap(({ engine, plugins: [plugin] }) =>
    engine.running().flatMap(({ task, files }) => {
      const named = (task.spec.template.ContainerSpec?.Secrets ?? []).length;
      ok(files.length === named, `${task.id} has secrets that it does not name`);
      return volumes
        .filter(({ id }) => task.volumes?.some((use) => use.id === id))
        .filter(({ name }) => plugin?.storage.volumes.get(`vol-${name}`)?.attached.has(plugin.nodeId))
        .map(({ name }) => name);
    }),
  );
  deepStrictEqual(writers, [...new Set(writers)], 'a volume has two writers');
}

const planeOf = ({ dataPlane }: SimNode) => (dataPlane as FakeDataPlane).state;

/** A node that was removed has lost its leases, and its tunnel packets are dropped. */
export function checkAddressesInUse({ nodes }: SimCluster, members: Node[]): void {
  const held = nodes
    .filter((node) => members.some(({ id }) => id === node.id))
    .flatMap((node) => planeOf(node)?.tasks ?? [])
    .flatMap(({ addresses }) => addresses.map(({ networkId, address }) => `${networkId} ${address}`));
  deepStrictEqual(held, [...new Set(held)], 'an address is held twice');
}

/** In a quiet cluster, each node balances over exactly the tasks that run. */
export function checkViews({ nodes }: SimCluster, running: TaskReply[]): void {
  for (const { id, services } of nodes.flatMap((node) => planeOf(node)?.views ?? [])) {
    const attached = running.filter((task) => task.NetworksAttachments?.some(({ Network }) => Network.ID === id));
    for (const service of services) {
      deepStrictEqual(
        service.endpoints.map(({ taskId }) => taskId).sort(),
        attached.flatMap(({ ID, ServiceID }) => (ServiceID === service.id ? ID : [])).sort(),
        `a node has the wrong endpoints for ${service.name}`,
      );
    }
  }
}
