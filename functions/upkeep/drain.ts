import { z } from 'zod';
import { currentNodes } from '../nodes/context.ts';
import { changeNode, commitNodes } from '../nodes/node-changes.ts';
import { ledgers, type Node, nodes } from '../nodes/records.ts';
import { defineController, type Outcome, onChange } from '../runtime/controller.ts';
import type { ServicesContext } from '../services/context.ts';
import { hasEnded } from '../services/orchestrator/slot-view.ts';
import { values } from '../store/store.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import { tasksOfNode } from '../tasks/reads.ts';
import type { Task } from '../tasks/records.ts';

/** No ledger shows the end of a task that was told to stop and holds nothing. */
const STOPPING_POLL_MS = 1000;

/** Pauses the node and marks it. Each group then moves its own tasks away. */
export function startDrain(context: ServicesContext, nodeId: string): Promise<void> {
  return changeNode(context, nodeId, (node) =>
    node.drain || node.spec.Availability === 'drain'
      ? node
      : { ...node, spec: { ...node.spec, Availability: 'pause' }, drain: { since: context.clock.now() } },
  );
}

/** A lost node will never say that a task has stopped. */
export const isStillOn = (node: Node, task: Task): boolean => (node.status.lost ? isLive(task) : !hasEnded(task));

/** A global service's task, such as a proxy or a log shipper, serves the others until they have gone. */
export const goesLast = ({ slot, iteration }: Task): boolean => typeof slot === 'string' && iteration === undefined;

/** Ends a drain: once only global tasks are left, the availability becomes `drain`, which stops those. */
export const drainController = defineController({
  name: 'drain',
  key: z.object({ nodeId: z.string() }),
  watches: [onChange(ledgers, (_, after) => (after?.draining ? [{ nodeId: after.nodeId }] : []))],
  resync: async (_: ServicesContext, { once }) =>
    [...(await once(currentNodes)).values()].filter(({ drain }) => drain).map(({ id }) => ({ nodeId: id })),
  contendsFor: ({ nodeId }) => `node ${nodeId}`,
  reconcile: finishDrain,
});

async function finishDrain(context: ServicesContext, { nodeId }: { nodeId: string }): Promise<Outcome> {
  const before = await context.store.get(nodes.at(nodeId));
  if (!before?.value.drain) return {};
  const node = before.value;
  const left = values(await tasksOfNode(context.store, nodeId)).filter((t) => isStillOn(node, t) && !goesLast(t));
  if (left.length === 0) {
    const after: Node = { ...node, spec: { ...node.spec, Availability: 'drain' }, drain: undefined };
    await commitNodes(context, [{ before, after }]);
    return {};
  }
  if (left.some(isLive) || node.status.state !== 'ready') return {};
  return { wakeAt: (Math.floor(context.clock.now() / STOPPING_POLL_MS) + 1) * STOPPING_POLL_MS };
}
