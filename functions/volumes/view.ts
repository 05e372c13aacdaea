import type { VolumeReply } from '../../core/engine/replies.ts';
import { isBefore } from '../../core/engine/task-state.ts';
import { isDefined, unique } from '../../core/util/collections.ts';
import { metaOf, timeOf } from '../http/views.ts';
import { type Store, values } from '../store/store.ts';
import type { Task } from '../tasks/records.ts';
import { troubleOf } from './access.ts';
import { type Volume, volumes } from './records.ts';

export function volumeView(volume: Volume): VolumeReply {
  const { created, deleting } = volume;
  const trouble = troubleOf(volume);
  return {
    Name: volume.name,
    Driver: volume.driver,
    Mountpoint: '',
    CreatedAt: timeOf(volume.createdAt),
    Labels: volume.labels,
    Options: volume.options,
    Scope: 'global',
    Status: trouble || deleting ? { Error: trouble, Deleting: deleting } : undefined,
    ClusterVolume: {
      ...metaOf(volume),
      Spec: volume.spec,
      Info: created && {
        CapacityBytes: created.capacityBytes,
        VolumeContext: created.volumeContext,
        VolumeID: created.volumeId,
        AccessibleTopology: created.accessibleTopology,
      },
      PublishStatus: Object.entries(volume.publications).map(([NodeID, { state, publishContext }]) => ({
        NodeID,
        State: state,
        PublishContext: publishContext,
      })),
    },
  };
}

/** A node knows nothing of a volume until it is attached, so what delays that is added when the task is shown. */
export async function withVolumeTrouble(store: Store, tasks: Task[]): Promise<Task[]> {
  const awaited = (task: Task): string[] =>
    isBefore(task.status.state, 'ready') ? (task.volumes ?? []).map(({ id }) => id) : [];
  const found = await store.getMany(unique(tasks.flatMap(awaited)).map(volumes.at));
  const byId = new Map(values(found.filter(isDefined)).map((volume) => [volume.id, volume]));
  return tasks.map((task) => {
    const [error] = awaited(task).flatMap((id) => {
      const volume = byId.get(id);
      const trouble = volume && troubleOf(volume, task.nodeId);
      return trouble ? `volume ${volume.name}: ${trouble}` : [];
    });
    return error ? { ...task, status: { ...task.status, error } } : task;
  });
}
