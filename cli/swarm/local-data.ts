import type { Mount } from '../../core/engine/container-spec.ts';
import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import { isTerminal } from '../../core/engine/task-state.ts';
import { groupBy, unique } from '../../core/util/collections.ts';
import { isLocalVolume } from '../../functions/upkeep/local-data.ts';
import { hostnameOf, type Snapshot, type SwarmService, type SwarmTask } from './snapshot.ts';

/** Sockets, devices and the kernel's files, which every host has its own of, and which keep nothing. */
const NOT_DATA = /\.sock$|^\/(dev|proc|sys|run|var\/run)(\/|$)|^\/etc\/(localtime|timezone)$/;

export interface Holder {
  /** Absent for a global service. */
  slot?: number;
  /** The ID of its node in the Swarm. */
  nodeId: string;
  /** Absent if the node has been removed from the Swarm. */
  hostname?: string;
  /** Swarm has not seen the task there end. */
  isRunning: boolean;
}

/**
 * A service that keeps data on its hosts. If one of them is drained, Swarm starts a replicated service's task on
 * another, with an empty volume. So stop the service, or tie it to its host, before a drain.
 */
export interface LocalData {
  service: SwarmService;
  /** The names of its local volumes, and the paths that it can write to. */
  sources: string[];
  /** Where each slot last ran. It is empty if Swarm remembers no task, as after scaling to 0. */
  holders: Holder[];
  /** Hosts where an earlier task of a slot ran, which may hold older data. */
  earlierHosts: string[];
}

/** An anonymous volume does not count, since Swarm too gives each task a new one. */
function dataSourcesOf(template: TaskTemplate | undefined): string[] {
  const holdsData = (mount: Mount): boolean =>
    (mount.Type || 'bind') === 'bind' ? !mount.ReadOnly && !NOT_DATA.test(mount.Source ?? '') : isLocalVolume(mount);
  return unique((template?.ContainerSpec?.Mounts ?? []).filter(holdsData).flatMap(({ Source }) => Source || []));
}

/** The volumes on a share or from a plugin that it can write to. Swarm can reach these from any of its hosts. */
export function sharedSourcesOf(template: TaskTemplate | undefined): string[] {
  const isShared = (mount: Mount): boolean => mount.Type === 'volume' && !mount.ReadOnly && !isLocalVolume(mount);
  const shared = (template?.ContainerSpec?.Mounts ?? []).filter(isShared);
  return unique(shared.flatMap(({ Source, Target }) => Source || Target || []));
}

/** Which services hold data, and on which hosts. */
export function localDataOf({ services, tasks, nodes }: Pick<Snapshot, 'services' | 'tasks' | 'nodes'>): LocalData[] {
  const names = new Map(nodes.map((node) => [node.ID, hostnameOf(node)]));
  const started = groupBy(tasks.filter(hasStarted), (task) => task.ServiceID);
  return services.flatMap((service) => {
    const sources = dataSourcesOf(service.Spec.TaskTemplate);
    if (sources.length === 0) return [];
    const own = (started.get(service.ID) ?? []).toSorted((a, b) => Date.parse(a.CreatedAt) - Date.parse(b.CreatedAt));
    const { Global, GlobalJob } = service.Spec.Mode ?? {};
    const slotOf = (task: SwarmTask): number | undefined => (Global || GlobalJob ? undefined : (task.Slot ?? 0));
    const holders = [...groupBy(own, (task) => slotOf(task) ?? task.NodeID).values()]
      .flatMap((history) => history.findLast(isRunning) ?? history.slice(-1))
      .map((task): Holder => {
        const nodeId = task.NodeID ?? '';
        return { slot: slotOf(task), nodeId, hostname: names.get(nodeId), isRunning: isRunning(task) };
      })
      .sort((a, b) => (a.slot ?? 0) - (b.slot ?? 0) || a.nodeId.localeCompare(b.nodeId));
    const earlier = own.filter((task) => !holders.some(({ nodeId }) => nodeId === task.NodeID));
    return [
      {
        service,
        sources,
        holders,
        earlierHosts: unique(earlier.flatMap((task) => names.get(task.NodeID ?? '') ?? [])),
      },
    ];
  });
}

const isRunning = (task: SwarmTask): boolean => !isTerminal(task.Status.State);

/** A task that was rejected, or is only prepared, has written nothing. */
function hasStarted({ NodeID, Status: { State, ContainerStatus } }: SwarmTask): boolean {
  if (!NodeID || State === 'rejected') return false;
  return State === 'starting' || State === 'running' || (isTerminal(State) && Boolean(ContainerStatus?.ContainerID));
}
