import type { Placement } from '../../core/engine/service-spec.ts';
import { groupBy, unique } from '../../core/util/collections.ts';
import { localDataOf } from '../swarm/local-data.ts';
import { hostnameOf, type Snapshot, type SwarmService } from '../swarm/snapshot.ts';

export interface Tie {
  service: SwarmService;
  placement: Pick<Placement, 'Constraints' | 'MaxReplicas'>;
}

/**
 * Placements that stop Swarm from starting a drained node's tasks elsewhere, without their data. Swarm restarts no task
 * for a change of placement that its node still meets.
 */
export function tiesFor(swarm: Snapshot, nodeId: string): Tie[] {
  return localDataOf(swarm).flatMap(({ service, holders }): Tie[] => {
    const { Mode, TaskTemplate } = service.Spec;
    if (Mode?.Global || Mode?.GlobalJob || !holders.some((holder) => holder.nodeId === nodeId)) return [];
    const homes = groupBy(holders, (holder) => holder.nodeId);
    const { Constraints = [], MaxReplicas } = TaskTemplate?.Placement ?? {};
    const [own, strangers] = [
      swarm.nodes.find(({ ID }) => ID === nodeId),
      swarm.nodes.filter(({ ID }) => !homes.has(ID)),
    ];
    if (own && homes.size === 1) {
      return [{ service, placement: { Constraints: unique([...Constraints, `node.hostname==${hostnameOf(own)}`]) } }];
    }
    // A host that once left and joined again is listed twice, under one name.
    const names = strangers.map(hostnameOf).filter((name) => !holders.some(({ hostname }) => hostname === name));
    // The other hosts must take no more tasks either, or two would write to one volume.
    const fewest = Math.min(...[...homes.values()].map((tasks) => tasks.length), MaxReplicas || Infinity);
    const barred = names.map((name) => `node.hostname!=${name}`);
    return [{ service, placement: { Constraints: unique([...Constraints, ...barred]), MaxReplicas: fewest } }];
  });
}
