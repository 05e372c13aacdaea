import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import type { Gauge, UsageSample } from '../../core/protocol/summaries/services.ts';
import { isDefined, sum, unique } from '../../core/util/collections.ts';
import { timeOf } from '../http/views.ts';
import { readUsage } from '../nodes/usage.ts';
import type { ServicesContext } from '../services/context.ts';
import type { Service } from '../services/records.ts';
import type { Task } from '../tasks/records.ts';
import { readPageOfTasks } from './tasks.ts';

const NANOS_PER_MILLI = 1e6;

function gaugeOf(figures: (number | undefined)[], reserved: number | undefined, limit: number | undefined): Gauge {
  const known = figures.filter(isDefined);
  const measured = known.length > 0 && {
    Mean: Math.round(sum(known, (figure) => figure) / known.length),
    Peak: Math.max(...known),
  };
  return { ...measured, Reserved: reserved || undefined, Limit: limit || undefined };
}

async function readSample(
  context: ServicesContext,
  tasks: Task[],
  { Resources: { Reservations, Limits } = {} }: TaskTemplate = {},
): Promise<Omit<UsageSample, 'IsPartial'>> {
  const running = tasks.filter(({ status }) => status.state === 'running');
  const usage = await readUsage(context, unique(running.flatMap(({ nodeId }) => nodeId ?? [])));
  const fresh = running.map(usage.ofTask).flatMap((each) => (each.state === 'fresh' ? each.figures : []));
  const cpus = fresh.map(({ milliCpus }) => milliCpus && milliCpus * NANOS_PER_MILLI);
  const bytes = fresh.map(({ memoryBytes }) => memoryBytes);
  return {
    At: timeOf(context.clock.now()),
    Sampled: running.length,
    Measured: fresh.length,
    NanoCPUs: gaugeOf(cpus, Reservations?.NanoCPUs, Limits?.NanoCPUs),
    MemoryBytes: gaugeOf(bytes, Reservations?.MemoryBytes, Limits?.MemoryBytes),
  };
}

export async function readServiceUsage(context: ServicesContext, service: Service): Promise<UsageSample> {
  const { tasks, pages } = await readPageOfTasks(context, service, { page: 1, short: false });
  return { ...(await readSample(context, tasks, service.spec.TaskTemplate)), IsPartial: pages > 1 };
}

export async function readTaskUsage(context: ServicesContext, task: Task): Promise<UsageSample> {
  const { template } = (await context.revisions.load([task]))(task);
  return { ...(await readSample(context, [task], template)), IsPartial: false };
}
