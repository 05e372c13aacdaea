import type { AssignedVolume, TaskVolume } from '../../core/protocol/volumes.ts';
import { isDefined } from '../../core/util/collections.ts';
import { messageOf } from '../../core/util/log.ts';
import { containerSpecOf, type Task, TaskFailure } from '../contracts/task.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import type { Scope } from '../runtime/scope.ts';
import type { StateStore } from '../runtime/state-store.ts';
import { Latch, unlessAborted } from '../runtime/waiting.ts';
import { driverName } from './plugins.ts';
import { type KeeperPorts, VolumeKeeper } from './volume-keeper.ts';
import { type Begun, begunFor, loadVolumes, saveVolumes } from './volume-records.ts';

const TASK_PATIENCE_MS = 5 * 60_000;
const CLEAR_PATIENCE_MS = 60_000;
const SINGLE_WRITER_MODES = ['SINGLE_NODE_WRITER', 'MULTI_NODE_SINGLE_WRITER'];

export interface ManagerPorts extends Pick<KeeperPorts, 'plugins' | 'users' | 'report'> {
  store: StateStore;
}

/** A cluster volume that is published on this node. */
export interface ReadyVolume extends TaskVolume {
  /** On the host. */
  path: string;
  isBlock: boolean;
  isReadOnly: boolean;
}

interface Wait {
  deadline: number;
  /** The problem that the task's status already shows. */
  told?: string;
}

/** Owns the node's cluster volumes: a keeper for each, their records on disk, and the tasks that wait for them. */
export class VolumeManager {
  readonly #scope: Scope;
  readonly #ports: ManagerPorts;
  readonly #keepers = new Map<string, VolumeKeeper>();
  readonly #waits = new Map<string, Wait>();
  readonly #saving: Reconciler;
  #changed = new Latch();
  #listed = new Set<string>();
  /** With no records to go by, any volume in the first set may already be mounted. */
  #isUnsure = false;

  constructor(scope: Scope, ports: ManagerPorts) {
    this.#scope = scope;
    this.#ports = ports;
    this.#saving = new Reconciler(scope, 'save the volumes', () => saveVolumes(ports.store, this.#records()));
    scope.signal.addEventListener('abort', () => {
      for (const keeper of this.#keepers.values()) keeper.end();
    });
  }

  /** Call it once, before any assignment. */
  async restore(): Promise<void> {
    const records = await loadVolumes(this.#ports.store);
    this.#isUnsure = records === undefined;
    for (const begun of records ?? []) this.#launch(begun.id, begun);
  }

  /** Takes the volumes of a complete set. One that it leaves out stays as it is, but no further task gets it. */
  assign(volumes: AssignedVolume[]): void {
    for (const volume of volumes) {
      const assumed = this.#isUnsure ? begunFor(volume) : undefined;
      (this.#keepers.get(volume.id) ?? this.#launch(volume.id, assumed)).want(volume);
    }
    this.#isUnsure = false;
    this.#listed = new Set(volumes.map(({ id }) => id));
    for (const [id, keeper] of this.#keepers) {
      if (this.#listed.has(id) || keeper.begun !== undefined) continue;
      keeper.end();
      this.#keepers.delete(id);
    }
    this.#notify();
  }

  pluginCameUp(name: string): void {
    for (const keeper of this.#keepers.values()) {
      const driver = (keeper.wanted ?? keeper.begun)?.driver;
      if (driver !== undefined && driverName(driver) === driverName(name)) keeper.pluginCameUp();
    }
  }

  /**
   * Waits for all of the task's volumes, which then stay published until it releases them. It throws what the task's
   * status should show meanwhile, and `TaskFailure` when the task has waited long enough.
   */
  async acquire({ id, volumes = [] }: Task, signal: AbortSignal): Promise<ReadyVolume[]> {
    if (volumes.length === 0) return [];
    const wait = this.#waits.get(id) ?? { deadline: this.#scope.clock.now() + TASK_PATIENCE_MS };
    this.#waits.set(id, wait);
    for (;;) {
      const ready = volumes.map((volume) => this.#ready(volume));
      if (ready.every(isDefined)) {
        this.#waits.delete(id);
        for (const volume of volumes) this.#keepers.get(volume.id)?.hold(id);
        return ready;
      }
      this.#complain(
        wait,
        volumes.filter((_, at) => ready[at] === undefined),
      );
      await this.#untilChange(wait.deadline, signal);
    }
  }

  release({ id, volumes = [] }: Task): void {
    this.#waits.delete(id);
    for (const volume of volumes) this.#keepers.get(volume.id)?.release(id);
  }

  /** Throws `TaskFailure` unless the task may use its volumes again on the node's own authority. */
  checkRerun(task: Task): void {
    for (const { id, source, target } of task.volumes ?? []) {
      const wanted = this.#keepers.get(id)?.wanted;
      // How to publish it is never stored, as that may take secrets.
      if (wanted?.desired !== 'published') throw new TaskFailure(`volume ${source} must be published again`);
      const isReader = containerSpecOf(task).Mounts?.find(({ Target }) => Target === target)?.ReadOnly;
      if (!isReader && SINGLE_WRITER_MODES.includes(wanted.capability.mode)) {
        throw new TaskFailure(`volume ${source} allows one writer, which may be on another node by now`);
      }
    }
  }

  /** Unpublishes everything, for a node that has left the cluster. Says whether that was done in reasonable time. */
  async clear(): Promise<boolean> {
    const { clock, signal } = this.#scope;
    const deadline = clock.now() + CLEAR_PATIENCE_MS;
    for (const keeper of this.#keepers.values()) keeper.leave();
    while (this.#records().length > 0 && clock.now() < deadline && !signal.aborted) {
      await this.#untilChange(deadline, signal).catch(() => {});
    }
    return this.#records().length === 0;
  }

  /** After the scope has ended: resolves once nothing more will be written. */
  idle(): Promise<void> {
    return this.#saving.idle();
  }

  #ready(volume: TaskVolume): ReadyVolume | undefined {
    const { path, wanted } = this.#keepers.get(volume.id) ?? {};
    if (path === undefined || wanted === undefined || !this.#listed.has(volume.id)) return undefined;
    return { ...volume, path, isBlock: wanted.capability.mount === undefined, isReadOnly: wanted.readOnly };
  }

  /** An error is how a task's status comes to show one, so each new problem is thrown once. */
  #complain(wait: Wait, missing: TaskVolume[]): void {
    const reasons = missing.map(({ id, source }) => ({ source, problem: this.#keepers.get(id)?.problem }));
    const { source, problem } = reasons.find((reason) => reason.problem !== undefined) ?? reasons[0] ?? {};
    if (this.#scope.clock.now() >= wait.deadline) {
      const reason = problem ?? 'it was not attached to the node; see `docker volume inspect`';
      throw new TaskFailure(`volume ${source} was not ready within ${TASK_PATIENCE_MS / 60_000} minutes: ${reason}`);
    }
    if (problem === undefined || problem === wait.told) return;
    wait.told = problem;
    throw new Error(`waiting for volume ${source}: ${problem}`);
  }

  async #untilChange(deadline: number, signal: AbortSignal): Promise<void> {
    const { clock } = this.#scope;
    const cancel = clock.after(deadline - clock.now(), () => this.#notify());
    await unlessAborted(this.#changed.opened, signal).finally(cancel);
  }

  #notify(): void {
    this.#changed.open();
    this.#changed = new Latch();
  }

  #launch(id: string, begun: Begun | undefined): VolumeKeeper {
    const ports = { ...this.#ports, save: () => this.#saveNow(), changed: () => this.#notify() };
    const keeper = new VolumeKeeper(this.#scope, ports, id, begun);
    this.#keepers.set(id, keeper);
    if (!this.#scope.signal.aborted) void keeper.run();
    return keeper;
  }

  #records(): Begun[] {
    return [...this.#keepers.values()].map(({ begun }) => begun).filter(isDefined);
  }

  async #saveNow(): Promise<void> {
    if (await this.#saving.run()) return;
    throw new Error(`cannot write to the agent's data folder: ${messageOf(this.#saving.lastError)}`);
  }
}
