import type { Problem } from '../../core/protocol/diagnosis.ts';
import { counted } from '../../core/util/units.ts';
import { type AutoscalerState, autoscalingOf, type Scaling } from '../services/autoscaled.ts';
import { AUTOSCALE } from '../services/policy/autoscale.ts';
import type { ServiceState } from './state.ts';
import { ago } from './task.ts';

const HOLDS: Record<NonNullable<AutoscalerState['hold']>, Pick<Problem, 'Cause' | 'Fix'>> = {
  'at-max': {
    Cause: 'The autoscaler is held at its maximum, and usage asks for more replicas.',
    Fix: `Raise the label ${AUTOSCALE}.max, or reserve more for each task.`,
  },
  'no-metrics': {
    Cause: 'The autoscaler lacks fresh metrics for some tasks, so it will not scale down.',
    Fix: 'Look in `starling status` for a node that is down, has lost its engine or runs an old agent.',
  },
  paused: {
    Cause: 'The autoscaler leaves the count alone while the update is paused.',
    Fix: 'Update the service again, or roll it back.',
  },
};

/** Why an autoscaled service's count does not follow its usage. */
export function ofAutoscaler({ service: { spec, autoscaler } }: ServiceState): Problem[] {
  const hold = autoscalingOf(spec) && autoscaler?.hold;
  return hold ? [{ Kind: 'autoscaler-held', Severity: 'notice', ...HOLDS[hold] }] : [];
}

/** An autoscaled service's bounds, and the last decision. */
export function autoscalingInWords({ service: { spec, autoscaler = {} }, now }: ServiceState): string | undefined {
  const autoscaling = autoscalingOf(spec);
  if (!autoscaling) return undefined;
  const { last, window } = autoscaler;
  const [lull] = window?.lulls ?? [];
  return [
    `Autoscaled between ${autoscaling.min} and ${autoscaling.max}.`,
    last ? scalingInWords(last, now) : 'The autoscaler has not changed the count yet.',
    ...(lull ? [`Usage dropped ${ago(now - lull.since)}, and the count falls if that lasts five minutes.`] : []),
  ].join(' ');
}

function scalingInWords({ at, from, to, wanted, readings }: Scaling, now: number): string {
  const reasons = readings.map(
    ({ resource, percent, target, tasks }) =>
      `${resource === 'cpu' ? 'CPU' : resource} was at ${percent}% on ${counted(tasks, 'task')}, for a target of ${target}%`,
  );
  const asked = reasons.length > 0 && wanted !== to ? ` That asked for ${wanted}.` : '';
  return `Scaled from ${from} to ${counted(to, 'replica')} ${ago(now - at)}: ${reasons.join(', and ') || 'it was out of bounds'}.${asked}`;
}
