import { ok } from 'node:assert';
import type { Node } from '../../../functions/nodes/records.ts';
import type { Group, Service } from '../../../functions/services/records.ts';
import { groupOfTask } from '../../../functions/tasks/ids.ts';
import type { Revision, Task } from '../../../functions/tasks/records.ts';
import type { Volume } from '../../../functions/volumes/records.ts';
import { isLive, type Records } from './records.ts';

/** An enforcer may act on what it read a moment before an operator changed it. */
const LONGEST_DECISION_MS = 30_000;

/** The simulator's constraints are all on one label. */
export function isAllowedOn(node: Node, constraints: string[] = []): boolean {
  return constraints.every((constraint) => {
    const [, operator, zone] = constraint.match(/^node\.labels\.zone(==|!=)(\w+)$/) ?? [];
    return (node.spec.Labels.zone === zone) === (operator === '==');
  });
}

export const constraintsOf = ({ spec }: Service) => spec.TaskTemplate?.Placement?.Constraints ?? [];

function placementOf(records: Records, task: Task) {
  return (
    records.all<Revision>('revisions').find(({ revision }) => revision === task.revision)?.template.Placement ?? {}
  );
}

/** Holds the scheduler to each task's placement, and the enforcers to having a reason. */
export class PlacementChecker {
  /** By task: every constraint of its service that its node has met, and so may be held to. */
  readonly #met = new Map<string, Set<string>>();
  /** By service: when each constraint was last replaced. By volume: when it was last drained. */
  readonly #heldUntil = new Map<string, number>();

  afterServiceChange(before: Service | undefined, after: Service | undefined): void {
    if (!before || !after) return;
    for (const constraint of constraintsOf(before)) this.#heldUntil.set(`${after.id} ${constraint}`, after.updatedAt);
  }

  afterVolumeChange(before: Volume | undefined, after: Volume | undefined): void {
    if (before?.spec.Availability === 'drain' && after) this.#heldUntil.set(after.id, after.updatedAt);
  }

  noteConstraintsMet(records: Records): void {
    for (const task of records.all<Task>('tasks').filter(isLive)) {
      const [node, service] = [
        records.find<Node>('nodes', task.nodeId),
        records.find<Service>('services', task.serviceId),
      ];
      if (!node || !service || !isAllowedOn(node, constraintsOf(service))) continue;
      this.#met.set(task.id, new Set([...(this.#met.get(task.id) ?? []), ...constraintsOf(service)]));
    }
  }

  afterTaskChange(records: Records, before: Task | undefined, after: Task | undefined): void {
    const node = records.find<Node>('nodes', after?.nodeId);
    if (!after || !node) return;
    if (!before?.nodeId) checkAssignment(records, after, node);
    if (after.status.message === before?.status.message) return;
    if (after.status.message.includes('constraint enforcer')) this.#checkConstraintRejection(records, after, node);
    if (after.status.message.includes('volume enforcer')) this.#checkVolumeRejection(records, after);
  }

  /** It is the node that must have changed. A constraint that it never met is for an update to carry out. */
  #checkConstraintRejection(records: Records, task: Task, node: Node): void {
    const service = records.find<Service>('services', task.serviceId);
    const broken = [...(placementOf(records, task).Constraints ?? []), ...(this.#met.get(task.id) ?? [])].filter(
      (constraint) => !isAllowedOn(node, [constraint]),
    );
    ok(broken.length > 0, `${task.id} was rejected for a constraint that it never met`);
    const inForce = !service || service.removed || !isAllowedOn(node, constraintsOf(service));
    const wasInForce = [...this.#heldUntil.keys()]
      .filter((key) => key.startsWith(`${task.serviceId} `) && this.#wasLately(key, task))
      .some((key) => !isAllowedOn(node, key.split(' ').slice(1)));
    ok(inForce || wasInForce, `${task.id} was rejected for a constraint that its service had dropped`);
  }

  #checkVolumeRejection(records: Records, task: Task): void {
    const isDrained = ({ id }: { id: string }) =>
      records.find<Volume>('volumes', id)?.spec.Availability === 'drain' || this.#wasLately(id, task);
    ok(task.volumes?.some(isDrained), `${task.id} was rejected, but none of its volumes is drained`);
  }

  #wasLately(key: string, { updatedAt }: Task): boolean {
    return updatedAt - (this.#heldUntil.get(key) ?? 0) < LONGEST_DECISION_MS;
  }
}

function checkAssignment(records: Records, task: Task, node: Node): void {
  const { Constraints, MaxReplicas } = placementOf(records, task);
  ok(isAllowedOn(node, Constraints), `${task.id} landed on a node that its constraints rule out`);
  // A replacement beside the task that it replaces is the same replica.
  const here = records.all<Task>('tasks').filter((other) => other.nodeId === node.id && isLive(other));
  const slots = new Set(here.filter(({ serviceId }) => serviceId === task.serviceId).map(({ slot }) => slot));
  ok(!MaxReplicas || slots.size <= MaxReplicas, `${node.id} has ${slots.size} replicas, and may have ${MaxReplicas}`);
}

/** In a quiet cluster, an active node runs a task that its service rules out only while an update has yet to reach it. */
export function checkEnforced(records: Records): void {
  for (const task of records.all<Task>('tasks').filter(isLive)) {
    const [node, service] = [
      records.find<Node>('nodes', task.nodeId),
      records.find<Service>('services', task.serviceId),
    ];
    if (node?.spec.Availability !== 'active' || !service || isAllowedOn(node, constraintsOf(service))) continue;
    const isUpdating = service.updateStatus !== undefined && service.updateStatus.completedAt === undefined;
    const lastRolledOut = records
      .all<Group>('groups')
      .find(({ serviceId, index }) => serviceId === service.id && index === groupOfTask(task.id).group)
      ?.status?.constraints;
    const isSpared =
      isAllowedOn(node, placementOf(records, task).Constraints) || (lastRolledOut && isAllowedOn(node, lastRolledOut));
    ok(isUpdating && isSpared, `${task.id} was not rejected`);
  }
}
