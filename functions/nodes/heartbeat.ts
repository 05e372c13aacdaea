import type { HeartbeatReply } from '../../core/protocol/agent.ts';
import type { UsageReport } from '../../core/protocol/usage.ts';
import { Conflict, retrying } from '../store/store.ts';
import type { NodesContext } from './context.ts';
import { readSighting, removedNode, unknownNode, wasRemoved } from './identity.ts';
import { reopened } from './ledger.ts';
import { changeNode } from './node-changes.ts';
import { heartbeatKey, type Ledger, ledgerKey, type NodeStatus } from './records.ts';
import { keepCrowdedUsage, usageToStore } from './usage.ts';

const LONGEST_LINE = 4;

/**
 * Heartbeats are most of a quiet cluster's bill, so they are let in on the node's last sighting, and mostly cost one
 * read: a ledger changes and goes with its node, and so says whether that sighting still holds.
 */
export async function heartbeat(
  context: NodesContext,
  id: string,
  report?: UsageReport,
): Promise<Omit<HeartbeatReply, 'networks'>> {
  const { auxiliary, cluster, clock, sightings } = context;
  const { epoch, heartbeatMs: periodMs } = await cluster.recent();

  const at = clock.now();
  const usage = report && usageToStore(report, periodMs, at);
  // The liveness check writes the ledger and then reads the heartbeat. In the opposite order, one sees the other.
  await auxiliary.write((commit) => commit.overwrite(heartbeatKey(id), { at, periodMs, usage }));
  const [ledger] = await Promise.all([
    clearSuspicion(context, id),
    report && keepCrowdedUsage(context, id, report, periodMs),
  ]);
  if (!ledger) await auxiliary.write((commit) => commit.clear(heartbeatKey(id)));

  const seen = sightings.get(id);
  const node = seen && seen.version === ledger?.nodeVersion ? seen : await readSighting(context, id);
  if (!node) throw (await wasRemoved(context, id)) ? removedNode(id) : unknownNode();
  if (node.status.state !== 'ready') await markReady(context, id, node.status);
  const maySkip = (await context.skipping.isAllowed(periodMs, sightings.size)) || undefined;
  return { epoch, version: ledger?.assignments.version ?? 0, periodMs, maySkip };
}

/** Reads the node's ledger, and fails any verdict of `lost` that is on its way. */
function clearSuspicion(context: NodesContext, nodeId: string): Promise<Ledger | undefined> {
  const { store } = context;
  return retrying(context, async () => {
    const ledger = await store.get(ledgerKey(nodeId));
    if (ledger?.value.suspected) {
      await store.write((commit) => commit.update(ledger, { ...reopened(ledger.value), suspected: undefined }));
    }
    return ledger?.value;
  });
}

/**
 * After an outage every node returns at once, and each change takes the roster. A heartbeat that waited in that line
 * would time out and join it again, so it leaves its node to the liveness check, which takes many to a commit.
 */
async function markReady(context: NodesContext, id: string, { lost }: NodeStatus): Promise<void> {
  if (!lost && context.rosterTurn.pendingCount >= LONGEST_LINE) return;
  try {
    await changeNode(context, id, (node) => ({ ...node, status: { state: 'ready', since: context.clock.now() } }));
  } catch (error) {
    if (lost || !(error instanceof Conflict)) throw error;
  }
}
