import { OPTION_PREFIX } from '../../core/driver/options.ts';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import type { Refusal } from './refusal.ts';
import type { Rule } from './rules.ts';

export type Labels = Record<string, string> | undefined;

/** Starling, the engine and their clients act on these. */
const RESERVED = /^(starling|com\.docker\.(swarm|stack|compose))(\.|$)/i;

export const OPEN_SERVICE_LABELS = [
  'com.docker.stack.image',
  'starling.autoscale.min',
  'starling.autoscale.max',
  'starling.autoscale.cpu',
  'starling.autoscale.memory',
  'starling.cron',
  'starling.cron.timezone',
  'starling.cron.overlap',
  'starling.ingress',
  'starling.on-disconnect',
  'starling.rebalance',
];

/** Any label but a reserved one. The stack's label is allowed here, and its value is judged with the names. */
export const labels =
  (...allowed: string[]): Rule =>
  (map, field) =>
    Object.keys(map ?? {})
      .filter((label) => RESERVED.test(label) && label !== STACK_LABEL && !allowed.includes(label))
      .map((label): Refusal => ({ field: `${field}.${label}`, right: 'label.reserved' }));

export const optionLabel = (name: string): string => OPTION_PREFIX + name;

export const stackIn = (map: Labels): string | undefined => map?.[STACK_LABEL];
