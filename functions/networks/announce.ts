import pLimit from 'p-limit';
import { z } from 'zod';
import { type NetworkMessage, PROTOCOL_VERSION } from '../../core/protocol/agent.ts';
import { clusters } from '../cluster/records.ts';
import { defineController, type Outcome, onChange } from '../runtime/controller.ts';
import type { NetworksContext } from './context.ts';
import { directoryOf } from './directory.ts';
import { leases, networkHeads } from './records.ts';

const PARALLEL_SENDS = 32;

/** Between two announcements of a network. The longest stays well within the time that a stopping task waits. */
function pauseMs(nodes: number): number {
  return Math.min(2000, Math.max(200, 10 * nodes));
}

/**
 * Tells the holders of a network's leases, or with no network every node, that there is a new version to fetch. The
 * pause makes the number of messages follow time rather than tasks. A lost one is made up for by heartbeats.
 */
export const announceController = defineController({
  name: 'announce',
  key: z.object({ networkId: z.string().optional() }),
  watches: [
    onChange(clusters, (before, after) => (before?.directory?.version === after?.directory?.version ? [] : [{}])),
  ],
  contendsFor: ({ networkId }) => `network ${networkId}`,
  reconcile: announce,
});

async function announce(context: NetworksContext, { networkId }: { networkId?: string }): Promise<Outcome> {
  const { store, fleet, cluster, clock } = context;
  if (networkId === undefined) {
    const { version } = directoryOf((await cluster.read()).value);
    await tell(context, [...(await fleet.nodes()).keys()], { version });
    return {};
  }

  const head = await store.get(networkHeads.at(networkId));
  if (!head || head.value.announced.version === head.value.version) return {};
  const { version, announced } = head.value;
  if (clock.now() < announced.quietUntil) return { wakeAt: announced.quietUntil };
  const holders = (await store.list(leases(networkId))).map(({ ref }) => ref.sk);
  const quietUntil = clock.now() + pauseMs(holders.length);
  await store.write((commit) => commit.update(head, { ...head.value, announced: { version, quietUntil } }));
  await tell(context, holders, { id: networkId, version });
  return {};
}

async function tell(
  context: NetworksContext,
  nodeIds: string[],
  news: Pick<NetworkMessage, 'id' | 'version'>,
): Promise<void> {
  const [{ epoch }, nodes] = await Promise.all([context.cluster.recent(), context.fleet.nodes()]);
  const message: NetworkMessage = { protocol: PROTOCOL_VERSION, kind: 'network', epoch, ...news };
  // Messages would only pile up for a node that is down, which catches up when it comes back.
  const listening = nodeIds.filter((id) => nodes.has(id) && nodes.get(id)?.status.state !== 'down');
  await pLimit(PARALLEL_SENDS).map(listening, (id) => context.queues.send(id, message));
}
