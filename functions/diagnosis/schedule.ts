import { hasError, type Problem, type ScheduleStatus } from '../../core/protocol/diagnosis.ts';
import { counted } from '../../core/util/units.ts';
import { timeOf } from '../http/views.ts';
import { cronOf, isResting } from '../services/on-demand.ts';
import type { Service } from '../services/records.ts';
import type { ServiceState } from './state.ts';
import { ago } from './task.ts';

const MISS_MEMORY_MS = 24 * 3600_000;

export function scheduleOf(job: Service): ScheduleStatus | undefined {
  const cron = job.schedule && cronOf(job.spec);
  if (!job.schedule || !cron) return undefined;
  const { nextAt, last, skipped, missed } = job.schedule;
  return {
    Name: job.spec.Name ?? '',
    Cron: cron.expression,
    Timezone: cron.timezone,
    NextAt: timeOf(nextAt),
    RunningSince: isResting(job) ? undefined : timeOf(job.runStartedAt),
    Last: last && { Result: last.result, StartedAt: timeOf(last.startedAt), EndedAt: timeOf(last.endedAt) },
    Skipped: skipped && { Count: skipped.count, LastAt: timeOf(skipped.at) },
    Missed: missed && { From: timeOf(missed.from), Until: timeOf(missed.at) },
  };
}

/** A failed run stays an error until another has ended. `explained` is what the present run's tasks show. */
export function ofSchedule({ service: { schedule, spec, run }, now }: ServiceState, explained: Problem[]): Problem[] {
  const { last, skipped, missed } = schedule ?? {};
  const runIt = `\`starling run ${spec.Name}\``;
  const problems: Problem[] = [];
  if (last?.result === 'failed' && !hasError(explained)) {
    const Cause = `The job's last run failed ${ago(now - last.endedAt)}.`;
    problems.push({ Kind: 'run-failed', Severity: 'error', Cause, Fix: `To try again, run ${runIt}.` });
  }
  if (skipped && skipped.run === run) {
    const Cause = `The schedule skipped ${counted(skipped.count, 'tick')}, since the job was still running.`;
    const Fix = 'Run it less often, or set the label starling.cron.overlap=replace.';
    problems.push({ Kind: 'tick-skipped', Severity: 'notice', Cause, Fix });
  }
  if (missed && now - missed.at < MISS_MEMORY_MS) {
    const Cause = `The schedule missed one tick or more in an outage that ended ${ago(now - missed.at)}.`;
    problems.push({ Kind: 'tick-missed', Severity: 'notice', Cause, Fix: `To make up for it, run ${runIt}.` });
  }
  return problems;
}
