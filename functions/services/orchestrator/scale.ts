import { groupBy } from '../../../core/util/collections.ts';
import { isLive } from '../../tasks/ledger-entries.ts';
import type { Task } from '../../tasks/records.ts';

/** Adds the preferred numbers, and then the lowest that are free. */
export function scaleUp(slots: number[], replicas: number, preferred: number[] = []): number[] {
  const taken = new Set(slots);
  for (const slot of preferred) if (taken.size < replicas) taken.add(slot);
  for (let slot = 1; taken.size < replicas; slot++) taken.add(slot);
  return [...taken];
}

/** The slots to keep. Those without a node go first, and then the most crowded nodes are thinned. */
export function scaleDown(slots: number[], replicas: number, tasks: Task[]): number[] {
  const live = groupBy(tasks.filter(isLive), (task) => task.slot);
  const candidates = slots
    .map((slot) => {
      const [task, ...others] = live.get(slot) ?? [];
      const running = live.get(slot)?.some(({ status }) => status.state === 'running') ?? false;
      return { slot, running, nodeId: others.length === 0 ? task?.nodeId : undefined };
    })
    .sort((a, b) => Number(b.running) - Number(a.running) || a.slot - b.slot);

  const seenOn = new Map<string, number>();
  return candidates
    .map(({ slot, nodeId }) => {
      if (nodeId === undefined) return { slot, position: slots.length };
      const position = seenOn.get(nodeId) ?? 0;
      seenOn.set(nodeId, position + 1);
      return { slot, position };
    })
    .sort((a, b) => a.position - b.position)
    .slice(0, replicas)
    .map(({ slot }) => slot);
}
