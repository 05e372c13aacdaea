import { z } from 'zod';
import { isTerminal } from '../../core/engine/task-state.ts';
import {
  type LeaseEnd,
  type LeaseReply,
  LeaseRequest,
  type NetworkDirectory,
  NetworkRefusal,
  type NetworkVersions,
  type Peer,
  type ViewUpdate,
} from '../../core/protocol/networks.ts';
import { Id } from '../../core/util/ids.ts';
import { readBody } from '../http/body.ts';
import { ApiError } from '../http/errors.ts';
import { readQuery } from '../http/query.ts';
import { agentRoute, type Route } from '../http/route.ts';
import { retrying, type Stored, values } from '../store/store.ts';
import { tasksOfNode } from '../tasks/reads.ts';
import { BlockMap, exhausted } from './blocks.ts';
import type { NetworksContext } from './context.ts';
import { directoryOf, meshFor, revealKeys } from './directory.ts';
import { endpointsFor } from './endpoints.ts';
import { capacityOf, endLease, growLease, leaseView, ownAddress, shrinkLease } from './leases.ts';
import { servicesChangedSince } from './members.ts';
import { leases, type Network, type NodeLease, networkHeads, networks } from './records.ts';
import { isCommon } from './registry.ts';

const whole = z.coerce.number().int().optional();
const ViewQuery = z.object({ epoch: whole, since: whole });

/** The routes of `core/protocol/networks.ts`. */
export function agentNetworkRoutes(context: NetworksContext): Route[] {
  return [
    agentRoute('GET', '/networks', 'agent.fetch', async (c, nodeId) => c.json(await directory(context, nodeId))),
    agentRoute('GET', '/networks/:id', 'agent.fetch', async (c, nodeId) =>
      c.json(await view(context, c.req.param('id'), nodeId, readQuery(c.req, ViewQuery))),
    ),
    agentRoute('PUT', '/networks/:id/lease', 'agent.report', async (c, nodeId) => {
      const { value } = await readBody(c.req, LeaseRequest);
      return c.json(await retrying(context, () => lease(context, c.req.param('id'), nodeId, value)));
    }),
    agentRoute('DELETE', '/networks/:id/lease', 'agent.report', async (c, nodeId) =>
      c.json(await retrying(context, () => end(context, c.req.param('id'), nodeId, c.req.query('revision')))),
    ),
  ];
}

/** For a heartbeat's reply, at the cost of one read at most. */
export async function networkVersions({ store, cluster }: NetworksContext, asked?: string): Promise<NetworkVersions> {
  const id = Id.safeParse(asked).data;
  const view = id ? { id, version: (await store.get(networkHeads.at(id)))?.value.version ?? null } : undefined;
  return { directory: directoryOf(await cluster.recent()).version, view };
}

async function directory(context: NetworksContext, nodeId: string): Promise<NetworkDirectory> {
  const { value } = await context.cluster.read();
  const { version, common } = directoryOf(value);
  const [keys, mesh] = await Promise.all([revealKeys(context, value), meshFor(context, value, nodeId)]);
  return { epoch: value.epoch, version, common, keys, mesh, now: context.clock.now() };
}

const gone = (name: string): ApiError => new ApiError(404, `network ${name} has been removed`, NetworkRefusal.gone);

async function read(
  { store }: NetworksContext,
  id: string,
  nodeId: string,
): Promise<[Stored<Network> | undefined, Stored<NodeLease> | undefined]> {
  if (!Id.safeParse(id).success) return [undefined, undefined];
  return Promise.all([store.get(networks.at(id)), store.get(leases(id).at(nodeId))]);
}

async function isNeeded({ store, revisions }: NetworksContext, network: Network, nodeId: string): Promise<boolean> {
  if (isCommon(network)) return true;
  const tasks = values(await tasksOfNode(store, nodeId)).filter(({ status }) => !isTerminal(status.state));
  const revisionOf = await revisions.load(tasks);
  return tasks.some((task) => revisionOf(task).networks?.some(({ id }) => id === network.id));
}

async function lease(context: NetworksContext, id: string, nodeId: string, request: LeaseRequest): Promise<LeaseReply> {
  const [stored, held] = await read(context, id, nodeId);
  if (!stored || (stored.value.removed && !held)) throw gone(stored?.value.name ?? id);
  const network = stored.value;
  if (!held && !(await isNeeded(context, network, nodeId))) {
    throw new ApiError(403, `this node has no task on network ${network.name}`, NetworkRefusal.notNeeded);
  }
  const { addresses, giveBack } = request;
  const kept =
    held && giveBack?.revision === held.rev ? await shrinkLease(context.store, id, held, giveBack.blocks) : held;
  const grown = await growLease(context, stored, nodeId, kept, addresses);
  if (!grown) throw new ApiError(409, exhausted(network), NetworkRefusal.exhausted);
  const isShort = capacityOf(network, grown.value) < addresses;
  return { lease: leaseView(network, grown), exhausted: isShort ? exhausted(network) : undefined };
}

async function end(
  context: NetworksContext,
  id: string,
  nodeId: string,
  revision: string | undefined,
): Promise<LeaseEnd> {
  const [network, held] = await read(context, id, nodeId);
  if (!network || !held) return {};
  if (held.rev !== revision) return { lease: leaseView(network.value, held) };
  await endLease(context.store, id, held);
  return {};
}

async function view(
  context: NetworksContext,
  id: string,
  nodeId: string,
  known: z.infer<typeof ViewQuery>,
): Promise<ViewUpdate> {
  // The head is read first, so that the rest is no older than the version that it is given.
  const head = Id.safeParse(id).success ? await context.store.get(networkHeads.at(id)) : undefined;
  const [stored, held] = await read(context, id, nodeId);
  if (!head || !stored) throw gone(id);
  const network = stored.value;
  const { name, subnet, vni, internal, attachable, ingress, encrypted, mtu } = network;
  if (!held) throw new ApiError(409, `this node holds no lease on network ${name}`, NetworkRefusal.noLease);

  const [members, nodes, { epoch }] = await Promise.all([
    context.members.at(id, head.value),
    context.fleet.nodes(),
    context.cluster.recent(),
  ]);
  const map = new BlockMap(network);
  const peers = [...members.leases.values()].flatMap((other): Peer[] => {
    const node = nodes.get(other.nodeId);
    if (!node || node.id === nodeId) return [];
    const { PublicKey: publicKey, Mesh } = (encrypted && node.description.Networking) || {};
    const mesh = Mesh && { otherAddress: Mesh.OtherAddress };
    return [{ nodeId: node.id, address: node.address, overlayAddress: ownAddress(map, other), publicKey, mesh }];
  });
  const changed =
    known.epoch === epoch && known.since !== undefined ? servicesChangedSince(head.value, known.since) : undefined;
  const listed = changed?.flatMap((handle) => members.services.get(handle) ?? []) ?? [...members.services.values()];
  return {
    ...{ epoch, version: head.value.version, id, name, subnet, vni, internal, attachable, ingress, encrypted, mtu },
    removed: network.removed ?? false,
    lease: leaseView(network, held),
    peers,
    changed,
    services: listed.map(({ attachment, groups }) => ({
      ...attachment,
      endpoints: endpointsFor(nodeId, subnet, [...groups.values()].flat()),
    })),
  };
}
