import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { AUTOSCALE, type Autoscaling, autoscale, type Resource } from './policy/autoscale.ts';
import { policyOf } from './policy/policy.ts';

// The count of an autoscaled service is the autoscaler's. Every other change to the service carries it over.

/** One change of the count, with the numbers behind it. */
export interface Scaling {
  at: number;
  /** The service's version that it made. */
  version: number;
  from: number;
  to: number;
  /** The count that usage asked for, before any bound. */
  wanted: number;
  /** The tasks' mean use and the target, in percent of the reservation. */
  readings: { resource: Resource; percent: number; target: number; tasks: number }[];
}

/** Usage has asked for no more than this count ever since. */
export interface Lull {
  replicas: number;
  since: number;
}

/** What the autoscaler remembers of a service. */
export interface AutoscalerState {
  last?: Scaling;
  /** Why the count does not follow usage. */
  hold?: 'at-max' | 'no-metrics' | 'paused';
  /** Present while usage asks for fewer replicas than there are. The lulls get lower and later. */
  window?: { lulls: Lull[]; seenAt: number };
}

/** Labels that do not suit the spec count as absent, since they may have been stored before they had a meaning. */
export function autoscalingOf(spec: ServiceSpec): Autoscaling | undefined {
  const autoscaling = policyOf(spec.Labels).autoscale;
  return autoscaling && !autoscale.clash?.(autoscaling, spec) ? autoscaling : undefined;
}

export const replicasOf = ({ Mode }: ServiceSpec): number => Mode?.Replicated?.Replicas ?? 1;

export const withinBounds = (replicas: number, { min, max }: Autoscaling): number =>
  Math.min(Math.max(replicas, min), max);

/** An autoscaled spec takes the count of the one that it replaces, within its own bounds. */
export function withCountKept(spec: ServiceSpec, current: ServiceSpec = spec): ServiceSpec {
  const autoscaling = autoscalingOf(spec);
  if (!autoscaling) return spec;
  return { ...spec, Mode: { Replicated: { Replicas: withinBounds(replicasOf(current), autoscaling) } } };
}

/** `docker service scale` sends just what a redeploy does, so it can be told but not refused. */
export function countWarnings(sent: ServiceSpec, kept: ServiceSpec): string[] {
  const [asked, replicas] = [sent.Mode?.Replicated?.Replicas, replicasOf(kept)];
  if (asked === undefined || asked === replicas) return [];
  return [
    `${kept.Name} is autoscaled, so its count is ${replicas} and not ${asked}; to steer it, change the label ${AUTOSCALE}.min or .max, and leave replicas out of a stack file`,
  ];
}
