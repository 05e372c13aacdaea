import { z } from 'zod';
import { DesiredState } from '../../core/engine/task-state.ts';
import {
  AssignedTask,
  CompleteAssignments,
  IncrementalAssignments,
  Resync,
  TaskSpec,
} from '../../core/protocol/agent.ts';
import { IngressPort, NetworkService, ViewUpdate } from '../../core/protocol/networks.ts';
import { AssignedVolume } from '../../core/protocol/volumes.ts';
import { isDefined } from '../../core/util/collections.ts';
import { Id } from '../../core/util/ids.ts';

// The protocol as an agent reads it. A newer control plane may send values that this one has never heard of, and each
// must cost only the item that holds it.

/** A list, less the items that cannot be read. */
function readable<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z.array(item.optional().catch(undefined)).transform((items) => items.filter(isDefined));
}

/** A task that cannot be run. It is still the node's, so one that runs already must not be taken for removed. */
const UnreadableTask = z
  .object({ id: Id, desiredState: DesiredState.optional().catch(undefined) })
  .transform((task) => ({ ...task, isUnreadable: true as const }));
export type UnreadableTask = z.infer<typeof UnreadableTask>;

const tasksAndSpecs = { tasks: readable(z.union([AssignedTask, UnreadableTask])), specs: readable(TaskSpec) };

export const ReceivedAssignments = CompleteAssignments.extend({
  ...tasksAndSpecs,
  volumes: readable(AssignedVolume).optional(),
});
export type ReceivedAssignments = z.infer<typeof ReceivedAssignments>;

export const ReceivedMessage = z.discriminatedUnion('kind', [IncrementalAssignments.extend(tasksAndSpecs), Resync]);
export type ReceivedMessage = z.infer<typeof ReceivedMessage>;

export const ReceivedView = ViewUpdate.extend({
  peers: readable(ViewUpdate.shape.peers.element),
  services: readable(
    NetworkService.extend({ ports: readable(IngressPort), localPorts: readable(IngressPort).optional() }),
  ),
});
