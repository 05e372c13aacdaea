import type { Server } from 'node:http';
import { dirname, posix, resolve } from 'node:path';
import type { ContainerInfo } from 'dockerode';
import { READ_ONLY_SOCKET } from '../../core/protocol/features.ts';
import type { Contribution, Dependency } from '../contracts/dependency.ts';
import type { Module, NodeContext } from '../contracts/module.ts';
import { containerNameOf, type Task, TaskFailure } from '../contracts/task.ts';
import { Containers } from '../docker/containers.ts';
import { DEFAULT_SOCKET, parseEndpoint } from '../engine/endpoint.ts';
import type { Engine } from '../engine/engine.ts';
import { TASK_ID_LABEL } from '../engine/labels.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import type { Scope } from '../runtime/scope.ts';
import { unlessAborted } from '../runtime/waiting.ts';
import { bindSourcesOf, folderOf, type Grant, grantOf, isWithin, SHARED } from './access.ts';
import { ClusterApi, type ClusterLink } from './cluster-api.ts';
import { EventFeed } from './event-feed.ts';
import { createSocketServer } from './server.ts';
import type { SocketFolder } from './socket-folder.ts';

const USUAL_SOCKETS = [DEFAULT_SOCKET, '/run/docker.sock'];
const CHECK_EVERY_MS = 10_000;

export interface ManagerSocketPorts {
  engine: Engine;
  /** The engine's, as `--docker-host` takes it. */
  endpoint: string;
  folder: SocketFolder;
  link: ClusterLink;
}

export function managerSocketModule({ scope }: Pick<NodeContext, 'scope'>, ports: ManagerSocketPorts): Module {
  const sockets = new ManagerSockets(scope, ports);
  return {
    start: () => sockets.open(),
    stop: () => sockets.close(),
    dependencies: [sockets],
    features: [READ_ONLY_SOCKET],
  };
}

interface Served {
  folder: SocketFolder;
  server: Server;
}

/**
 * Gives a task that mounts Docker's socket its service's own, which serves the cluster's API too. On a worker it gets
 * this agent's engine instead, unless it may only read.
 */
class ManagerSockets implements Dependency {
  readonly #scope: Scope;
  readonly #engine: Engine;
  readonly #engineSocket: string;
  readonly #isOverTcp: boolean;
  readonly #root: SocketFolder;
  readonly #cluster: ClusterApi;
  readonly #events: EventFeed;
  readonly #tending: Reconciler;
  /** By the name of the folder. */
  readonly #served = new Map<string, Served>();
  /** The tasks that this agent gave a socket to. The engine knows the rest, as they have containers. */
  readonly #prepared = new Map<string, Grant>();
  /** Tasks whose containers have the socket of a holder that died. */
  readonly #stranded = new Set<string>();

  constructor(scope: Scope, { engine, endpoint, folder, link }: ManagerSocketPorts) {
    this.#scope = scope;
    this.#engine = engine;
    const socketPath = parseEndpoint(endpoint)?.socketPath;
    this.#isOverTcp = socketPath === undefined;
    // An engine that is reached over TCP still has its usual socket for tasks, on whatever machine it runs.
    this.#engineSocket = resolve(socketPath ?? DEFAULT_SOCKET);
    this.#root = folder;
    this.#cluster = new ClusterApi(scope, link);
    this.#events = new EventFeed(scope, this.#cluster);
    this.#tending = new Reconciler(scope, "serve the manager's socket", () => this.#tend());
  }

  open(): void {
    void this.#tending.run();
  }

  async close(): Promise<void> {
    await this.#tending.idle();
    await Promise.all([...this.#served.values()].map(stopServing));
  }

  async prepare(task: Task, signal: AbortSignal): Promise<Contribution> {
    const grant = grantOf(task);
    if (grant.isReadOnly) this.#refuseWaysRound(task);
    const sources = this.#socketSources(task);
    if (sources.length === 0) return {};
    const isServed = grant.isReadOnly || (await unlessAborted(this.#cluster.askIfManager(), signal));
    if (isServed) {
      if (this.#isOverTcp) {
        throw new TaskFailure("the manager's socket needs the agent to reach its engine at unix://, and not tcp://");
      }
      await this.#serve(task, grant, signal);
    }
    const socket = isServed ? this.#root.of(grant).heldSocket : this.#engineSocket;
    return { bindSources: Object.fromEntries(sources.map((source) => [source, socket])) };
  }

  /** A container binds the socket afresh at each start, so a new holder serves it as well as the old one did. */
  async restore(task: Task, signal: AbortSignal): Promise<void> {
    if (this.#socketSources(task).length === 0) return;
    const container = await new Containers(this.#engine).find(containerNameOf(task), signal);
    const grant = [grantOf(task), SHARED].find((each) => container && hasSocketOf(this.#root.of(each), container));
    if (!grant) return;
    this.#stranded.delete(task.id);
    await this.#serve(task, grant, signal);
  }

  async release(task: Task): Promise<void> {
    this.#prepared.delete(task.id);
    this.#stranded.delete(task.id);
    if (this.#socketSources(task).length > 0) void this.#tending.run();
  }

  faultOf(task: Task): string | undefined {
    return this.#stranded.has(task.id) ? "the process that held the manager's socket was ended" : undefined;
  }

  #socketSources(task: Task): string[] {
    const sockets = [...USUAL_SOCKETS, this.#engineSocket];
    return bindSourcesOf(task).filter((source) => sockets.includes(posix.resolve('/', source)));
  }

  #refuseWaysRound(task: Task): void {
    const replaced = this.#socketSources(task);
    const ours = dirname(this.#root.heldSocket);
    const leadsToSocket = (source: string): boolean =>
      isWithin(source, ours) || [...USUAL_SOCKETS, this.#engineSocket, ours].some((path) => isWithin(path, source));
    const source = bindSourcesOf(task).find((each) => !replaced.includes(each) && leadsToSocket(each));
    if (source === undefined) return;
    throw new TaskFailure(
      `the bind of ${source} holds a socket that is not read-only; bind ${DEFAULT_SOCKET} alone, or remove the label starling.socket`,
    );
  }

  async #serve(task: Task, grant: Grant, signal: AbortSignal): Promise<void> {
    this.#prepared.set(task.id, grant);
    if (!(await unlessAborted(this.#tending.run(), signal))) throw this.#tending.lastError;
  }

  /** Keeps a holder for as long as any task has its socket, and no longer. */
  async #tend(): Promise<void> {
    const found = [...(await this.#root.grants()), ...((await this.#root.wasHeld()) ? [SHARED] : [])];
    const prepared = [...this.#prepared.values()];
    const grants = new Map([...found, ...prepared].map((grant) => [folderOf(grant), grant]));
    if (grants.size === 0) return;
    // First, so that the cluster's API is served even while the engine is away.
    const sockets = await Promise.all(
      [...grants].map(async ([name, grant]) => ({ name, ...(await this.#listen(grant)) })),
    );
    const containers = await this.#containers();
    for (const { name, folder, server } of sockets) {
      const users = containers.filter((container) => hasSocketOf(folder, container));
      if (users.length > 0 || prepared.some((grant) => folderOf(grant) === name)) {
        await this.#hold(folder, users);
        continue;
      }
      this.#served.delete(name);
      await stopServing({ folder, server });
      await (name === folderOf(SHARED) ? folder.dismissHolder() : folder.remove());
    }
    if (this.#served.size > 0) this.#tending.runAfter(CHECK_EVERY_MS);
  }

  async #listen(grant: Grant): Promise<Served> {
    const served = this.#served.get(folderOf(grant)) ?? {
      folder: this.#root.of(grant),
      server: createSocketServer(this.#scope, this.#engineSocket, this.#cluster, grant, this.#events),
    };
    this.#served.set(folderOf(grant), served);
    if (!served.server.listening) await served.folder.listen(served.server);
    return served;
  }

  async #hold(folder: SocketFolder, users: ContainerInfo[]): Promise<void> {
    if (!(await folder.isHeld())) {
      await folder.startHolder(this.#engineSocket);
      for (const user of users) if (user.State !== 'created') this.#stranded.add(taskIdOf(user));
    }
    for (const user of users) if (this.#stranded.has(taskIdOf(user))) void this.#stop(user);
  }

  #containers(): Promise<ContainerInfo[]> {
    const filters = { label: [TASK_ID_LABEL], status: ['created', 'running', 'paused'] };
    return this.#engine.call((docker, abortSignal) => docker.listContainers({ all: true, filters, abortSignal }));
  }

  /** Nothing can revive the container's socket, so its task fails, and the restart policy makes another. */
  async #stop(user: ContainerInfo): Promise<void> {
    const { log, signal } = this.#scope;
    const containers = new Containers(this.#engine);
    log.warn({ task: taskIdOf(user) }, "stopping a task that has lost the manager's socket");
    try {
      const container = await containers.find(user.Id, signal);
      if (container !== undefined) await containers.stop(container, signal);
    } catch (err) {
      log.debug({ task: taskIdOf(user), err }, 'cannot stop the container; the next check tries again');
    }
  }
}

function taskIdOf({ Labels }: ContainerInfo): string {
  return Labels[TASK_ID_LABEL] ?? '';
}

function hasSocketOf({ heldSocket }: SocketFolder, { Mounts }: { Mounts?: { Source?: string }[] }): boolean {
  return Mounts?.some(({ Source }) => Source === heldSocket) ?? false;
}

function stopServing({ folder, server }: Served): Promise<void> {
  server.close();
  server.closeAllConnections();
  return folder.close();
}
