import { Agent } from '../../../agent/agent.ts';
import type { CsiPorts } from '../../../agent/csi/module.ts';
import type { DataPlane } from '../../../agent/network/data-plane.ts';
import { LONG_POLL_MS, type QueueReceiver } from '../../../agent/session/mailbox.ts';
import type { TunnelLink } from '../../../agent/tunnels/wire.ts';
import type { NodeDescription } from '../../../core/engine/node.ts';
import type { QueueAccess } from '../../../core/protocol/agent.ts';
import type { Clock } from '../../../core/util/clock.ts';
import { type FakeContainer, FakeExecutor, MemoryStateStore } from '../fake-executor.ts';
import type { SimCluster } from './cluster.ts';
import { FakePlugin, type PluginOptions } from './plugin.ts';
import type { FakeStorage } from './storage.ts';

/** What a node needs of its cluster, which the demo gives in real time. */
export interface Surroundings
  extends Pick<SimCluster, 'random' | 'log' | 'queues' | 'storages' | 'meterOf' | 'fetch' | 'until'> {
  clock: Clock & { settle(): Promise<void> };
}

/** A host: the production agent over a fake engine, and a network cable that can be pulled. */
export class SimNode {
  readonly engine: FakeExecutor;
  readonly disk = new MemoryStateStore();
  readonly plugins: FakePlugin[] = [];
  /** Given one before it starts, the agent takes part in overlay networks. */
  dataPlane: DataPlane | undefined;
  /** Likewise for tunnels, which need a real connection. */
  tunnelLink: TunnelLink | undefined;
  id = '';
  isCutOff = false;
  #agent: Agent | undefined;
  /** Set while an agent runs. */
  #announcePlugins: (() => void) | undefined;

  constructor(
    private readonly cluster: Surroundings,
    readonly address: string,
    description: Partial<NodeDescription>,
  ) {
    this.engine = new FakeExecutor(cluster.clock, description);
  }

  get hostname(): string {
    return this.engine.description.Hostname;
  }

  /** What the node shows the API. */
  get secret(): string {
    return JSON.parse(this.disk.documents.get('identity') ?? '{}').secret;
  }

  async start(joinToken?: string): Promise<void> {
    const { clock, random, log } = this.cluster;
    this.#agent = new Agent({
      clock,
      random,
      log,
      store: this.disk,
      openExecutor: (node) => this.engine.open(node),
      dataPlane: this.dataPlane,
      tunnelLink: this.tunnelLink,
      meter: this.cluster.meterOf?.(this),
      csi: this.#csiPorts(),
      address: async () => this.address,
      transport: (path, call) => this.#overNetwork(() => this.cluster.fetch(path, call)),
      openReceiver: (access) => this.#receiver(access),
    });
    this.id = await this.cluster.until(this.#agent.start(joinToken));
    await clock.settle();
  }

  /** The agent goes, and its containers stay. */
  async stop(): Promise<void> {
    await this.#agent?.close();
  }

  /** The control plane has been told of it by the time that this resolves. */
  async addCsiPlugin(storage: FakeStorage, options: PluginOptions = {}): Promise<FakePlugin> {
    const plugin = new FakePlugin(storage, this.cluster.clock, this.hostname, options);
    storage.unreachable.set(plugin.nodeId, () => this.isCutOff || this.#announcePlugins === undefined);
    plugin.beforeUnpublish = (id) =>
      storage.require(this.#usersOf(id).length === 0, `${this.hostname} unpublished a volume under a container`);
    this.cluster.storages.add(storage);
    this.plugins.push(plugin);
    this.#announcePlugins?.();
    await this.cluster.clock.settle();
    return plugin;
  }

  /** The agent, the containers, their secrets and the mounts all go. `start` boots the host again. */
  async powerOff(): Promise<void> {
    await this.stop();
    for (const { task } of this.engine.running()) this.engine.exit(task.id, 255);
    for (const container of this.engine.containers()) if (container.state === 'exited') container.files = [];
    for (const plugin of this.plugins) plugin.loseMounts();
  }

  #usersOf(volumeId: string): FakeContainer[] {
    return this.engine.running().filter(({ task }) => task.volumes?.some(({ id }) => id === volumeId));
  }

  #csiPorts(): CsiPorts {
    return {
      watchPlugins: (found, signal) => {
        this.#announcePlugins = () => found([...this.plugins]);
        signal.addEventListener('abort', () => {
          this.#announcePlugins = undefined;
        });
        this.#announcePlugins();
      },
      users: {
        running: async (volumeId) => this.#usersOf(volumeId).map(({ task }) => task.id),
        kill: async (taskId) => this.engine.exit(taskId, 137),
      },
    };
  }

  async #overNetwork<T>(call: () => Promise<T>): Promise<T> {
    if (this.isCutOff) throw new Error('network is unreachable');
    const reply = await call();
    if (this.isCutOff) throw new Error('connection reset');
    return reply;
  }

  #receiver({ credentials }: QueueAccess): QueueReceiver {
    const { queues } = this.cluster;
    const holder = (): string => {
      const nodeId = queues.holderOf(credentials.sessionToken);
      if (nodeId === undefined) throw new Error('access denied');
      return nodeId;
    };
    return {
      receive: (signal) =>
        this.#overNetwork(async () => {
          const messages = await queues.receive(holder(), { max: 10, waitMs: LONG_POLL_MS, signal });
          if (!messages) throw new Error('the queue does not exist');
          return messages;
        }),
      acknowledge: (receipts) => this.#overNetwork(async () => queues.acknowledge(holder(), receipts)),
    };
  }
}
