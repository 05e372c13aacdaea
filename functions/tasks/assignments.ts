import { type AssignedTask, type CompleteAssignments, PROTOCOL_VERSION, TaskSpec } from '../../core/protocol/agent.ts';
import { shifted } from '../../core/protocol/restart-policy.ts';
import { unique } from '../../core/util/collections.ts';
import { genericResourcesIn } from '../nodes/claims.ts';
import type { Ledger } from '../nodes/records.ts';
import { ledgerKey } from '../nodes/records.ts';
import { checksumOf } from '../store/checksum.ts';
import { Conflict, values } from '../store/store.ts';
import type { TasksContext } from './context.ts';
import { assignmentOf } from './ledger-entries.ts';
import { tasksOfNode } from './reads.ts';
import type { Revision, Task } from './records.ts';

export type VolumesOf = (ledger: Ledger) => Promise<CompleteAssignments['volumes']>;

/** Throws Conflict if the node's tasks changed while they were being read. */
export async function completeAssignments(
  context: TasksContext,
  nodeId: string,
  volumesOf: VolumesOf,
): Promise<CompleteAssignments> {
  const { epoch } = await context.cluster.recent();
  const ledger = (await context.store.get(ledgerKey(nodeId)))?.value;
  const tasks = values(await tasksOfNode(context.store, nodeId)).filter((task) => task.nodeId === nodeId);
  if (checksumOf(tasks.map(assignmentOf)) !== ledger?.assignments.checksum) throw new Conflict();
  const { version } = ledger.assignments;
  const volumes = await volumesOf(ledger);
  return {
    protocol: PROTOCOL_VERSION,
    kind: 'complete',
    epoch,
    version,
    volumes,
    ...(await describeTasks(context, tasks)),
  };
}

const specs = new WeakMap<Revision, TaskSpec>();

/** Parsing leaves behind the fields that are the control plane's own. */
function specOf(revision: Revision): TaskSpec {
  const spec = specs.get(revision) ?? TaskSpec.parse(revision);
  specs.set(revision, spec);
  return spec;
}

export async function describeTasks(
  { revisions, clock }: TasksContext,
  tasks: Task[],
): Promise<{ tasks: AssignedTask[]; specs: TaskSpec[] }> {
  const revisionOf = await revisions.load(tasks);
  return {
    tasks: tasks.map(({ id, revision, slot, desired, status, claims, volumes, restarts }) => ({
      id,
      revision,
      slot: typeof slot === 'number' ? slot : undefined,
      desiredState: desired,
      state: status.state,
      genericResources: genericResourcesIn(claims),
      volumes: volumes?.map(({ readOnly: _, ...use }) => use),
      restarts: shifted(restarts, -clock.now()),
      restartCount: status.restartCount,
    })),
    specs: unique(tasks.map(revisionOf)).map(specOf),
  };
}
