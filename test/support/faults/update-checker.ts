import { ok } from 'node:assert';
import { isTerminal } from '../../../core/engine/task-state.ts';
import type { Node } from '../../../functions/nodes/records.ts';
import type { Group, Service } from '../../../functions/services/records.ts';
import type { Task } from '../../../functions/tasks/records.ts';
import { constraintsOf, isAllowedOn } from './placement-checker.ts';
import { isLive, type Records } from './records.ts';

/** Holds updates to their order and parallelism by what happens to tasks, whatever the controllers' permits say. */
export class UpdateChecker {
  /** By service and run: the replacements whose predecessors were stopped for them. */
  readonly #heirs = new Map<string, Set<string>>();

  /** `records` is as it stands after the change's whole commit. */
  afterChange(records: Records, before: Task | undefined, after: Task | undefined): void {
    if (!after || after.desired === before?.desired) return;
    const service = records.all<Service>('services').find(({ id }) => id === after.serviceId);
    if (!service) return;
    const tasks = records.all<Task>('tasks').filter(({ serviceId }) => serviceId === service.id);
    const nodes = records.all<Node>('nodes');
    const beside = tasks.filter(({ id, slot }) => slot === after.slot && id !== after.id);

    if (after.desired === 'running' && service.spec.UpdateConfig?.Order !== 'start-first') {
      const isHeard = (task: Task) => nodes.some(({ id, status }) => id === task.nodeId && !status.lost);
      // One commit may let a task start and prepare its successor, which is held to this check in its turn.
      const isHeldBack = (task: Task) => task.serial > after.serial && task.desired === 'ready';
      const unfinished = beside.filter(
        (task) => isHeard(task) && !task.abandoned && !isTerminal(task.status.state) && !isHeldBack(task),
      );
      ok(unfinished.length === 0, `${after.id} may start before its predecessor has stopped, under stop-first`);
    }

    const node = nodes.find(({ id }) => id === after.nodeId);
    const wasServing = before?.desired === 'running' && after.status.state === 'running';
    const heir = beside.find((task) => task.revision === service.revision && isOnItsWay(task));
    const isVoluntary = node?.spec.Availability === 'active' && !node.status.lost;
    if (!wasServing || after.desired !== 'shutdown' || !isVoluntary) return;
    if (heir) this.#checkParallelism(service, heir, tasks);
    // A global service wants no task on a node that its constraints rule out, or did when its groups last heard.
    const isOneLess =
      typeof after.slot === 'string' && (!isAllowedOn(node, constraintsOf(service)) || isBehind(records, service));
    if (!isOneLess && startsFirst(records, service)) checkStartFirst(after, beside);
  }

  #checkParallelism({ id, run, spec, updateStatus }: Service, heir: Task, tasks: Task[]): void {
    const heirs = (this.#heirs.get(`${id} ${run}`) ?? new Set()).add(heir.id);
    this.#heirs.set(`${id} ${run}`, heirs);
    const down = tasks.filter((task) => heirs.has(task.id) && isOnItsWay(task)).length;
    const config = updateStatus?.state.startsWith('rollback') ? spec.RollbackConfig : spec.UpdateConfig;
    ok(down <= (config ? config.Parallelism || down : 1), `an update has taken down ${down} slots of ${spec.Name}`);
  }
}

const groupsOf = (records: Records, { id }: Service) => records.all<Group>('groups').filter((g) => g.serviceId === id);

const isBehind = (records: Records, service: Service) =>
  groupsOf(records, service).some(({ spec }) => spec.run !== service.run);

/** The simulator gives no service a `RollbackConfig`, so a rollback is stop-first, also in a group that lags. */
function startsFirst(records: Records, service: Service): boolean {
  const isAsked =
    service.spec.UpdateConfig?.Order === 'start-first' && !service.updateStatus?.state.startsWith('rollback');
  return (
    isAsked && (!isBehind(records, service) || groupsOf(records, service).every(({ spec }) => spec.update.startFirst))
  );
}

/** The running count never falls, unless the replacement needs a port, a reservation or a volume that the task holds. */
function checkStartFirst(stopped: Task, beside: Task[]): void {
  const holdsSomething = Object.keys(stopped.claims ?? {}).length > 0;
  ok(
    beside.filter(isLive).some((task) => task.status.state === 'running' || (task.handover && holdsSomething)),
    `${stopped.id} was stopped before its replacement ran, under start-first`,
  );
}

function isOnItsWay({ desired, status }: Task): boolean {
  return ['ready', 'running'].includes(desired) && status.state !== 'running' && !isTerminal(status.state);
}
