import { z } from 'zod';
import { chunks, unique } from '../../core/util/collections.ts';
import { clusters } from '../cluster/records.ts';
import type { Controller, Outcome } from '../runtime/controller.ts';
import { defineController, onChange } from '../runtime/controller.ts';
import { retrying } from '../store/store.ts';
import type { NodesContext } from './context.ts';
import { decideLiveness, TIMER_SLACK_MS } from './decide-liveness.ts';
import { commitNodes, MAX_NODES_PER_COMMIT, suspectNodes } from './node-changes.ts';
import type { Heartbeat, Node, NodeStatus } from './records.ts';
import { heartbeatKey, heartbeats, livenessKey, nodes, shardOf } from './records.ts';

/** `due` identifies the one timer that carries the chain of checks forward. A restart begins a new chain. */
const LivenessKey = z.object({ due: z.number().optional(), restarted: z.boolean().optional() });
type LivenessKey = z.infer<typeof LivenessKey>;

/** Marks silent nodes unknown or down, and those that are heard again ready. Each check sets the timer for the next. */
export const livenessController: Controller<NodesContext, LivenessKey> = defineController({
  name: 'liveness',
  key: LivenessKey,
  watches: [
    // The next check and the grace were timed by the old period, which may have been an hour.
    onChange(clusters, (before, after) =>
      before && after && after.heartbeatMs !== before.heartbeatMs ? [{ restarted: true }] : [],
    ),
  ],
  resync: async () => [{}],
  reconcile: checkLiveness,
});

async function checkLiveness(context: NodesContext, { due, restarted: asked = false }: LivenessKey): Promise<Outcome> {
  const { auxiliary, fleet, cluster, queues, clock } = context;
  const stored = await auxiliary.get(livenessKey);
  const state = stored?.value;
  const { heartbeatMs: periodMs } = asked ? (await cluster.read()).value : await cluster.recent();
  // A check that is further off than this was timed by a longer period, and the news of the change was lost.
  const restarted = asked || (state !== undefined && state.nextAt > clock.now() + 2 * periodMs + TIMER_SLACK_MS);
  const ownsChain = restarted || !state || due === state.nextAt || clock.now() > state.nextAt + TIMER_SLACK_MS;
  if (!ownsChain) return {};

  // The time is taken first, so that slow reads cannot make a heartbeat look older than it was.
  const now = clock.now();
  const known = await fleet.nodes();
  const shards = unique([...known.keys()].map(shardOf));
  const beats = (await Promise.all(shards.map((shard) => auxiliary.list(heartbeats(shard))))).flat();
  const heard = new Map(beats.map(({ ref, value }) => [ref.sk, value]));
  const decision = decideLiveness({
    nodes: [...known.values()],
    heartbeats: heard,
    state,
    restarted,
    periodMs,
    now,
  });

  await auxiliary.write((commit) => commit.save(livenessKey, stored, decision.state));
  const { nextAt } = decision.state;
  await queues.wake(livenessController.work({ due: nextAt }), nextAt - clock.now(), { isUnique: true });

  // A second run would not own the chain, so a conflict is retried here, or the verdicts after it would be lost.
  for (const batch of chunks([...decision.statuses], MAX_NODES_PER_COMMIT)) {
    await retrying(context, () => commitStatuses(context, new Map(batch), known, heard));
  }
  return {};
}

/** Leaves to the next check any node that has changed since the decision, or has broken the silence it was judged by. */
async function commitStatuses(
  context: NodesContext,
  statuses: Map<string, NodeStatus>,
  known: ReadonlyMap<string, Node>,
  heard: ReadonlyMap<string, Heartbeat>,
): Promise<void> {
  const ids = [...statuses.keys()];
  await suspectNodes(
    context,
    ids.filter((id) => statuses.get(id)?.lost),
  );
  const [current, beats] = await Promise.all([
    context.store.getMany(ids.map(nodes.at)),
    context.auxiliary.getMany(ids.map(heartbeatKey)),
  ]);
  const changes = current.flatMap((before, at) => {
    if (!before) return [];
    const { id, version } = before.value;
    const status = statuses.get(id);
    if (!status || version !== known.get(id)?.version) return [];
    if (status.state !== 'ready' && beats[at]?.value.at !== heard.get(id)?.at) return [];
    return { before, after: { ...before.value, status } };
  });
  if (changes.length > 0) await commitNodes(context, changes);
}
