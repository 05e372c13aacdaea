import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { isDefined, sum } from '../../core/util/collections.ts';
import { replicasOf, type Scaling } from '../services/autoscaled.ts';
import { type Autoscaling, RESOURCES, type Resource, reservationOf } from '../services/policy/autoscale.ts';

// How many replicas the present usage asks for, by the rule of Kubernetes' HorizontalPodAutoscaler.

const TOLERANCE = 0.1;

/** What a running task uses, in the units of a reservation. A figure that cannot be trusted is absent. */
export type Sample = Partial<Record<Resource, number>>;

export type Recommendation = Pick<Scaling, 'wanted' | 'readings'>;

/** The resource that asks for the most decides, so a fall needs them all to agree. */
export function recommend(spec: ServiceSpec, { targets }: Autoscaling, samples: Sample[]): Recommendation {
  const current = replicasOf(spec);
  const each = RESOURCES.flatMap((resource) => {
    const target = targets[resource];
    if (target === undefined) return [];
    const used = samples.map((sample) => sample[resource]).filter(isDefined);
    const tasks = used.length;
    if (tasks === 0) return { wanted: current, readings: [] };
    const totalPercent = (100 * sum(used, Number)) / reservationOf(spec, resource);
    return {
      wanted: countFor(totalPercent / target, current, tasks, tasks === samples.length),
      readings: [{ resource, percent: Math.round(totalPercent / tasks), target, tasks }],
    };
  });
  return { wanted: Math.max(...each.map(({ wanted }) => wanted)), readings: each.flatMap(({ readings }) => readings) };
}

/** `needed` is how many tasks would carry the measured load at the target. */
function countFor(needed: number, current: number, measured: number, isComplete: boolean): number {
  // Replicas with no figures count as idle, so those that are starting or find no room do not call for yet more.
  if (needed / current > 1 + TOLERANCE) return Math.ceil(needed);
  // Replicas that do not run are left out, so the ones that find no room go once the load does.
  const isLow = needed / Math.min(measured, current) < 1 - TOLERANCE;
  return isLow && isComplete ? Math.ceil(needed) : current;
}
