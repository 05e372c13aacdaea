import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import type { Meter } from '../../../agent/metrics/meter.ts';
import type { DataPlane } from '../../../agent/network/data-plane.ts';
import type { NodeDescription } from '../../../core/engine/node.ts';
import type { Random } from '../../../core/util/ids.ts';
import type { Logger } from '../../../core/util/log.ts';
import { createApi } from '../../../functions/app/api.ts';
import type { AppContext } from '../../../functions/app/context.ts';
import { createContext } from '../../../functions/app/context.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { DEFAULT_ADDRESS_POOL } from '../../../functions/networks/address-pool.ts';
import { EmbeddedQueues } from '../../../functions/queues/embedded-queues.ts';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import { type EmbeddedPorts, startControlPlane } from '../../../infra/local/runner.ts';
import type { FakeContainer, ImageBehaviour } from '../fake-executor.ts';
import { MemoryKeyring } from '../memory-keyring.ts';
import { MemoryStorage } from '../memory-storage.ts';
import { VirtualClock } from '../virtual-clock.ts';
import { DockerClient } from './docker.ts';
import { SimInternet } from './internet.ts';
import { checkInvariants } from './invariants.ts';
import { SimNode } from './node.ts';
import { seededRandom } from './random.ts';
import type { FakeStorage } from './storage.ts';

export interface SimOptions {
  /** How many plain nodes, or what is particular about each. They are named n1, n2 and so on. */
  nodes?: number | Partial<NodeDescription>[];
  seed?: number;
  /** Further copies of the controllers, each with caches of its own, that all react to every change. */
  rivals?: number;
}

/** Starts a simulated cluster. When the test ends, its invariants are checked, and nothing may have logged an error. */
export async function simulate({ nodes = 3, seed = 1, rivals = 0 }: SimOptions = {}): Promise<SimCluster> {
  const cluster = new SimCluster(seededRandom(seed), (ports) => deployEmbedded(ports, rivals));
  await cluster.startServer();
  onTestFinished(async () => {
    await cluster.clock.settle();
    await checkInvariants(cluster.context.store);
    expect([...cluster.storages].flatMap(({ violations }) => violations)).toEqual([]);
    expect(cluster.logged.filter(({ level }) => level === 'error')).toEqual([]);
  });
  for (const description of typeof nodes === 'number' ? Array<object>(nodes).fill({}) : nodes) {
    await cluster.addNode(description);
  }
  return cluster;
}

/** A running control plane. Each call to the API goes to any one of its processes. */
export interface Deployment {
  contexts: AppContext[];
  stop(): Promise<void>;
}

async function deployEmbedded(ports: EmbeddedPorts, rivals: number): Promise<Deployment> {
  const { context, stop } = await startControlPlane(ports);
  for (let count = 0; count < rivals; count++) {
    const pool = runner.pool(await createContext(ports), (work) => void ports.queues.wake(work, 1000));
    ports.state.onChange((changes) => {
      for (const work of runner.workFor(changes)) pool.add(work);
    });
  }
  return { contexts: [context], stop };
}

type Api = ReturnType<typeof createApi>;

interface Server extends Deployment {
  ports: EmbeddedPorts;
  network: () => Api;
  socket: () => Api;
}

/** The production API, controllers and agents in one process, on a virtual clock, with fake engines. */
export class SimCluster {
  readonly clock = new VirtualClock();
  readonly nodes: SimNode[] = [];
  /** Those that any node has a CSI plugin for. */
  readonly storages = new Set<FakeStorage>();
  readonly logged: { level: string; message: string; fields: object }[] = [];
  readonly log: Logger;
  readonly internet = new SimInternet();
  storage = { state: new MemoryStorage(), auxiliary: new MemoryStorage() };
  keyring = new MemoryKeyring(Buffer.alloc(32, 7));
  /** An admin, on the trusted socket. Each call returns once all that follows from it without delay has happened. */
  readonly docker = new DockerClient((path, init) => this.#settled(this.#up().socket().request(path, init)));
  /** While false, the controllers run but nothing reaches the API over the network. */
  isReachable = true;
  /** While true, the change feed loses everything. */
  dropsChanges = false;
  /** Without it, agents that start report no usage, like those of the first release. */
  meterOf: ((node: SimNode) => Meter) | undefined;
  /** For the next server that starts. */
  auditDays: number | undefined;
  readonly #images = new Map<string, ImageBehaviour>();
  #server: Server | undefined;
  #isUp = false;

  constructor(
    readonly random: Random,
    private readonly deploy: (ports: EmbeddedPorts) => Promise<Deployment>,
  ) {
    const writer = (level: string) => (fields: object, message: string) => {
      this.logged.push({ level, message, fields });
    };
    this.log = { debug: writer('debug'), info: writer('info'), warn: writer('warn'), error: writer('error') };
  }

  get context(): AppContext {
    return this.#last().contexts[0] as AppContext;
  }

  get ports(): EmbeddedPorts {
    return this.#last().ports;
  }

  get queues(): EmbeddedQueues {
    return this.ports.queues;
  }

  /** A new process over the same tables. */
  async startServer(): Promise<void> {
    const { clock, random, log } = this;
    const ports: EmbeddedPorts = {
      state: new EmbeddedTable(this.storage.state),
      auxiliary: new EmbeddedTable(this.storage.auxiliary),
      queues: new EmbeddedQueues(clock, random),
      keyring: this.keyring,
      dialler: this.internet,
      clock,
      random,
      log,
      settings: {
        backend: 'embedded',
        pin: undefined,
        heartbeatMs: 5000,
        addressPool: DEFAULT_ADDRESS_POOL,
        auditDays: this.auditDays,
      },
    };
    const onChange = ports.state.onChange.bind(ports.state);
    ports.state.onChange = (listener) => onChange((changes) => this.dropsChanges || listener(changes));
    const deployment = await this.deploy(ports);
    const api = (trusted: boolean) => {
      const apps = deployment.contexts.map((context) => createApi(context, { trusted }));
      return () => apps[apps.length > 1 ? random(apps.length) : 0] as Api;
    };
    this.#server = { ...deployment, ports, network: api(false), socket: api(true) };
    this.#isUp = true;
    await clock.settle();
  }

  async stopServer(): Promise<void> {
    this.#isUp = false;
    await this.until(this.#last().stop());
  }

  /** A new, empty cluster at the same address, with a key of its own. */
  async replaceServer(): Promise<void> {
    await this.stopServer();
    this.storage = { state: new MemoryStorage(), auxiliary: new MemoryStorage() };
    this.keyring = new MemoryKeyring(Buffer.alloc(32, this.random(256)));
    await this.startServer();
  }

  /** A call over the network, with whatever credential it carries. */
  async fetch(path: string, init: RequestInit): Promise<Response> {
    if (!this.isReachable) throw new Error('connection refused');
    return this.#up().network().request(path, init);
  }

  /** A client on the network. */
  clientWith(token: string | undefined): DockerClient {
    const credential: Record<string, string> = token === undefined ? {} : { Authorization: `Bearer ${token}` };
    return new DockerClient((path, init) =>
      this.#settled(this.fetch(path, { ...init, headers: { ...init.headers, ...credential } })),
    );
  }

  async addNode(
    description: Partial<NodeDescription> = {},
    role: 'Worker' | 'Manager' = 'Worker',
    dataPlane?: DataPlane,
  ): Promise<SimNode> {
    const number = this.nodes.length + 1;
    const address = `192.0.${2 + (number >> 8)}.${number & 255}`;
    const node = new SimNode(this, address, { Hostname: `n${number}`, ...description });
    for (const [image, behaviour] of this.#images) node.engine.setImage(image, behaviour);
    node.dataPlane = dataPlane;
    this.nodes.push(node);
    await node.start((await this.docker.get('/swarm')).JoinTokens[role]);
    return node;
  }

  /** By host name or ID. */
  node(reference: string): SimNode {
    const node = this.nodes.find(({ hostname, id }) => hostname === reference || id === reference);
    if (!node) throw new Error(`no node ${reference}`);
    return node;
  }

  defineImage(image: string, behaviour: ImageBehaviour): void {
    this.#images.set(image, behaviour);
    for (const { engine } of this.nodes) engine.setImage(image, behaviour);
  }

  /** The containers that really run, whatever the control plane believes. */
  running(service?: string): FakeContainer[] {
    const all = this.nodes.flatMap(({ engine }) => engine.running());
    return all.filter(({ name }) => service === undefined || name.startsWith(`${service}.`));
  }

  /** How many of those each node has. */
  spread(service?: string): number[] {
    const running = this.running(service);
    return this.nodes.map(({ id }) => running.filter(({ task }) => task.nodeId === id).length);
  }

  /** The key of every item in the state table, but for the audit trail's. */
  storedKeys(): string[] {
    return [...this.storage.state.range(Buffer.of(0), Buffer.of(255))]
      .map(({ key }) => String(key))
      .filter((key) => !key.includes('iaudit'));
  }

  /** How many containers were ever started. */
  get starts(): number {
    return this.nodes.flatMap(({ engine }) => engine.starts).length;
  }

  async exit(task: { ID: string; NodeID: string }, exitCode: number): Promise<void> {
    this.node(task.NodeID).engine.exit(task.ID, exitCode);
    await this.advance(0);
  }

  /** Lets time pass, and a quarter of a second more for the pauses after conflicts. */
  async advance(seconds: number): Promise<void> {
    await this.clock.advance(seconds * 1000 + 250);
  }

  /** Calls `look` every tenth of a second. */
  async watch(seconds: number, look: () => void): Promise<void> {
    for (let tick = 0; tick < seconds * 10; tick++) {
      look();
      await this.clock.advance(100);
    }
  }

  /** Lets time pass only for as long as the promise needs it to. */
  async until<T>(promise: Promise<T>): Promise<T> {
    let isDone = false;
    const finish = () => {
      isDone = true;
    };
    promise.then(finish, finish);
    await setImmediate();
    for (let waitedMs = 0; !isDone; waitedMs += 10) {
      if (waitedMs > 120_000) throw new Error('still waiting after two simulated minutes');
      await this.clock.advance(10);
    }
    return promise;
  }

  async #settled(reply: Response | Promise<Response>): Promise<Response> {
    const response = await this.until(Promise.resolve(reply));
    await this.clock.settle();
    return response;
  }

  #last(): Server {
    if (!this.#server) throw new Error('the server was never started');
    return this.#server;
  }

  #up(): Server {
    if (!this.#isUp) throw new Error('connection refused');
    return this.#last();
  }
}
