import { MAX_HEALTH_OUTPUT_LENGTH } from '../../core/protocol/agent.ts';
import { sleep } from '../../core/util/clock.ts';
import { type NodeConfig, policyOf } from '../config/schema.ts';
import { attachmentsIn, type TaskDependencies } from '../contracts/dependency.ts';
import { exitError, type Rerun, type TaskController } from '../contracts/executor.ts';
import { containerNameOf, type Observation, type Task, TaskFailure } from '../contracts/task.ts';
import { type Engine, isRefusal } from '../engine/engine.ts';
import type { EngineEvents } from '../engine/events.ts';
import type { Scope } from '../runtime/scope.ts';
import { Latch, unlessAborted } from '../runtime/waiting.ts';
import type { Container, Containers } from './containers.ts';
import { createOptions } from './create-options.ts';
import { requirePermission } from './driver-options.ts';
import type { HostModePorts } from './host-mode-ports.ts';
import { nodeAddressOf } from './node-address.ts';
import { publishedPorts } from './ports.ts';
import { type DescribeNode, expandTask } from './templates.ts';

const NAME_IN_USE = 409;
const RETRY_MS = 1_000;
/** For this long, a container that has just been made is taken to be as it was made. */
const FRESH_MS = 1_000;
const CONTAINER_GONE = 'the container no longer exists';

export interface DockerParts {
  scope: Scope;
  config: NodeConfig;
  engine: Engine;
  containers: Containers;
  events: EngineEvents;
  describe: DescribeNode;
  hostPorts: HostModePorts;
}

interface Unstarted {
  id: string;
  /** Those that it is on already. */
  networks: string[];
}

/** Runs a task as a container. The container's name is the task's, so any agent finds what another began. */
export class ContainerController implements TaskController {
  readonly #parts: DockerParts;
  readonly #task: Task;
  readonly #dependencies: TaskDependencies;
  readonly #name: string;
  #id: string | undefined;
  /** From the making of the container to the first attempt to start it. */
  #fresh: { id: string; until: number } | undefined;
  /** Opens once the container may have changed since the last look at it. */
  #changed = new Latch();
  /** `start` has left the container running, so `wait` need not look until it changes. */
  #isLeftRunning = false;
  #unwatch: (() => void) | undefined;

  constructor(parts: DockerParts, task: Task, dependencies: TaskDependencies) {
    this.#dependencies = dependencies;
    this.#parts = parts;
    this.#task = task;
    this.#name = containerNameOf(task);
  }

  async prepare(signal: AbortSignal): Promise<Observation> {
    const { config, engine, containers, describe, scope } = this.#parts;
    const existing = await this.#find(signal);
    if (existing !== undefined) return this.#observe(existing);

    // A spec that cannot run here is rejected before anything is fetched for it.
    const api = await engine.api();
    const task = await expandTask(this.#task, describe);
    requirePermission(task, policyOf(config));
    createOptions(task, api, [], config);
    const contributions = await this.#dependencies.prepare(task, signal);
    signal.throwIfAborted();

    const attached = { ...task, attachments: attachmentsIn(contributions) };
    const { id, warnings } = await containers
      .create(this.#name, createOptions(attached, api, contributions, config))
      .catch((error) => {
        // The name is taken only by an earlier attempt that is still under way, and the next attempt adopts it.
        if (!isRefusal(error) || error.status === NAME_IN_USE) throw error;
        throw new TaskFailure(
          contributions.map(({ explain }) => explain?.(error.message)).find(Boolean) ?? error.message,
        );
      });
    this.#id = id;
    // Only the engine can say which of its networks the container has yet to join.
    if (attached.attachments.length === 0) this.#fresh = { id, until: scope.clock.now() + FRESH_MS };
    for (const warning of warnings) scope.log.warn({ task: this.#task.id }, warning);
    return { container: { id, pid: 0, exitCode: 0 } };
  }

  async start(signal: AbortSignal): Promise<Observation> {
    const unstarted = await this.#unstarted(signal);
    if (unstarted !== undefined) await this.#launch(unstarted, signal);
    return this.#watch(signal, ({ State }) => {
      this.#isLeftRunning = State.Health === undefined || State.Health.Status === 'healthy';
      return this.#isLeftRunning;
    });
  }

  async wait(signal: AbortSignal): Promise<Observation> {
    if (this.#isLeftRunning) await unlessAborted(this.#changed.opened, signal);
    this.#isLeftRunning = false;
    return this.#watch(signal, () => false);
  }

  async prepareRerun(signal: AbortSignal): Promise<Rerun> {
    const { config, containers, hostPorts, describe, scope } = this.#parts;
    const container = await this.#find(signal);
    if (container === undefined) throw new TaskFailure(CONTAINER_GONE);
    // The node's policy may have been tightened since the container was made.
    requirePermission(await expandTask(this.#task, describe), policyOf(config));
    await this.#dependencies.restore(signal);
    await hostPorts.settle(this.#task, signal);
    return async () => {
      await containers.start(container.Id);
      return this.#observe(await this.#find(scope.signal));
    };
  }

  async shutdown(signal: AbortSignal): Promise<Observation> {
    this.#unwatch?.();
    this.#unwatch = undefined;
    this.#isLeftRunning = false;
    return this.#observe(await this.#stop(await this.#find(signal), signal));
  }

  async remove(signal: AbortSignal): Promise<void> {
    const { config, containers } = this.#parts;
    if (config.gc.container) await containers.remove(this.#id ?? this.#name, signal);
  }

  /** The engine would run a container again that has ended, so any doubt costs a look. */
  async #unstarted(signal: AbortSignal): Promise<Unstarted | undefined> {
    const fresh = this.#fresh;
    this.#fresh = undefined;
    if (fresh && this.#parts.scope.clock.now() < fresh.until) return { id: fresh.id, networks: [] };
    const container = await this.#find(signal);
    if (container?.State.Status !== 'created') return undefined;
    return { id: container.Id, networks: Object.keys(container.NetworkSettings.Networks ?? {}) };
  }

  async #launch({ id, networks }: Unstarted, signal: AbortSignal): Promise<void> {
    const { containers, hostPorts } = this.#parts;
    const attachments = attachmentsIn(await this.#dependencies.confirm(signal));
    await hostPorts.settle(this.#task, signal);
    try {
      for (const each of attachments) if (!networks.includes(each.network)) await containers.connect(id, each);
      await containers.start(id);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const container = await this.#find(signal);
      throw new TaskFailure(
        container ? `starting container failed: ${error.message}` : CONTAINER_GONE,
        this.#observe(container),
      );
    }
  }

  /** Looks at the container now and after each of its events, until it has ended or `isDone`. */
  async #watch(signal: AbortSignal, isDone: (running: Container) => boolean): Promise<Observation> {
    this.#unwatch ??= this.#parts.events.watch(this.#task.id, () => this.#changed.open());
    for (;;) {
      this.#changed = new Latch();
      try {
        const observation = await this.#judge(isDone, signal);
        if (observation !== undefined) return observation;
        await unlessAborted(this.#changed.opened, signal);
      } catch (error) {
        if (error instanceof TaskFailure || signal.aborted) throw error;
        // Trouble with the engine says nothing about the container, which may well be running on.
        this.#parts.scope.log.debug({ task: this.#task.id, err: error }, 'cannot inspect the container');
        await sleep(this.#parts.scope.clock, RETRY_MS, signal);
      }
    }
  }

  async #judge(isDone: (running: Container) => boolean, signal: AbortSignal): Promise<Observation | undefined> {
    const found = await this.#find(signal);
    const isUnhealthy = found?.State.Running === true && found.State.Health?.Status === 'unhealthy';
    const container = isUnhealthy ? await this.#stop(found, signal) : found;
    if (container === undefined) throw new TaskFailure(CONTAINER_GONE);
    const { Running, ExitCode, OOMKilled } = container.State;
    if (Running) return !isUnhealthy && isDone(container) ? this.#observe(container) : undefined;
    const fault = this.#dependencies.fault();
    if (fault !== undefined) throw new TaskFailure(fault, this.#observe(container));
    if (ExitCode === 0 && !isUnhealthy) return this.#observe(container);
    const healthOutput = isUnhealthy && found.State.Health?.Log?.at(-1)?.Output.trim().slice(-MAX_HEALTH_OUTPUT_LENGTH);
    throw new TaskFailure(exitError(ExitCode, isUnhealthy), {
      ...this.#observe(container),
      ...(OOMKilled && { oomKilled: true }),
      ...(healthOutput && { healthOutput }),
    });
  }

  async #stop(container: Container | undefined, signal: AbortSignal): Promise<Container | undefined> {
    if (!container?.State.Running) return container;
    await this.#parts.containers.stop(container, signal);
    return this.#find(signal);
  }

  async #find(signal: AbortSignal): Promise<Container | undefined> {
    const container = await this.#parts.containers.find(this.#id ?? this.#name, signal);
    this.#id ??= container?.Id;
    return container;
  }

  #observe(container: Container | undefined): Observation {
    if (container === undefined) return {};
    const { Id, State, NetworkSettings } = container;
    const ports = State.Running ? publishedPorts(this.#task.spec.ports, NetworkSettings.Ports ?? {}) : [];
    return {
      container: { id: Id, pid: State.Pid, exitCode: State.ExitCode },
      ...(ports.length > 0 && { ports }),
      ...nodeAddressOf(this.#task, NetworkSettings.Networks ?? {}),
    };
  }
}
