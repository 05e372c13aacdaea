import type { ClusterEvent } from '../../core/protocol/events/event.ts';
import { isDefined } from '../../core/util/collections.ts';
import type { Network } from '../networks/records.ts';
import type { Node } from '../nodes/records.ts';
import type { StoredFile } from '../secrets/records.ts';
import type { Scaling } from '../services/autoscaled.ts';
import type { Service } from '../services/records.ts';
import { kindOf } from '../store/partition.ts';
import { sidesOf } from '../store/store.ts';
import type { Change } from '../store/table.ts';
import type { Versioned } from '../store/versioned.ts';
import type { Task } from '../tasks/records.ts';

/** A task names its service and its node by ID alone. Either may have gone by the time that it is described. */
export interface Surroundings {
  serviceOf(task: Task): { serviceName: string; serviceLabels: Record<string, string> } | undefined;
  hostnameOf(nodeId: string): string | undefined;
}

type Attributes = Record<string, string | number | undefined>;

interface Description {
  attributes: Attributes;
  labels: Record<string, string> | undefined;
  /** An update shows those that changed, as `.old` and `.new`. */
  tracked?: Attributes;
}

type Describer = (change: Change, now: number, surroundings: Surroundings) => ClusterEvent | undefined;

function describer<T extends Versioned & { removed?: true }>(
  type: string,
  describe: (record: T, surroundings: Surroundings) => Description,
): Describer {
  return (change, now, surroundings) => {
    const [before, after] = sidesOf<T>(change);
    const record = after ?? before;
    // A write that leaves the version alone only served as a guard. What follows a removal is housekeeping.
    if (!record || before?.removed || before?.version === after?.version) return undefined;
    const isUpdate = before !== undefined && after !== undefined && !after.removed;
    const { attributes, labels = {}, tracked } = describe(record, surroundings);
    const changed = isUpdate ? differences(describe(before, surroundings).tracked, tracked) : {};
    return {
      type,
      action: isUpdate ? 'update' : before ? 'remove' : 'create',
      id: record.id,
      version: record.version,
      at: after?.updatedAt ?? now,
      attributes: asText(attributes, changed),
      labels,
    };
  };
}

function differences(before: Attributes = {}, after: Attributes = {}): Attributes {
  const changed: Attributes = {};
  for (const key of Object.keys(after).filter((each) => before[each] !== after[each])) {
    changed[`${key}.old`] = before[key];
    changed[`${key}.new`] = after[key];
  }
  return changed;
}

function asText(...sets: Attributes[]): Record<string, string> {
  const texts: Record<string, string> = {};
  for (const attributes of sets) {
    for (const key in attributes) if (isDefined(attributes[key])) texts[key] = String(attributes[key]);
  }
  return texts;
}

const describeFile = ({ name, labels }: StoredFile): Description => ({ attributes: { name }, labels });

function describeScaling({ wanted, readings }: Scaling): Attributes {
  const figures = readings.flatMap(({ resource, percent, target, tasks }) => [
    [`autoscale.${resource}`, `${percent}%`],
    [`autoscale.${resource}.target`, `${target}%`],
    [`autoscale.${resource}.tasks`, tasks],
  ]);
  return { 'autoscale.wanted': wanted, ...Object.fromEntries(figures) };
}

/** By kind of record. The other kinds make no events. */
const DESCRIBERS: Record<string, Describer> = {
  services: describer<Service>('service', ({ spec, updateStatus, version, autoscaler: { last } = {} }) => ({
    attributes: { name: spec.Name, ...(last?.version === version && describeScaling(last)) },
    labels: spec.Labels,
    tracked: {
      image: spec.TaskTemplate?.ContainerSpec?.Image,
      replicas: spec.Mode?.Replicated?.Replicas,
      updatestate: updateStatus?.state,
    },
  })),

  nodes: describer<Node>('node', ({ description, spec, status }) => ({
    attributes: { name: description.Hostname },
    labels: spec.Labels,
    tracked: { availability: spec.Availability, role: spec.Role, state: status.state },
  })),

  secrets: describer('secret', describeFile),
  configs: describer('config', describeFile),

  networks: describer<Network>('network', ({ name, labels }) => ({ attributes: { name }, labels })),

  tasks: describer<Task>('task', (task, { serviceOf, hostnameOf }) => {
    const { id, serviceId, slot, nodeId, status, desired } = task;
    const service = serviceOf(task);
    return {
      attributes: {
        name: `${service?.serviceName ?? serviceId}.${slot}.${id}`,
        'service.id': serviceId,
        'service.name': service?.serviceName,
        'node.id': nodeId,
        'node.name': nodeId && hostnameOf(nodeId),
        state: status.state,
        error: status.error,
        exitCode: task.endedAt === undefined ? undefined : status.container?.exitCode,
      },
      labels: service?.serviceLabels,
      tracked: { state: status.state, desiredstate: desired },
    };
  }),
};

export function makesEvents({ key }: Change): boolean {
  return kindOf(key.pk) in DESCRIBERS;
}

/** `now` dates a deletion, which leaves no record to say when it happened. */
export function eventOf(change: Change, now: number, surroundings: Surroundings): ClusterEvent | undefined {
  return DESCRIBERS[kindOf(change.key.pk)]?.(change, now, surroundings);
}
