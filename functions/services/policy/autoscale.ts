import { z } from 'zod';
import type { ServiceSpec } from '../../../core/engine/service-spec.ts';
import { modeOf } from '../mode.ts';
import type { Setting } from './setting.ts';

export const AUTOSCALE = 'starling.autoscale';
const MIN = `${AUTOSCALE}.min` as const;
const MAX = `${AUTOSCALE}.max` as const;
const CPU = `${AUTOSCALE}.cpu` as const;
const MEMORY = `${AUTOSCALE}.memory` as const;

/** Each look reads all of the service's tasks. */
const MOST_REPLICAS = 1000;
const MOST_PERCENT = 1000;

export const RESOURCES = ['cpu', 'memory'] as const;
export type Resource = (typeof RESOURCES)[number];

export interface Autoscaling {
  min: number;
  max: number;
  /** What a task should use on average, in percent of its reservation. */
  targets: Partial<Record<Resource, number>>;
}

function wholeNumber(pattern: RegExp, most: number, expected: string): z.ZodType<number> {
  return z
    .string(expected)
    .regex(pattern, expected)
    .transform((text) => Number.parseInt(text, 10))
    .refine((number) => number >= 1 && number <= most, expected);
}

const replicas = wholeNumber(/^\d+$/, MOST_REPLICAS, `a number of replicas from 1 to ${MOST_REPLICAS}`);
const percent = wholeNumber(/^\d+%?$/, MOST_PERCENT, `a whole percentage from 1 to ${MOST_PERCENT}, such as 70`);

/** In billionths of a CPU, or in bytes. */
export function reservationOf({ TaskTemplate: template }: ServiceSpec, resource: Resource): number {
  return template?.Resources?.Reservations?.[resource === 'cpu' ? 'NanoCPUs' : 'MemoryBytes'] ?? 0;
}

/** Between which counts a service is scaled, and by what. */
export const autoscale: Setting<Autoscaling> = {
  stem: AUTOSCALE,
  labels: [MIN, MAX, CPU, MEMORY],
  schema: z
    .object({ [MIN]: replicas.default(1), [MAX]: replicas, [CPU]: percent.optional(), [MEMORY]: percent.optional() })
    .transform((labels) => ({
      min: labels[MIN],
      max: labels[MAX],
      targets: { cpu: labels[CPU], memory: labels[MEMORY] },
    })),
  clash({ min, max, targets }, spec) {
    const mode = modeOf(spec);
    if (mode !== 'replicated') {
      return `only a replicated service can be autoscaled, and this one is ${mode}; remove the ${AUTOSCALE} labels`;
    }
    if (min > max) return `${MIN} is ${min}, which is above ${MAX}; lower it, or raise the maximum from ${max}`;
    if (!targets.cpu && !targets.memory)
      return `autoscaling needs a target; add ${CPU} or ${MEMORY}, such as ${CPU}=70`;
    const unreserved = RESOURCES.find((resource) => targets[resource] && reservationOf(spec, resource) <= 0);
    if (!unreserved) return undefined;
    const fix = `--reserve-${unreserved}, or deploy.resources.reservations.${unreserved === 'cpu' ? 'cpus' : 'memory'}`;
    return `${AUTOSCALE}.${unreserved} is a percentage of a reservation, and the service has none; set ${fix}`;
  },
};
