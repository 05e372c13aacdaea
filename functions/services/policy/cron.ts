import { Cron } from 'croner';
import { z } from 'zod';
import { messageOf } from '../../../core/util/log.ts';
import { isJob, modeOf } from '../mode.ts';
import type { Setting } from './setting.ts';

const LABEL = 'starling.cron';
const TIMEZONE = `${LABEL}.timezone`;
const OVERLAP = `${LABEL}.overlap`;

const AN_EXPRESSION = 'a cron expression such as "30 2 * * *" or "@daily"';
const LONGEST_EXPRESSION = 256;

export interface CronPolicy {
  expression: string;
  timezone: string;
  /** What a tick does while the last run is still under way. */
  overlap: 'skip' | 'replace';
}

/** Gives the first tick after a time, or infinity if there is none. */
export function ticksOf({ expression, timezone }: Omit<CronPolicy, 'overlap'>): (after: number) => number {
  const cron = new Cron(expression, { timezone, mode: '5-or-6-parts' });
  return (after) => cron.nextRun(new Date(after))?.getTime() ?? Infinity;
}

function faultIn(expression: string): string | undefined {
  if (expression.length > LONGEST_EXPRESSION) return `${AN_EXPRESSION}, of at most ${LONGEST_EXPRESSION} characters`;
  // The library would take this for a single date.
  if (expression.includes(':')) return AN_EXPRESSION;
  try {
    return ticksOf({ expression, timezone: 'UTC' })(0) === Infinity ? 'a schedule whose day exists' : undefined;
  } catch (error) {
    return `${AN_EXPRESSION} (${messageOf(error).replace(/^CronPattern: /, '')})`;
  }
}

function isTimezone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone }));
  } catch {
    return false;
  }
}

/** When a job runs. */
export const cron: Setting<CronPolicy> = {
  stem: LABEL,
  labels: [LABEL, TIMEZONE, OVERLAP],
  schema: z
    .object({
      [LABEL]: z.string(AN_EXPRESSION).superRefine((expression, context) => {
        const fault = faultIn(expression);
        if (fault) context.addIssue(fault);
      }),
      [TIMEZONE]: z.string().refine(isTimezone, 'a time zone such as Europe/Berlin').default('UTC'),
      [OVERLAP]: z.enum(['skip', 'replace'], 'skip or replace').default('skip'),
    })
    .transform((labels) => ({ expression: labels[LABEL], timezone: labels[TIMEZONE], overlap: labels[OVERLAP] })),
  clash: (_, spec) =>
    isJob(modeOf(spec))
      ? undefined
      : `only a job can have the label ${LABEL}; create the service with --mode replicated-job, or set deploy.mode`,
};
