import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { isJob, modeOf } from './mode.ts';
import { type CronPolicy, ticksOf } from './policy/cron.ts';
import { policyOf } from './policy/policy.ts';
import type { Service } from './records.ts';

// Writing an ordinary job runs it. A scheduled job runs on demand instead: at a tick, or for `starling run`.

export function cronOf(spec: ServiceSpec): CronPolicy | undefined {
  return isJob(modeOf(spec)) ? policyOf(spec.Labels).cron : undefined;
}

/** The write that adds a schedule starts no run, and nor does the one that takes it away. */
export function isWrittenWithoutRun(current: Service | undefined, spec: ServiceSpec): boolean {
  return current?.schedule !== undefined || cronOf(spec) !== undefined;
}

export const isResting = ({ onDemand }: Service): boolean => onDemand?.resting === true;

/** How many tasks a replicated job's present run has, whatever its spec has said since. */
export function sizeOfRun({ onDemand, spec }: Service): NonNullable<ServiceSpec['Mode']>['ReplicatedJob'] {
  return onDemand?.size ?? spec.Mode?.ReplicatedJob;
}

/** Gives a job that a user has written the schedule of its new spec. Its run stays as it was. */
export function rescheduled(before: Service | undefined, after: Service, now: number): Service {
  const onDemand = before ? (before.onDemand ?? { size: sizeOfRun(before) }) : { resting: true as const };
  const cron = cronOf(after.spec);
  if (!cron) return { ...after, onDemand, schedule: undefined };

  const kept = before?.schedule;
  const old = before && cronOf(before.spec);
  // A tick that is due just now must survive a redeploy.
  if (kept && old?.expression === cron.expression && old.timezone === cron.timezone) return { ...after, onDemand };
  // This process's clock may be behind that of the one that fired the last tick, or created the job.
  const nextAt = ticksOf(cron)(Math.max(now, kept?.lastTick ?? after.createdAt));
  return { ...after, onDemand, schedule: { ...kept, nextAt } };
}
