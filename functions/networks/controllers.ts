import { z } from 'zod';
import { groupBy, sameJson, unique } from '../../core/util/collections.ts';
import { digest } from '../../core/util/ids.ts';
import { type Node, nodes } from '../nodes/records.ts';
import { type Controller, defineController, type Outcome, onChange } from '../runtime/controller.ts';
import { ownerOf } from '../store/partition.ts';
import { values } from '../store/store.ts';
import { announceController } from './announce.ts';
import type { NetworksContext } from './context.ts';
import { directoryOf, refreshDirectory } from './directory.ts';
import { leasesOfNode } from './leases.ts';
import { changeTo } from './members.ts';
import { meshFactsOf } from './mesh.ts';
import { attachments, endpoints, leases, type Network, type NetworkHead, networkHeads, networks } from './records.ts';
import { deleteNetwork, isCommon } from './registry.ts';

/** As many as keep the head within one write unit. */
const CHANGES_KEPT = 24;

/** With no `changed`, the network is audited for lost changes, and `services` stands for the services on it. */
const NetworkKey = z.object({
  networkId: z.string(),
  changed: z.array(z.string()).optional(),
  services: z.string().optional(),
});
type NetworkKey = z.infer<typeof NetworkKey>;

const change = (networkId: string, name: string): NetworkKey => ({ networkId, changed: [name] });

const readNetworks = async ({ store }: NetworksContext): Promise<Network[]> => values(await store.list(networks));

/** Gives a network's view a new version for what has changed, or deletes a removed network that no node holds. */
export const networkController = defineController({
  name: 'network',
  key: NetworkKey,
  watches: [
    onChange(networks, (_, after) => (after?.removed ? [change(after.id, changeTo.network)] : [])),
    onChange(leases, (before, after, { pk, sk }) => (before && after ? [] : [change(ownerOf(pk), changeTo.node(sk))])),
    onChange(attachments, (_before, _after, { pk, sk }) => [change(ownerOf(pk), changeTo.service(sk))]),
    onChange(endpoints, (before, after, { pk, sk }) =>
      Object.keys({ ...before, ...after })
        .filter((networkId) => !sameJson(before?.[networkId], after?.[networkId]))
        .map((networkId) => change(networkId, changeTo.group(ownerOf(pk), sk))),
    ),
  ],
  merge: (keys) =>
    [...groupBy(keys, ({ networkId }) => networkId)].map(([networkId, same]) => ({
      networkId,
      changed: unique(same.flatMap(({ changed = [] }) => changed)),
    })),
  async resync({ serviceStamps }: NetworksContext, sweep) {
    const stamps = await serviceStamps(sweep);
    return (await sweep.once(readNetworks)).map(({ id }) => ({ networkId: id, services: stamps.get(id) }));
  },
  contendsFor: ({ networkId }) => `network ${networkId}`,
  reconcile: reconcileNetwork,
});

async function reconcileNetwork(context: NetworksContext, work: NetworkKey): Promise<Outcome> {
  const { networkId, changed, services } = work;
  const { store } = context;
  const [network, head] = await Promise.all([store.get(networks.at(networkId)), store.get(networkHeads.at(networkId))]);
  if (!network || !head) return {};
  if (network.value.removed && (await store.list(leases(networkId), { limit: 1 })).length === 0) {
    await deleteNetwork(context, network);
    return {};
  }
  const after = changed ? withChanges(head.value, changed) : await audit(context, network.value, head.value, services);
  if (after !== head.value) await store.write((commit) => commit.update(head, after));
  return { next: after.announced.version === after.version ? [] : [announceController.work({ networkId })] };
}

/** The last audit is forgotten, or a lost change back to what it saw would never be found. */
function withChanges({ version, recent, announced }: NetworkHead, changed: string[]): NetworkHead {
  return { announced, version: version + changed.length, recent: [...recent, ...changed].slice(-CHANGES_KEPT) };
}

/** The stream may have lost a change. If anything differs from the last audit, a new version makes all read afresh. */
async function audit(
  { store, fleet }: NetworksContext,
  network: Network,
  head: NetworkHead,
  services: string | undefined,
): Promise<NetworkHead> {
  const [held, nodes] = await Promise.all([store.list(leases(network.id)), fleet.nodes()]);
  const peers = held.map(({ ref, value: { blocks } }) => {
    const node = nodes.get(ref.sk);
    return [ref.sk, blocks[0], ...(node ? reachOf(node) : [])];
  });
  const audited = digest(JSON.stringify([network.removed, peers, services])).slice(-12);
  return audited === head.audited ? head : { ...head, version: head.version + 1, recent: [], audited };
}

function reachOf({ address, description: { Networking } }: Node): unknown[] {
  return [address, Networking?.PublicKey, ...(Networking?.Mesh ? [Networking.Mesh] : [])];
}

/** When a node's address or public key changes, its peers on each network must hear. The audit covers a lost change. */
export const peerController = defineController({
  name: 'peer',
  key: z.object({ nodeId: z.string() }),
  watches: [
    onChange(nodes, (before, after) =>
      before && after && !sameJson(reachOf(before), reachOf(after)) ? [{ nodeId: after.id }] : [],
    ),
  ],
  contendsFor: ({ nodeId }) => `peer ${nodeId}`,
  async reconcile({ store }: NetworksContext, { nodeId }) {
    const held = await leasesOfNode(store, nodeId);
    return { next: held.map(([networkId]) => networkController.work(change(networkId, changeTo.node(nodeId)))) };
  },
});

/** Decides which networks every node carries, which nodes relay, and the next encryption key. */
export const directoryController: Controller<NetworksContext> = defineController({
  name: 'directory',
  key: z.object({}),
  watches: [
    onChange(networks, (before, after) =>
      Boolean(before && isCommon(before)) === Boolean(after && isCommon(after)) ? [] : [{}],
    ),
    onChange(networks, (before, after) => (before?.encrypted && !after ? [{}] : [])),
    onChange(nodes, (before, after) => (sameJson(meshFactsOf(before), meshFactsOf(after)) ? [] : [{}])),
  ],
  async resync({ cluster }, { once }) {
    const { common, keys } = directoryOf(await cluster.recent());
    return common.length > 0 || keys.length > 0 || (await once(readNetworks)).length > 0 ? [{}] : [];
  },
  // It looks again after a write, since the directory's guard does not cover the networks that it was made from.
  reconcile: async (context) => ((await refreshDirectory(context)) ? { next: [directoryController.work({})] } : {}),
});
