import { groupBy, sameJson, sum, unique } from '../../../core/util/collections.ts';
import { groupOfSlot } from '../../tasks/ids.ts';
import type { Slot, Task } from '../../tasks/records.ts';
import { isGlobal, isJob, modeOf } from '../mode.ts';
import { isResting, sizeOfRun } from '../on-demand.ts';
import { importedPartOf, importedSlots } from '../pins.ts';
import { type Group, type GroupSpec, type GroupStatus, NO_COUNTS, type Service } from '../records.ts';
import { decideMoves, decideRollout, movesSpec, type RolloutDecision, updateSpec } from './rollout.ts';
import { scaleDown, scaleUp } from './scale.ts';

export interface ServiceView {
  service: Service;
  groups: Group[];
  /** Needed for the global modes only. */
  nodeIds: string[];
  /** Needed only when `isScalingDown`. */
  tasks: Task[];
  now: number;
  /** Why the previous spec cannot be restored. */
  obstacle?: string;
}

export interface ServicePlan {
  service: Service;
  /** Every group that the service should have, changed or not. */
  groups: Group[];
  wakeAt?: number;
}

const desiredSlots = (groups: Group[]): number[] => groups.flatMap(({ spec }) => spec.slots);
const replicasOf = ({ spec }: Service): number => spec.Mode?.Replicated?.Replicas ?? 0;

export function isScalingDown(service: Service, groups: Group[]): boolean {
  const replicas = replicasOf(service);
  return !service.removed && replicas > 0 && desiredSlots(groups).length > replicas;
}

/** The decisions that no group can make alone: which slots exist, and which may be replaced now. */
export function planService(view: ServiceView): ServicePlan {
  const mode = modeOf(view.service.spec);
  const { service, granted, wakeAt }: RolloutDecision =
    view.service.removed || isJob(mode)
      ? { service: view.service, granted: [] }
      : decideRollout(view.service, view.groups, view.now, view.obstacle);

  const slots = groupBy(slotsOf({ ...view, service }), groupOfSlot);
  const permits = groupBy(granted, groupOfSlot);
  const moves = groupBy(decideMoves({ service, granted }, view.groups), groupOfSlot);
  const existing = new Map(view.groups.map((group) => [group.index, group]));
  const ofNodes = isGlobal(mode) && !service.removed ? view.nodeIds.map(groupOfSlot) : [];

  const groups = unique([...existing.keys(), ...slots.keys(), ...ofNodes]).map((index): Group => {
    const group = existing.get(index);
    const spec: GroupSpec = {
      mode,
      run: service.run,
      revision: service.revision,
      slots: (slots.get(index) ?? []).sort((a, b) => a - b),
      update: updateSpec(service),
      moves: movesSpec(service),
      retired: service.removed,
      onDemand: service.onDemand && (isResting(service) ? 'resting' : 'running'),
      ...importedPartOf(service, index),
    };
    const rollout = group?.spec.run === service.run ? group.rollout : { permits: [], failures: [] };
    const moving = [...(group?.rollout.moving ?? []), ...(moves.get(index) ?? [])];
    const planned: Group = {
      ...(group ?? { serviceId: service.id, index, counts: NO_COUNTS, needs: [], checksum: 0 }),
      spec,
      rollout: {
        ...rollout,
        permits: [...rollout.permits, ...(permits.get(index) ?? [])],
        moving: moving.length > 0 ? moving : undefined,
      },
      status: withoutGranted(group?.status, [...(permits.get(index) ?? []), ...(moves.get(index) ?? [])]),
    };
    return concernsGroup(group, planned) ? { ...planned, unsettled: true } : planned;
  });
  return { service, groups, wakeAt };
}

/** Whether the service's controller has anything to write. */
export function hasPlanChanged(view: ServiceView): boolean {
  const { service, groups } = planService(view);
  return !sameJson([service, groups], [view.service, view.groups]);
}

function withoutGranted(status: GroupStatus | undefined, granted: Slot[]): GroupStatus | undefined {
  if (!status || granted.length === 0) return status;
  const taken = new Set(granted);
  return {
    ...status,
    disrupted: status.disrupted.filter((slot) => !taken.has(slot)),
    outdated: status.outdated.filter((slot) => !taken.has(slot)),
    movable: status.movable?.filter((slot) => !taken.has(slot)),
  };
}

function slotsOf({ service, groups, tasks }: ServiceView): number[] {
  if (service.removed || isResting(service)) return [];
  const job = sizeOfRun(service);
  if (job) {
    const finished = sum(groups, ({ status }) => (status?.run === service.run ? status.finished : 0));
    const length = Math.min(job.TotalCompletions ?? 0, finished + (job.MaxConcurrent ?? 0));
    return Array.from({ length }, (_, slot) => slot);
  }
  const slots = desiredSlots(groups);
  const replicas = replicasOf(service);
  return slots.length > replicas ? scaleDown(slots, replicas, tasks) : scaleUp(slots, replicas, importedSlots(service));
}

/** The revisions that must be kept. A group with no status yet has no tasks. */
export function revisionsInUse(service: Service, groups: Group[]): Set<string> {
  const ofGroups = groups.flatMap(({ spec, status }) => [spec.revision, ...(status?.revisions ?? [])]);
  return new Set([service.revision, ...(service.previous ? [service.previous.revision] : []), ...ofGroups]);
}

/** Whether a change to a group gives its service something to decide. Replacing a failed task does not. */
export function concernsService(before: Group | undefined, after: Group | undefined): boolean {
  if (!before) return false;
  if (!after) return true;
  return !sameJson([before.status, before.rollout], [after.status, after.rollout]);
}

/** Whether a change to a group gives the group itself something to do. */
export function concernsGroup(before: Group | undefined, after: Group): boolean {
  if (!before || !sameJson(before.spec, after.spec) || gainsPermit(before, after)) return true;
  return after.relocations !== undefined && !sameJson(before.relocations, after.relocations);
}

export function gainsPermit(before: Group | undefined, after: Group): boolean {
  const gains = (kind: 'permits' | 'moving'): boolean =>
    after.rollout[kind]?.some((slot) => !before?.rollout[kind]?.includes(slot)) ?? false;
  return gains('permits') || gains('moving');
}
