import pLimit from 'p-limit';
import { type Task, TaskFailure } from '../../../agent/contracts/task.ts';
import type { NodeNetworking } from '../../../core/engine/node.ts';
import { AGENT_API, type NetworkMessage } from '../../../core/protocol/agent.ts';
import { type Lease, type NetworkDirectory, NetworkView } from '../../../core/protocol/networks.ts';
import { type SimCluster, type SimOptions, simulate } from './cluster.ts';
import { publicKeyOf } from './data-plane.ts';
import { DockerClient, type Reply } from './docker.ts';
import type { SimNode } from './node.ts';

/** A node's side of the network protocol at its plainest: it leases addresses for its tasks, and no more. */
class Tenant {
  readonly heard: NetworkMessage[] = [];
  /** Task IDs by address, by network. */
  readonly #given = new Map<string, Map<string, string>>();
  readonly #subnets = new Map<string, string>();
  readonly #oneAtATime = pLimit(1);
  readonly #api: DockerClient;

  constructor(
    cluster: SimCluster,
    readonly node: SimNode,
  ) {
    const headers = { Authorization: `Bearer ${node.secret}` };
    this.#api = new DockerClient((path, init) => cluster.fetch(AGENT_API + path, { ...init, headers }));
    const controllerOf = node.engine.controller.bind(node.engine);
    node.engine.controller = (task, dependencies) => {
      const controller = controllerOf(task, dependencies);
      const addresses = () => this.#oneAtATime(() => this.#addressesOf(task));
      return {
        ...controller,
        prepare: async (signal) => ({ ...(await addresses()), ...(await controller.prepare(signal)) }),
      };
    };
  }

  call(method: string, path: string, body?: unknown): Promise<Reply> {
    return this.#api.call(method, path, body);
  }

  async lease(networkId: string, addresses = 0, giveBack?: object): Promise<Lease> {
    return (await this.#api.ok('PUT', `/networks/${networkId}/lease`, { addresses, giveBack })).lease;
  }

  async leave(networkId: string): Promise<void> {
    const { lease } = await this.view(networkId);
    await this.#api.ok('DELETE', `/networks/${networkId}/lease?revision=${lease.revision}`);
  }

  async view(networkId: string): Promise<NetworkView> {
    return NetworkView.parse(await this.#api.get(`/networks/${networkId}`));
  }

  directory(): Promise<NetworkDirectory> {
    return this.#api.get('/networks');
  }

  async #addressesOf(task: Task): Promise<object> {
    const addresses: Record<string, string> = {};
    for (const { id } of task.spec.networks ?? []) {
      const given = this.#given.get(id) ?? new Map<string, string>();
      this.#given.set(id, given);
      const ended = this.node.engine.containers().filter(({ state }) => state === 'exited');
      for (const [address, holder] of given) if (ended.some((it) => it.task.id === holder)) given.delete(address);

      const { status, body } = await this.call('PUT', `/networks/${id}/lease`, { addresses: given.size + 1 });
      if (status >= 500) throw new Error(body.message);
      const free = body.lease?.blocks.flatMap((block) => block.addresses).find((it: string) => !given.has(it));
      if (!free) throw new TaskFailure(body.exhausted ?? body.message);
      given.set(free, task.id);
      const subnet = this.#subnets.get(id) ?? (await this.view(id)).subnet;
      this.#subnets.set(id, subnet);
      addresses[id] = subnet.replace(/.*\//, `${free}/`);
    }
    return { addresses };
  }
}

/** A simulated cluster whose nodes can carry overlays, unless `abilities` says otherwise. */
export async function simulateOverlays(
  { nodes = 3, ...options }: Omit<SimOptions, 'nodes'> & { nodes?: number } = {},
  abilities: Partial<NodeNetworking>[] = [],
) {
  const described = Array.from({ length: nodes }, (_, at) => ({
    Networking: { Overlay: true, Encryption: true, PublicKey: publicKeyOf(at + 1), ...abilities[at] },
  }));
  const cluster = await simulate({ ...options, nodes: described });
  const tenants = cluster.nodes.map((node) => new Tenant(cluster, node));
  const send = cluster.queues.send.bind(cluster.queues);
  cluster.queues.send = (nodeId, message) => {
    if (message.kind === 'network') tenants.find(({ node }) => node.id === nodeId)?.heard.push(message);
    return send(nodeId, message);
  };
  const network = async (Name: string, fields: object = {}): Promise<string> =>
    (await cluster.docker.ok('POST', '/networks/create', { Name, Driver: 'overlay', ...fields })).Id;
  return { cluster, docker: cluster.docker, tenants, network };
}
