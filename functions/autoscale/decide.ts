import type { Usage } from '../nodes/usage.ts';
import { type AutoscalerState, replicasOf, withinBounds } from '../services/autoscaled.ts';
import { type Autoscaling, RESOURCES } from '../services/policy/autoscale.ts';
import type { Service } from '../services/records.ts';
import { isPaused, isUpdating } from '../services/runs.ts';
import type { Task } from '../tasks/records.ts';
import { recommend, type Sample } from './recommend.ts';
import { slide } from './window.ts';

/** What a program uses while it starts says nothing about its load. */
const WARM_UP_MS = 30_000;
/** A task that has run for this long should have figures. */
const OVERDUE_MS = 120_000;
/** In this time a count may double, or gain four if that is more. */
const RISE_MS = 15_000;
const RISE_STEP = 4;

export interface Look {
  service: Service;
  autoscaling: Autoscaling;
  /** Its tasks that run, and are meant to. */
  running: Pick<Task, 'id' | 'nodeId' | 'runningAt'>[];
  usage: Pick<Usage, 'ofTask'>;
  now: number;
}

/** The count that the service should have now, and what to remember. */
export function decide(look: Look): { replicas: number; state: AutoscalerState } {
  const { service, autoscaling, running, now } = look;
  const { last, window: earlier } = service.autoscaler ?? {};
  const current = replicasOf(service.spec);
  const samples = running.map((task) => sampleOf(task, look));
  const { wanted, readings } = recommend(service.spec, autoscaling, samples);

  // New replicas would run the spec that an update paused on. While one rolls, its tasks' figures are no guide to a fall.
  const isResting = last !== undefined && now - last.at < RISE_MS;
  const most = isPaused(service) || isResting ? current : Math.max(2 * current, current + RISE_STEP);
  const least = isPaused(service) || isUpdating(service) ? current : 0;
  const allowed = withinBounds(Math.min(Math.max(wanted, least), most), autoscaling);
  const { floor, window } = slide(earlier, allowed, current, now);
  const replicas = withinBounds(Math.max(allowed, floor), autoscaling);

  const scaling = { at: now, version: service.version + 1, from: current, to: replicas, wanted, readings };
  const hold = holdOf(look, samples, replicas === autoscaling.max && wanted > replicas);
  return { replicas, state: { last: replicas === current ? last : scaling, hold, window } };
}

function sampleOf(task: Look['running'][number], { usage, now }: Look): Sample {
  const measured = usage.ofTask(task);
  if (measured.state !== 'fresh' || measured.at - (task.runningAt ?? now) < WARM_UP_MS) return {};
  const { milliCpus, memoryBytes } = measured.figures;
  return { cpu: milliCpus && milliCpus * 1e6, memory: memoryBytes };
}

function holdOf(look: Look, samples: Sample[], wantsMoreThanMax: boolean): AutoscalerState['hold'] {
  const { service, autoscaling, running, now } = look;
  if (isPaused(service)) return 'paused';
  if (wantsMoreThanMax) return 'at-max';
  const targeted = RESOURCES.filter((resource) => autoscaling.targets[resource]);
  const isOverdue = running.some(
    ({ runningAt = now }, at) =>
      now - runningAt >= OVERDUE_MS && targeted.some((resource) => samples[at]?.[resource] === undefined),
  );
  return isOverdue ? 'no-metrics' : undefined;
}
