import { deepStrictEqual, ok } from 'node:assert';
import type { Service } from '../../../functions/services/records.ts';
import { kindOf } from '../../../functions/store/partition.ts';
import type { Change } from '../../../functions/store/table.ts';
import type { Task } from '../../../functions/tasks/records.ts';
import type { Load } from '../sim/load.ts';
import { isLive, parse, type Records } from './records.ts';

/** Five minutes, less what the processes' clocks may differ by. */
const CALM_MS = 295_000;
/** By then a node's last good figures are gone. */
const BLIND_MS = 60_000;

export const countOf = ({ spec }: Service) => spec.Mode.Replicated?.Replicas;

export function boundsOf({ spec: { Labels }, removed }: Service): { min: number; max: number } | undefined {
  const [min, max] = ['min', 'max'].map((bound) => Number(Labels?.[`starling.autoscale.${bound}`]));
  return max && !removed ? { min, max } : undefined;
}

/** Holds every change of an autoscaled service's count to the rules, by the specs alone. */
export class AutoscaleChecker {
  readonly #roseAt = new Map<string, number>();

  constructor(
    private readonly records: Records,
    private readonly load: Load,
  ) {}

  afterCommit(changes: Change[]): void {
    for (const { key, before, after } of changes)
      if (kindOf(key.pk) === 'services' && before && after) this.#check(parse(before), parse(after));
  }

  #check(before: Service, after: Service): void {
    const bounds = boundsOf(after);
    if (!bounds) return;
    const [from, to, name] = [countOf(before), countOf(after), after.spec.Name];
    ok(to >= bounds.min && to <= bounds.max, `${name} is out of its bounds`);
    if (after.run !== before.run) {
      ok(to === Math.min(Math.max(from, bounds.min), bounds.max), `an update or a rollback reset the count of ${name}`);
      return;
    }
    if (to === from) return;

    const untouched = ({ previous, updateStatus, revision }: Service) => ({ previous, updateStatus, revision });
    deepStrictEqual(untouched(after), untouched(before), `the autoscaler changed more of ${name} than its count`);
    ok(!before.updateStatus?.state.endsWith('paused'), `${name} was scaled while its update was paused`);
    ok(to <= Math.max(2 * from, from + 4), `${name} rose too far at once`);
    if (to > from) this.#roseAt.set(after.id, after.updatedAt);
    else this.#checkFall(after);
  }

  #checkFall({ id, spec, updatedAt: now, createdAt }: Service): void {
    ok(now - (this.#roseAt.get(id) ?? createdAt) >= CALM_MS, `${spec.Name} fell within five minutes of a rise`);
    const isUnmeasured = (task: Task) =>
      now - Math.max(this.load.blind.get(task.nodeId) ?? now, task.runningAt ?? now) > BLIND_MS;
    const tasks = this.records.all<Task>('tasks').filter((task) => task.serviceId === id && isLive(task));
    ok(!tasks.some(isUnmeasured), `${spec.Name} fell while a task had no metrics`);
  }
}
