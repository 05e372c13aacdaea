import type { ScheduleStatus } from '../../core/protocol/diagnosis.ts';

/** In the schedule's own zone, where its expression is read. Swedish dates are ISO dates. */
const localTime = (time: string, timeZone: string): string => new Date(time).toLocaleString('sv', { timeZone });

/** The expression, the last result and the next time. */
export function scheduleCells({ Cron, Timezone, NextAt, RunningSince, Last }: ScheduleStatus): string[] {
  const last = Last ? `${Last.Result} ${localTime(Last.EndedAt, Timezone)}` : 'has not run';
  const running = Last ? `running; last ${Last.Result}` : 'running';
  return [Cron, RunningSince ? running : last, `next ${localTime(NextAt, Timezone)} ${Timezone}`];
}
