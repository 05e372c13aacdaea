import { sum } from '../../../core/util/collections.ts';
import { MEMORY_MB } from '../../../infra/aws/functions.ts';
import { graphOf } from '../../infra/deployment.ts';
import { type Calls, idleMetrics } from '../sim/idle-calls.ts';

const HOURS_A_MONTH = 730;

/** Dollars a million in us-east-1, with Lambda on arm64. */
const PRICE = { read: 0.125, write: 0.625, standard: 0.4, fifo: 0.5, invocation: 0.2, gigabyteSecond: 13.3334 };

/** Dollars a month for each. */
const MONTHLY_PRICE = { alarm: 0.1, metric: 0.3 };

/** Lambda gives a function a whole core at 1,769 MB, and a share of one below that. */
const slowdownAt = (memoryMb: number): number => Math.max(1, 1769 / memoryMb);

/** Assumed to be 30 ms at 1 GB. Less memory stretches its CPU time, put above what `npm run bench -- lambda` finds. */
const HEARTBEAT_CPU_MS = 6;
const HEARTBEAT_MS = 30 + HEARTBEAT_CPU_MS * (slowdownAt(MEMORY_MB.Api) - slowdownAt(1024));

/** Assumed: Lambda keeps five long polls of 20 s open, and each timer is sent, received and deleted. */
const workQueueCalls = (timers: number): number => 5 * 180 + 3 * timers;

interface Line {
  name: string;
  hourly: number;
  perMillion: number;
}

function invocations(what: string, hourly: number, ms: number, memoryMb: number): Line {
  const perMillion = PRICE.invocation + (PRICE.gigabyteSecond * ms * memoryMb) / 1000 / 1024;
  return { name: `${what}, taken as ${Number(ms.toFixed(1))} ms at ${memoryMb} MB`, hourly, perMillion };
}

export function linesOf(calls: Calls): Line[] {
  return [
    invocations('Heartbeats', calls.heartbeats, HEARTBEAT_MS, MEMORY_MB.Api),
    invocations('Queue credentials', calls.otherCalls, 300, MEMORY_MB.Api),
    invocations("Calls through a manager's socket", calls.socketCalls, 50, MEMORY_MB.Api),
    invocations('Timers', calls.timers, 100, MEMORY_MB.Work),
    invocations('Sweeps', calls.sweeps, 300, MEMORY_MB.Sweep),
    { name: 'Read units', hourly: calls.reads, perMillion: PRICE.read },
    { name: 'Write units', hourly: calls.writes, perMillion: PRICE.write },
    { name: "Polls of nodes' queues", hourly: calls.polls, perMillion: PRICE.fifo },
    { name: '`Work` queue calls (assumed)', hourly: workQueueCalls(calls.timers), perMillion: PRICE.standard },
  ];
}

export function monthlyUsage(calls: Calls): number {
  return sum(linesOf(calls), ({ hourly, perMillion }) => (hourly * HOURS_A_MONTH * perMillion) / 1e6);
}

/** What a deployment pays for by the month, however little it does. */
export async function standingCharges(): Promise<{ name: string; count: number; dollars: number }[]> {
  const { resources } = await graphOf('production');
  const alarms = resources.filter(({ type }) => type.endsWith(':MetricAlarm')).length;
  const metrics = (await idleMetrics()).length;
  return [
    { name: `Alarms, at $${MONTHLY_PRICE.alarm.toFixed(2)}`, count: alarms, dollars: alarms * MONTHLY_PRICE.alarm },
    {
      name: `Metrics, at $${MONTHLY_PRICE.metric.toFixed(2)}`,
      count: metrics,
      dollars: metrics * MONTHLY_PRICE.metric,
    },
  ];
}

/** Assumed: the time that a call to the API spends waiting for the tables. */
const WAITING_MS = 50;

/** Dollars for calls that only read. `ms` is their CPU time on a whole core. */
export function priceOfReading({ calls, ms, reads }: { calls: number; ms: number; reads: number }): number {
  const { perMillion } = invocations('', calls, WAITING_MS + (ms / calls) * slowdownAt(MEMORY_MB.Api), MEMORY_MB.Api);
  return (calls * perMillion + reads * PRICE.read) / 1e6;
}

/** Assumed: the time that a poll of logs waits for the nodes. */
const LOG_POLL_MS = 300;

/** Each node's message is sent, received and deleted. */
export function priceOfLogPoll(used: Record<'nodes' | 'nodeCalls' | 'reads' | 'writes', number>): number {
  const call = (ms: number): number => invocations('', 1, ms, MEMORY_MB.Api).perMillion;
  const calls = call(LOG_POLL_MS) + used.nodeCalls * call(WAITING_MS);
  return (calls + 3 * used.nodes * PRICE.fifo + used.reads * PRICE.read + used.writes * PRICE.write) / 1e6;
}
