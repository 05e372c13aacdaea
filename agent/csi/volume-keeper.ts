import type { AssignedVolume, VolumeReport } from '../../core/protocol/volumes.ts';
import { backoff, sleep } from '../../core/util/clock.ts';
import { sameJson } from '../../core/util/collections.ts';
import { messageOf } from '../../core/util/log.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import { logFailure, type Scope } from '../runtime/scope.ts';
import { sharedAbort } from '../runtime/waiting.ts';
import { fitToShow, type MountRoot, type Plugin } from './client/plugin.ts';
import type { Plugins } from './plugins.ts';
import { type Begun, begunFor } from './volume-records.ts';

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 10 * 60_000;
const LOOK_FOR_USERS_MS = 1_000;
/** A container usually goes within a moment of its task, which is not worth a report. */
const QUIET_LOOKS = 3;

/** The engine's word on who uses a volume, which holds even for containers that the agent has no record of. */
export interface VolumeUsers {
  /** The IDs of the containers that have it and have not exited. */
  running(volumeId: string, signal: AbortSignal): Promise<string[]>;
  kill(containerId: string, signal: AbortSignal): Promise<void>;
}

export interface KeeperPorts {
  plugins: Plugins;
  users: VolumeUsers;
  report(volumeId: string, report: VolumeReport): Promise<void>;
  /** Resolves once `begun` is on disk as it stands. */
  save(): Promise<void>;
  /** `path`, `problem` or `begun` may have changed. */
  changed(): void;
}

/** Brings one volume to the state that is wanted of it, one call at a time, and keeps the control plane told. */
export class VolumeKeeper {
  begun: Begun | undefined;
  /** Set while the volume may be handed out. */
  path: string | undefined;
  /** Why the last attempt failed. */
  problem: string | undefined;
  readonly #id: string;
  readonly #ending = sharedAbort();
  readonly #scope: Scope;
  readonly #ports: KeeperPorts;
  /** Tasks that were given the path, and so may have a container by the time anyone looks. */
  readonly #holders = new Set<string>();
  readonly #reporting: Reconciler;
  #wanted: AssignedVolume | undefined;
  #report: VolumeReport | undefined;
  #failures = 0;
  #looks = 0;
  #wake = new AbortController();

  constructor(scope: Omit<Scope, 'signal'>, ports: KeeperPorts, id: string, begun: Begun | undefined) {
    this.#id = id;
    this.begun = begun;
    this.#scope = { ...scope, signal: this.#ending.signal };
    this.#ports = ports;
    this.#reporting = new Reconciler(this.#scope, `report on volume ${id}`, async () => {
      if (this.#report !== undefined) await ports.report(id, this.#report);
    });
  }

  get wanted(): AssignedVolume | undefined {
    return this.#wanted;
  }

  want(volume: AssignedVolume): void {
    const before = this.#wanted;
    this.#wanted = volume;
    // Still being asked to let go means that the report has not been acted on.
    if (this.#report?.state === 'unpublished' && volume.desired === 'unpublished') void this.#reporting.run();
    if (sameJson(before, volume)) return;
    if (this.#mustLeave()) this.path = undefined;
    this.problem = undefined;
    this.#retryNow();
  }

  /** Lets go for good, whatever was wanted. */
  leave(): void {
    this.#wanted = undefined;
    this.path = undefined;
    if (this.begun !== undefined) this.begun.isLeaving = true;
    this.#retryNow();
  }

  /** A plugin's mounts may have gone with it, so the volume is published again before it is next handed out. */
  pluginCameUp(): void {
    this.path = undefined;
    this.#retryNow();
  }

  hold(taskId: string): void {
    this.#holders.add(taskId);
  }

  release(taskId: string): void {
    if (this.#holders.delete(taskId) && this.#looks > 0) this.#wake.abort();
  }

  /** Runs until `end`. */
  async run(): Promise<void> {
    const { clock, log, signal } = this.#scope;
    while (!signal.aborted) {
      const wake = new AbortController();
      this.#wake = wake;
      const wanted = this.#wanted;
      let pauseMs: number;
      try {
        pauseMs = await this.#advance();
      } catch (error) {
        if (signal.aborted) return;
        const problem = fitToShow(messageOf(error), wanted?.secrets ?? {});
        logFailure(log, this.#failures, problem, `${this.#mustLeave() ? 'unpublish' : 'publish'} volume ${this.#id}`);
        if (sameJson(wanted, this.#wanted)) this.#fail(problem);
        pauseMs = wake.signal.aborted ? 0 : backoff(this.#failures++, FIRST_RETRY_MS, LONGEST_RETRY_MS);
      }
      this.#ports.changed();
      if (pauseMs > 0) await sleep(clock, pauseMs, wake.signal);
    }
  }

  end(): void {
    this.#ending.abort();
    this.#wake.abort();
  }

  #retryNow(): void {
    this.#failures = 0;
    this.#wake.abort();
  }

  /** What an earlier publication left is undone before a new one is made. */
  #mustLeave(): boolean {
    const [begun, wanted] = [this.begun, this.#wanted];
    if (begun === undefined || begun.isLeaving) return begun !== undefined;
    return wanted !== undefined && (wanted.desired === 'unpublished' || wanted.publication !== begun.publication);
  }

  /** Takes the next step, and says how long there is nothing more to do. */
  async #advance(): Promise<number> {
    const [begun, wanted] = [this.begun, this.#wanted];
    if (begun !== undefined && this.#mustLeave()) {
      if (await this.#isInUse()) return LOOK_FOR_USERS_MS;
      await this.#unpublish(begun);
      return 0;
    }
    if (wanted?.desired === 'published' && this.path === undefined) {
      await this.#publish(wanted);
      return 0;
    }
    this.#failures = 0;
    this.problem = undefined;
    if (wanted !== undefined) this.#tell({ publication: wanted.publication, state: wanted.desired });
    return Number.POSITIVE_INFINITY;
  }

  async #publish(wanted: AssignedVolume): Promise<void> {
    const { plugins, save } = this.#ports;
    const { plugin, profile } = await plugins.reach(wanted.driver);
    if (profile.node === undefined) throw new Error(`the CSI plugin "${plugin.name}" has no node service here`);
    if (this.#wake.signal.aborted) return;
    const root = this.begun?.root ?? rootOf(plugin);
    this.begun = begunFor(wanted, root);
    await save();

    const { stages } = profile.node;
    const volume = { ...wanted, root };
    if (stages) await step('stage', () => plugins.call((signal) => plugin.stage(volume, signal)));
    if (this.#mustLeave()) return;
    const path = await step('publish', () => plugins.call((signal) => plugin.publish(volume, stages, signal)));
    if (!this.#mustLeave()) this.path = path;
  }

  async #unpublish(begun: Begun): Promise<void> {
    const { plugins, save } = this.#ports;
    const { plugin, profile } = await plugins.reach(begun.driver);
    begun.isLeaving = true;
    // A full disk must not pin a volume to the node. The record that is there already leads the next agent here too.
    await save().catch(() => {});

    const volume = { ...begun, root: begun.root ?? rootOf(plugin) };
    await step('unpublish', () => plugins.call((signal) => plugin.unpublish(volume, signal)));
    if (profile.node?.stages) await step('unstage', () => plugins.call((signal) => plugin.unstage(volume, signal)));
    this.begun = undefined;
    await save().catch(() => {});
  }

  async #isInUse(): Promise<boolean> {
    const { users } = this.#ports;
    const { log, signal } = this.#scope;
    // Read first: a task that lets go during the engine's answer may have started its container during it too.
    const isHeld = this.#holders.size > 0;
    const running = await users.running(this.#id, signal);
    if (!isHeld && running.length === 0) {
      this.#looks = 0;
      return false;
    }
    if (this.#wanted?.revoked) {
      for (const container of running) {
        log.warn({ volume: this.#id, container }, 'killing a container whose volume was taken from this node');
        await users.kill(container, signal);
      }
    }
    if (++this.#looks > QUIET_LOOKS) this.#fail('a container on the node still uses it');
    return true;
  }

  #fail(problem: string): void {
    this.problem = problem;
    if (this.#wanted === undefined) return;
    this.#tell({ publication: this.#wanted.publication, state: 'failing', error: problem });
  }

  #tell(report: VolumeReport): void {
    if (sameJson(report, this.#report)) return;
    this.#report = report;
    if (report.state !== 'failing') this.#scope.log.info({ volume: this.#id }, `volume ${report.state}`);
    void this.#reporting.run();
  }
}

function rootOf({ name, root }: Plugin): MountRoot {
  if (root !== undefined) return root;
  throw new Error(`the managed plugin "${name}" has no propagatedMount, so no container could see what it mounts`);
}

async function step<T>(verb: string, call: () => Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (cause) {
    throw new Error(`the plugin failed to ${verb} it: ${messageOf(cause)}`, { cause });
  }
}
