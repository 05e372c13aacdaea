import { expect, test } from 'vitest';
import { decideSchedule } from '../../../functions/schedules/decide.ts';
import { rescheduled } from '../../../functions/services/on-demand.ts';
import type { Service } from '../../../functions/services/records.ts';

const iso = (time: number) => new Date(time).toISOString();

function jobAt(created: string, expression: string, timezone = 'UTC'): Service {
  const Labels = { 'starling.cron': expression, 'starling.cron.timezone': timezone };
  const createdAt = Date.parse(created);
  return rescheduled(undefined, { spec: { Mode: { GlobalJob: {} }, Labels }, run: 0, createdAt } as Service, createdAt);
}

/** Looks twice every five minutes, as repeated deliveries would. */
function firings(from: string, hours: number, expression: string, timezone: string): string {
  let job = jobAt(from, expression, timezone);
  const fired: string[] = [];
  for (let look = 0; look <= hours * 24; look++) {
    const now = Date.parse(from) + Math.floor(look / 2) * 300_000;
    const decision = decideSchedule(job, 'resting', now);
    job = decision.job;
    if (decision.fires) fired.push(iso(now).slice(11, 16));
  }
  expect(job.schedule.missed).toBeUndefined();
  return fired.join(' ');
}

test.each([
  ['a skipped time runs as the clocks jump', '30 2 * * *', 'America/New_York', '2025-03-09T05:00Z', 27, '07:00 06:30'],
  ['a repeated time runs the first time', '30 1 * * *', 'America/New_York', '2025-11-02T04:00Z', 27, '05:30 06:30'],
  ['so it does east of Greenwich', '30 2 * * *', 'Europe/Berlin', '2025-10-25T23:00Z', 27, '00:30 01:30'],
  [
    'an interval crosses the gap',
    '*/30 * * * *',
    'America/New_York',
    '2025-03-09T06:00Z',
    2,
    '06:30 07:00 07:30 08:00',
  ],
  ['and the repeated hour', '*/30 * * * *', 'America/New_York', '2025-11-02T05:00Z', 2, '05:30 06:00 06:30 07:00'],
])('daylight saving: %s', (_, expression, timezone, from, hours, expected) => {
  expect(firings(from, hours, expression, timezone)).toBe(expected);
});

test.each([
  ['* * * * * *', '2035-06-01T10:20:30.500Z', '2035-06-01T10:20:30.000Z', true],
  ['0,1,7 3 * * *', '2025-02-01T03:06:00.000Z', '2025-02-01T03:01:00.000Z', true],
  ['@daily', '2025-03-01T01:00:00.000Z', '2025-03-01T00:00:00.000Z', true],
  ['@daily', '2025-03-01T01:00:01.000Z', '2025-03-01T00:00:00.000Z', false],
])('after an outage, %s at %s has only the tick of %s, which runs: %s', (expression, now, tick, runs) => {
  const before = jobAt('2025-01-01T00:00Z', expression);
  const { job, fires } = decideSchedule(before, 'resting', Date.parse(now));
  expect([iso(job.schedule.lastTick), fires]).toEqual([tick, runs]);
  expect(job.schedule.missed.from).toBe(before.schedule.nextAt);
  expect(decideSchedule(job, 'resting', Date.parse(now))).toEqual({ job, fires: false });
});

test('an edit by a process whose clock is behind gives no tick from before the job was created', () => {
  const before = jobAt('2025-01-01T00:00:01Z', '@daily');
  const { spec } = jobAt('2025-01-01T00:00:01Z', '@hourly');
  const after = rescheduled(before, { ...before, spec }, Date.parse('2024-12-31T23:59:59Z'));
  expect(iso(after.schedule.nextAt)).toBe('2025-01-01T01:00:00.000Z');
});
