import { compileConstraints } from '../../core/engine/constraints.ts';
import { DEFAULT_STOP_GRACE_NANOS } from '../../core/engine/service-spec.ts';
import { isTerminal } from '../../core/engine/task-state.ts';
import { sum, unique } from '../../core/util/collections.ts';
import { factsOf } from '../import/hosts.ts';
import { localDataOf, sharedSourcesOf } from '../swarm/local-data.ts';
import { hostnameOf, type Snapshot, type SwarmNode, type SwarmService, type SwarmTask } from '../swarm/snapshot.ts';
import { printable } from '../terminal/printable.ts';
import { table } from '../terminal/table.ts';
import type { Departure } from './order.ts';

/** From a host's last container in Swarm to its first in Starling, with room to spare. */
const CHANGE_OVER_SECONDS = 20;

const liveTasks = ({ tasks }: Snapshot): SwarmTask[] => tasks.filter(({ Status }) => !isTerminal(Status.State));

/** The longest that Swarm lets a task on the node take to stop. */
export function graceSecondsOn(swarm: Snapshot, node: SwarmNode): number {
  const graces = liveTasks(swarm)
    .filter(({ NodeID }) => NodeID === node.ID)
    .map(({ Spec }) => Spec.ContainerSpec?.StopGracePeriod ?? DEFAULT_STOP_GRACE_NANOS);
  return Math.ceil(Math.max(0, ...graces) / 1e9);
}

/** What the move will do to each service that runs, for a person to read before it starts. */
export function forecast(swarm: Snapshot, departures: Departure[]): string {
  const moving = departures.map(({ node }) => node);
  const active = swarm.nodes.filter(({ Status, Spec }) => Status.State === 'ready' && Spec.Availability === 'active');
  const secondsFor = (node: SwarmNode): number => CHANGE_OVER_SECONDS + graceSecondsOn(swarm, node);
  const holding = new Set(localDataOf(swarm).map(({ service }) => service.ID));

  function effectOn({ ID, Spec }: SwarmService): string | undefined {
    const tasks = liveTasks(swarm).filter(({ ServiceID, NodeID }) => ServiceID === ID && NodeID);
    if (tasks.length === 0) return undefined;
    if (sharedSourcesOf(Spec.TaskTemplate).length > 0) {
      return 'has a shared volume, so it starts in Starling only after "starling pin lift"';
    }
    const isAllowed = compileConstraints(Spec.TaskTemplate?.Placement?.Constraints);
    const runsOn = (node: SwarmNode): boolean => tasks.some(({ NodeID }) => NodeID === node.ID);
    const hosts = swarm.nodes.filter(
      (node) => runsOn(node) || (!holding.has(ID) && active.includes(node) && isAllowed(factsOf(node))),
    );
    const [going, staying] = [moving.filter((node) => hosts.includes(node)), hosts.filter((n) => !moving.includes(n))];
    if (going.length === 0) return 'stays in Swarm, out of reach of the hosts that move';
    const longest = Math.max(...going.map(secondsFor));
    if (hosts.length === 1) return `down for about ${longest} s, while ${namesOf(going)} moves`;
    const until = staying.length > 0 ? `until you move ${namesOf(staying)}` : `for about ${sum(moving, secondsFor)} s`;
    if (!holding.has(ID) && !Spec.Mode?.Global) return `split, with all its replicas in each cluster, ${until}`;
    return `split ${until}, and down on each host for about ${longest} s`;
  }

  const rows = swarm.services.flatMap((service) => {
    const effect = effectOn(service);
    return effect ? [[printable(service.Spec.Name), effect]] : [];
  });
  const last = departures.find(({ as }) => as === 'last manager');
  return [
    `Hosts move in this order: ${departures.map(({ node, as }) => `${namesOf([node])} (${as})`).join(', ')}.`,
    ...(rows.length > 0 ? ['', table([['SERVICE', 'DURING THE MOVE'], ...rows.sort()]), ''] : []),
    "Tasks in one cluster cannot reach those in the other, and a host's published ports lead only to its own cluster.",
    ...(last ? [`When ${namesOf([last.node])} leaves, the Swarm ends, and all that was not imported is lost.`] : []),
  ].join('\n');
}

const namesOf = (nodes: SwarmNode[]): string => printable(unique(nodes.map(hostnameOf)).join(', '));
