import { z } from 'zod';
import { DesiredState } from '../../core/engine/task-state.ts';
import { type NodeMessage, PROTOCOL_VERSION } from '../../core/protocol/agent.ts';
import { isDefined, sameJson } from '../../core/util/collections.ts';
import { ledgers } from '../nodes/records.ts';
import { MAX_MESSAGE_BYTES } from '../queues/queues.ts';
import { defineController, type Outcome, onChange } from '../runtime/controller.ts';
import { values } from '../store/store.ts';
import { describeTasks } from './assignments.ts';
import type { TasksContext } from './context.ts';
import { taskKey } from './records.ts';

const Dispatch = z.object({
  nodeId: z.string(),
  appliesTo: z.int(),
  version: z.int(),
  changed: z.record(z.string(), DesiredState.nullable()),
  /** The change is one that only the complete set carries. */
  resync: z.boolean().optional(),
});
type Dispatch = z.infer<typeof Dispatch>;

/**
 * Tells a node what changed between two versions of its assignments. It writes nothing, so repeating it is free, and
 * it needs no resync, as a heartbeat's reply names the latest version.
 */
export const dispatchController = defineController({
  name: 'dispatch',
  key: Dispatch,
  watches: [
    onChange(ledgers, (before, after): Dispatch[] => {
      if (!before || !after) return [];
      const { version, changed } = after.assignments;
      const appliesTo = before.assignments.version;
      const resync = !sameJson(before.volumes, after.volumes);
      return version === appliesTo ? [] : [{ nodeId: after.nodeId, appliesTo, version, changed, resync }];
    }),
  ],
  merge: joinConsecutive,
  contendsFor: ({ nodeId }) => `dispatch ${nodeId}`,
  reconcile: dispatch,
});

function joinConsecutive(dispatches: Dispatch[]): Dispatch[] {
  const latest = new Map<string, Dispatch>();
  return dispatches.filter((next) => {
    const last = latest.get(next.nodeId);
    if (last?.version !== next.appliesTo) {
      latest.set(next.nodeId, next);
      return true;
    }
    const changed = { ...last.changed, ...next.changed };
    Object.assign(last, { version: next.version, changed, resync: last.resync || next.resync });
    return false;
  });
}

async function dispatch(context: TasksContext, work: Dispatch): Promise<Outcome> {
  const { nodeId, appliesTo, version, changed, resync } = work;
  const { epoch } = await context.cluster.recent();
  const position = { protocol: PROTOCOL_VERSION, epoch, version } as const;
  const ids = Object.keys(changed);
  const kept = ids.filter((id) => changed[id] !== null);

  // A task may have moved on since. Its desired state is the one of this version, so that the chain stays exact.
  const tasks = values((await context.store.getMany(kept.map(taskKey))).filter(isDefined))
    .filter((task) => task.nodeId === nodeId)
    .map((task) => ({ ...task, desired: changed[task.id] ?? task.desired }));
  const message: NodeMessage = {
    kind: 'incremental',
    ...position,
    appliesTo,
    removed: ids.filter((id) => changed[id] === null),
    ...(await describeTasks(context, tasks)),
  };

  const sendable =
    !resync && tasks.length === kept.length && Buffer.byteLength(JSON.stringify(message)) <= MAX_MESSAGE_BYTES;
  await context.queues.send(nodeId, sendable ? message : { ...position, kind: 'resync' });
  return {};
}
