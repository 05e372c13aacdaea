import type { NodeDescription } from '../../core/engine/node.ts';
import type { ExecItem } from '../../core/protocol/exec.ts';
import type { LogLine, LogOptions } from '../../core/protocol/logs.ts';
import { PUSH_TUNNEL } from '../../core/protocol/tunnel/push.ts';
import { type NodeConfig, policyOf } from '../config/schema.ts';
import type { Dependency, TaskDependencies } from '../contracts/dependency.ts';
import type { Executor, TaskController } from '../contracts/executor.ts';
import type { Module, NodeContext } from '../contracts/module.ts';
import { containerNameOf, type Task } from '../contracts/task.ts';
import type { SecretSource } from '../control-plane/client.ts';
import { dial, type Engine, tolerate } from '../engine/engine.ts';
import { EngineEvents } from '../engine/events.ts';
import { unlessAborted } from '../runtime/waiting.ts';
import { EXEC_IS_OFF } from './calls/allowed.ts';
import { ContainerController, type DockerParts } from './container-controller.ts';
import { Containers } from './containers.ts';
import { describeNode } from './describe.ts';
import { execIn } from './exec.ts';
import { ExistingVolumes } from './existing-volumes.ts';
import { Gpus } from './gpus.ts';
import { HostModePorts } from './host-mode-ports.ts';
import { Images } from './images/images.ts';
import { Transfers } from './images/transfers.ts';
import { Logins } from './logins/logins.ts';
import { containerLogs } from './logs.ts';
import { Plugins } from './plugins/plugins.ts';
import { defaultSecretsDirs, SecretFiles } from './secret-files.ts';

const DESCRIBE_TIMEOUT_MS = 15_000;

export interface DockerPorts {
  config: NodeConfig;
  engine: Engine;
  /** In place of the usual folders on a tmpfs. */
  secretsDir?: string;
}

type Context = Pick<NodeContext, 'scope' | 'store' | 'descriptionChanged' | 'announce'> & {
  controlPlane: SecretSource;
};

/** Runs tasks on a Docker engine. */
export class DockerExecutor implements Executor {
  readonly dependencies: Dependency[];
  readonly #node: Context;
  readonly #images: Images;
  readonly #parts: DockerParts;
  readonly #plugins: Plugins;
  /** As it was last reported. */
  #description: NodeDescription | undefined;

  constructor(node: Context, { config, engine, secretsDir }: DockerPorts) {
    const { scope, store, controlPlane } = node;
    const describe = async (): Promise<NodeDescription> => this.#description ?? this.describe(scope.signal);
    const logins = new Logins(scope, config.auth, controlPlane);
    const fetching = { scope, config, engine, store, logins, transfers: new Transfers(scope) };
    this.#node = node;
    this.#images = new Images(fetching);
    this.#plugins = new Plugins(fetching);
    this.#parts = {
      describe,
      scope,
      config,
      engine,
      containers: new Containers(engine),
      events: new EngineEvents(scope, engine),
      hostPorts: new HostModePorts(scope),
    };
    this.dependencies = [
      new ExistingVolumes(engine, policyOf(config)),
      new Gpus(scope.log, engine, config.nvidia_runtime),
      this.#images,
      new SecretFiles(secretsDir === undefined ? defaultSecretsDirs() : [secretsDir], controlPlane, describe),
      { releaseStrays: () => this.#plugins.removeUnused() },
    ];
  }

  get tunnels(): Module['tunnels'] {
    const announce = (): Promise<void> => this.#node.announce();
    return {
      [PUSH_TUNNEL]: (params, stream, { signal }) => this.#images.pushed.receive(params, stream, signal, announce),
    };
  }

  start(): void {
    this.#parts.events.watchConnection(this.#node.descriptionChanged);
  }

  async describe(signal: AbortSignal): Promise<NodeDescription> {
    const get = (path: string): Promise<unknown> =>
      this.#parts.engine.call((docker, abortSignal) => dial(docker, { method: 'GET', path, abortSignal }), {
        signal,
        timeoutMs: DESCRIBE_TIMEOUT_MS,
      });
    // An engine that will not list its managed plugins can still run tasks.
    const [info, plugins] = await Promise.all([get('/info'), get('/plugins').catch(tolerate())]);
    const { config } = this.#parts;
    const PushedImages = await unlessAborted(this.#images.pushed.describe(), signal);
    this.#description = {
      ...describeNode(info, plugins),
      PushedImages,
      Policy: policyOf(config),
      Experimental: config.experimental,
    };
    return this.#description;
  }

  controller(task: Task, dependencies: TaskDependencies): TaskController {
    if (task.spec.template.Runtime === 'plugin') return this.#plugins.controller(task);
    return new ContainerController(this.#parts, task, dependencies);
  }

  async logs(task: Task, options: LogOptions, signal: AbortSignal): Promise<AsyncIterable<LogLine> | undefined> {
    const container = await this.#parts.containers.find(containerNameOf(task), signal);
    if (container === undefined || container.State.Status === 'created') return undefined;
    return containerLogs(this.#parts.engine, container, options, signal);
  }

  async *exec(task: Task, command: string[], signal: AbortSignal): AsyncGenerator<ExecItem> {
    const { config, scope, engine } = this.#parts;
    if (!config.allow_exec) throw new Error(EXEC_IS_OFF);
    yield* execIn({ ...scope, signal }, engine, await this.#runningId(task, signal), command);
  }

  async kill(task: Task, name: string, signal: AbortSignal): Promise<void> {
    await this.#parts.containers.kill(await this.#runningId(task, signal), name, signal);
  }

  async removeStrays(nodeId: string, isKnown: (taskId: string) => boolean, signal: AbortSignal): Promise<void> {
    const { config, containers, scope } = this.#parts;
    const strays = (await containers.listOfNode(nodeId, signal)).filter(({ taskId }) => !isKnown(taskId));
    await Promise.all(
      strays.map(async ({ id, taskId }) => {
        const container = await containers.find(id, signal);
        if (container === undefined || !(config.gc.container || container.State.Running)) return;
        scope.log.info({ task: taskId }, 'found a container that belongs to no task');
        await containers.stop(container, signal);
        if (config.gc.container) await containers.remove(id, signal);
      }),
    );
  }

  async #runningId(task: Task, signal: AbortSignal): Promise<string> {
    const container = await this.#parts.containers.find(containerNameOf(task), signal);
    if (!container?.State.Running) throw new Error("the task's container is not running");
    return container.Id;
  }
}
