import { attachmentsIn, type Contribution, type TaskDependencies } from '../../agent/contracts/dependency.ts';
import { type Executor, exitError, type Rerun, type TaskController } from '../../agent/contracts/executor.ts';
import type { NodeContext } from '../../agent/contracts/module.ts';
import {
  containerNameOf,
  containerSpecOf,
  type Observation,
  type Task,
  TaskFailure,
} from '../../agent/contracts/task.ts';
import type { SecretSource } from '../../agent/control-plane/client.ts';
import { expandTask, fetchFiles, type TaskFile } from '../../agent/docker/templates.ts';
import type { DocumentName, StateStore } from '../../agent/runtime/state-store.ts';
import { Latch, unlessAborted } from '../../agent/runtime/waiting.ts';
import type { NodeDescription } from '../../core/engine/node.ts';
import { toMilliseconds } from '../../core/engine/scalars.ts';
import { DEFAULT_STOP_GRACE_NANOS } from '../../core/engine/service-spec.ts';
import { fileReferences } from '../../core/engine/task-files.ts';
import type { RegistryLogin } from '../../core/protocol/agent.ts';
import type { ExecItem } from '../../core/protocol/exec.ts';
import type { LogLine, LogOptions } from '../../core/protocol/logs.ts';
import { type Clock, sleep } from '../../core/util/clock.ts';
import { FakeLog } from './fake-log.ts';

/** An agent's data folder, in memory. Give the same one to the next agent to restart a node. */
export class MemoryStateStore implements StateStore {
  readonly documents = new Map<DocumentName, string>();

  async read(name: DocumentName): Promise<string | undefined> {
    return this.documents.get(name);
  }

  async write(name: DocumentName, content: string): Promise<void> {
    this.documents.set(name, content);
  }
}

/** For a worker with no control plane. */
export const NO_SECRETS: SecretSource = { file: async () => undefined, login: async () => undefined };

/** How an image and its containers behave. By default everything succeeds and takes no time. */
export interface ImageBehaviour {
  pullMs?: number;
  pullError?: string;
  /** The container exits by itself with this code, `runMs` after it starts. */
  exitCode?: number;
  runMs?: number;
  /** Gives the container a health check, whose first verdict comes after this long. */
  healthMs?: number;
  unhealthy?: boolean;
  /** How long the container takes to obey its stop signal. It is killed when its grace runs out. */
  stopMs?: number;
  /** What the container prints as it starts. */
  output?: string[];
}

export interface FakeContainer {
  id: string;
  name: string;
  image: string;
  /** With its templates expanded. */
  task: Task;
  files: TaskFile[];
  /** The binds and devices of its cluster volumes. */
  volumes: Contribution;
  /** What its image was pulled with. */
  login?: RegistryLogin;
  state: 'created' | 'running' | 'exited';
  health?: 'starting' | 'healthy' | 'unhealthy';
  exitCode: number;
  log: FakeLog;
  /** The commands that were run in it, and the signals that it was sent. */
  received: string[];
}

/** An engine in memory. Like a real one, it keeps its containers when an agent goes and another comes. */
export class FakeExecutor implements Executor {
  description: NodeDescription;
  features: string[] = [];
  /** The ID of the task behind every container ever started, in order. */
  readonly starts: string[] = [];
  /** Likewise for every later start of a container that had ended. */
  readonly reruns: string[] = [];
  readonly #clock: Clock;
  readonly #images = new Map<string, ImageBehaviour>();
  readonly #containers = new Map<string, FakeContainer>();
  #changed = new Latch();
  #isReachable = true;
  #secrets = NO_SECRETS;
  #engineWatcher = () => {};

  constructor(clock: Clock, description: Partial<NodeDescription> = {}) {
    this.#clock = clock;
    this.description = {
      Hostname: 'node',
      Platform: { Architecture: 'x86_64', OS: 'linux' },
      Resources: { NanoCPUs: 4e9, MemoryBytes: 8 * 2 ** 30 },
      Engine: {
        EngineVersion: '28.0.0',
        Labels: {},
        Plugins: [
          { Type: 'Log', Name: 'json-file' },
          { Type: 'Network', Name: 'bridge' },
          { Type: 'Network', Name: 'overlay' },
          { Type: 'Volume', Name: 'local' },
        ],
      },
      ...description,
    };
  }

  /** While false, every call fails as it does when the engine is down. */
  get isReachable(): boolean {
    return this.#isReachable;
  }

  set isReachable(isReachable: boolean) {
    this.#isReachable = isReachable;
    this.#engineWatcher();
  }

  /** Makes it this agent's executor. */
  open(node: NodeContext): this {
    this.#secrets = node.controlPlane;
    this.#engineWatcher = node.descriptionChanged;
    return this;
  }

  setImage(image: string, behaviour: ImageBehaviour): void {
    this.#images.set(image, behaviour);
  }

  containers(): FakeContainer[] {
    return [...this.#containers.values()];
  }

  running(): FakeContainer[] {
    return this.containers().filter(({ state }) => state === 'running');
  }

  exit(taskId: string, exitCode: number): void {
    this.#change(this.#runningContainer(taskId), { state: 'exited', exitCode });
  }

  turnUnhealthy(taskId: string): void {
    this.#change(this.#runningContainer(taskId), { health: 'unhealthy' });
  }

  /** As `docker rm --force` does. */
  destroy(taskId: string): void {
    this.#containers.delete(taskId);
    this.#notify();
  }

  async describe(): Promise<NodeDescription> {
    this.#reach();
    return structuredClone(this.description);
  }

  controller(task: Task, dependencies: TaskDependencies): TaskController {
    return {
      prepare: (signal) => this.#prepare(task, dependencies, signal),
      start: (signal) => this.#start(task, dependencies, signal),
      wait: (signal) => this.#watch(task, signal, () => false),
      prepareRerun: (signal) => this.#prepareRerun(task, dependencies, signal),
      shutdown: (signal) => this.#stop(task.id, signal),
      remove: async () => {
        this.#reach();
        this.destroy(task.id);
      },
    };
  }

  async logs(task: Task, options: LogOptions, signal: AbortSignal): Promise<AsyncIterable<LogLine> | undefined> {
    this.#reach();
    const container = this.#containers.get(task.id);
    if (container === undefined || container.state === 'created') return undefined;
    if (task.spec.template.LogDriver?.Name === 'none')
      throw new Error('configured logging driver does not support reading');
    return container.log.read(options, signal);
  }

  /** `echo WORDS` prints them, `sleep SECONDS` waits, and anything else is not found. */
  async *exec(task: Task, command: string[], signal: AbortSignal): AsyncGenerator<ExecItem> {
    this.#reach();
    this.#runningContainer(task.id).received.push(command.join(' '));
    const [program, ...words] = command;
    if (program === 'echo') yield { stream: 'stdout', data: btoa(words.join(' ')) };
    else if (program === 'sleep') await this.#pass(Number(words[0]) * 1000, signal);
    else return yield* [{ stream: 'stderr', data: btoa('not found') } as const, { exitCode: 127 }];
    yield { exitCode: 0 };
  }

  async kill(task: Task, name: string): Promise<void> {
    this.#reach();
    this.#runningContainer(task.id).received.push(name);
  }

  async removeStrays(nodeId: string, isKnown: (taskId: string) => boolean, signal: AbortSignal): Promise<void> {
    this.#reach();
    const strays = this.containers().filter(({ task }) => task.nodeId === nodeId && !isKnown(task.id));
    await Promise.all(strays.map(({ task }) => this.#stop(task.id, signal).then(() => this.destroy(task.id))));
  }

  async #prepare(task: Task, dependencies: TaskDependencies, signal: AbortSignal): Promise<Observation> {
    this.#reach();
    const existing = this.#containers.get(task.id);
    if (existing !== undefined) return observe(existing);
    const image = containerSpecOf(task).Image ?? '';
    const expanded = await expandTask(task, () => this.describe());
    const contributions = await dependencies.prepare(expanded, signal);
    const { pullMs, pullError } = this.#images.get(image) ?? {};
    await this.#pass(pullMs, signal);
    if (pullError !== undefined) throw new TaskFailure(`No such image: ${image}: ${pullError}`);
    const name = containerNameOf(task);
    const files = await fetchFiles(expanded, this.#secrets, () => this.describe());
    const login = task.spec.login === undefined ? undefined : await this.#secrets.login(task.id);
    const container: FakeContainer = {
      id: `container-${task.id}`,
      name,
      image,
      task: { ...expanded, attachments: attachmentsIn(contributions) },
      files,
      volumes: Object.assign({}, ...contributions.filter(({ devices }) => devices)),
      login,
      state: 'created',
      exitCode: 0,
      log: new FakeLog(this.#clock),
      received: [],
    };
    this.#containers.set(task.id, container);
    return observe(container);
  }

  async #start(task: Task, dependencies: TaskDependencies, signal: AbortSignal): Promise<Observation> {
    this.#reach();
    const container = this.#containers.get(task.id);
    if (container?.state === 'created') {
      await dependencies.confirm(signal);
      this.starts.push(task.id);
      this.#run(container);
    }
    return this.#watch(task, signal, ({ health }) => health !== 'starting');
  }

  async #prepareRerun(task: Task, dependencies: TaskDependencies, signal: AbortSignal): Promise<Rerun> {
    this.#reach();
    const container = this.#containers.get(task.id);
    if (container === undefined) throw new TaskFailure('the container no longer exists');
    if (container.files.length < fileReferences(containerSpecOf(task)).length) throw new TaskFailure('no secrets');
    await dependencies.restore(signal);
    return async () => {
      this.#reach();
      this.reruns.push(task.id);
      this.#run(Object.assign(container, { exitCode: 0, log: new FakeLog(this.#clock) }));
      return observe(container);
    };
  }

  #run(container: FakeContainer): void {
    const { exitCode, runMs, healthMs, unhealthy, output = [] } = this.#images.get(container.image) ?? {};
    container.state = 'running';
    container.health = undefined;
    for (const line of output) container.log.write(line);
    if (healthMs !== undefined || unhealthy) {
      container.health = 'starting';
      this.#later(healthMs, container, { health: unhealthy ? 'unhealthy' : 'healthy' });
    }
    if (exitCode !== undefined) this.#later(runMs, container, { state: 'exited', exitCode });
  }

  async #watch(task: Task, signal: AbortSignal, isDone: (container: FakeContainer) => boolean): Promise<Observation> {
    for (;;) {
      const container = this.#containers.get(task.id);
      if (container === undefined) throw new TaskFailure('the container no longer exists');
      const isUnhealthy = container.state === 'running' && container.health === 'unhealthy';
      if (isUnhealthy) await this.#stop(task.id, signal);
      if (isUnhealthy || container.exitCode !== 0) {
        throw new TaskFailure(exitError(container.exitCode, isUnhealthy), observe(container));
      }
      if (container.state === 'exited' || isDone(container)) return observe(container);
      await unlessAborted(this.#changed.opened, signal);
    }
  }

  async #stop(taskId: string, signal: AbortSignal): Promise<Observation> {
    this.#reach();
    const container = this.#containers.get(taskId);
    if (container === undefined) return {};
    if (container.state === 'running') {
      const stopMs = this.#images.get(container.image)?.stopMs ?? 0;
      const graceMs = toMilliseconds(containerSpecOf(container.task).StopGracePeriod ?? DEFAULT_STOP_GRACE_NANOS);
      await this.#pass(Math.min(stopMs, graceMs), signal);
      this.#change(container, { state: 'exited', exitCode: stopMs > graceMs ? 137 : 143 });
    }
    return observe(container);
  }

  async #pass(ms: number | undefined, signal: AbortSignal): Promise<void> {
    if (ms) await sleep(this.#clock, ms, signal);
    signal.throwIfAborted();
  }

  #later(ms: number | undefined, container: FakeContainer, change: Partial<FakeContainer>): void {
    this.#clock.after(ms ?? 0, () => this.#change(container, change));
  }

  #change(container: FakeContainer, change: Partial<FakeContainer>): void {
    if (container.state !== 'running') return;
    Object.assign(container, change);
    if (change.state === 'exited') container.log.close();
    this.#notify();
  }

  #notify(): void {
    this.#changed.open();
    this.#changed = new Latch();
  }

  #runningContainer(taskId: string): FakeContainer {
    const container = this.#containers.get(taskId);
    if (container?.state !== 'running') throw new Error(`task ${taskId} has no running container`);
    return container;
  }

  #reach(): void {
    if (!this.isReachable) throw new Error('cannot reach Docker');
  }
}

function observe({ id, state, exitCode }: FakeContainer): Observation {
  return { container: { id, pid: state === 'running' ? 1000 : 0, exitCode } };
}
