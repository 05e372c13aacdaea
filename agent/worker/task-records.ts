import { z } from 'zod';
import { count } from '../../core/engine/scalars.ts';
import { AssignedTask, TaskSpec, TaskStatus } from '../../core/protocol/agent.ts';
import { readDocument, type StateStore } from '../runtime/state-store.ts';

const Fields = AssignedTask.omit({ revision: true }).extend({
  /** Absent until this node has something of its own to say; until then the task is in `state`. */
  status: TaskStatus.optional(),
  /** The task has left the node's set. Its record stays until its container has gone. */
  isRemoved: z.boolean(),
  /** The control plane may have been told that the task ended, so it never runs again. */
  hasEnded: z.boolean().optional(),
});

export interface TaskRecord extends z.infer<typeof Fields> {
  spec: TaskSpec;
}

/** Tasks name their spec by its place in the list, so that a hundred replicas store it once. */
const TasksDocument = z
  .object({ specs: z.array(TaskSpec), tasks: z.array(Fields.extend({ spec: count })) })
  .transform(({ specs, tasks }): TaskRecord[] =>
    tasks.map((task) => {
      const spec = specs[task.spec];
      if (spec === undefined) throw new Error(`task ${task.id} has no spec`);
      return { ...task, spec };
    }),
  );

export async function loadRecords(store: StateStore): Promise<TaskRecord[]> {
  return (await readDocument(store, 'tasks', TasksDocument)) ?? [];
}

export function saveRecords(store: StateStore, records: TaskRecord[]): Promise<void> {
  const specs: TaskSpec[] = [];
  const places = new Map<string, number>();
  const tasks = records.map((record) => {
    const key = `${record.spec.serviceId}/${record.spec.revision}`;
    if (!places.has(key)) places.set(key, specs.push(record.spec) - 1);
    return { ...record, spec: places.get(key) };
  });
  return store.write('tasks', JSON.stringify({ specs, tasks }));
}
