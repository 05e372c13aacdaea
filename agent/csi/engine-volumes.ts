import type { Contribution, Dependency } from '../contracts/dependency.ts';
import { containerSpecOf, type Task, TaskFailure } from '../contracts/task.ts';
import { type Engine, tolerate } from '../engine/engine.ts';
import type { VolumeUsers } from './volume-keeper.ts';
import type { ReadyVolume, VolumeManager } from './volume-manager.ts';

const NOT_FOUND = 404;
const NOT_RUNNING = 409;

const labelOf = (volumeId: string): string => `starling.volume.${volumeId}`;

/** Gives containers their cluster volumes, and a label for each. */
export function volumeDependency(volumes: VolumeManager): Dependency {
  return {
    prepare: async (task, signal) => volumeContribution(task, await volumes.acquire(task, signal)),
    // After a reboot the mount has gone, and a container started then would write to the node's own disk.
    confirm: (task, signal) => volumes.acquire(task, signal).then(() => ({})),
    async restore(task, signal) {
      volumes.checkRerun(task);
      await volumes.acquire(task, signal);
    },
    release: async (task) => volumes.release(task),
  };
}

/** Finds containers by those labels. */
export class EngineVolumeUsers implements VolumeUsers {
  readonly #engine: Engine;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** Without `all`, the engine lists those that run, are paused or are restarting. */
  async running(volumeId: string, signal: AbortSignal): Promise<string[]> {
    const filters = { label: [labelOf(volumeId)] };
    const listed = await this.#engine.call((docker, abortSignal) => docker.listContainers({ filters, abortSignal }), {
      signal,
    });
    return listed.map(({ Id }) => Id);
  }

  async kill(containerId: string, signal: AbortSignal): Promise<void> {
    await this.#engine
      .call((docker, abortSignal) => docker.getContainer(containerId).kill({ abortSignal }), { signal })
      .catch(tolerate(NOT_FOUND, NOT_RUNNING));
  }
}

/** A bind, or a device, for each cluster mount of the task. */
export function volumeContribution(task: Task, ready: ReadyVolume[]): Contribution {
  const wanted = (containerSpecOf(task).Mounts ?? []).filter(({ Type }) => Type?.toLowerCase() === 'cluster');
  const granted = wanted.map(({ Target = '', ReadOnly }) => {
    const volume = ready.find(({ target }) => target === Target);
    if (volume === undefined) throw new TaskFailure(`no cluster volume was assigned for the mount at ${Target}`);
    return { ...volume, isReadOnly: volume.isReadOnly || ReadOnly === true };
  });
  return {
    labels: Object.fromEntries(granted.map(({ id }) => [labelOf(id), ''])),
    mounts: granted
      .filter(({ isBlock }) => !isBlock)
      .map(({ path, target, isReadOnly }) => ({ Type: 'bind', Source: path, Target: target, ReadOnly: isReadOnly })),
    devices: granted
      .filter(({ isBlock }) => isBlock)
      .map(({ path, target, isReadOnly }) => ({
        PathOnHost: path,
        PathInContainer: target,
        CgroupPermissions: isReadOnly ? 'r' : 'rw',
      })),
  };
}
