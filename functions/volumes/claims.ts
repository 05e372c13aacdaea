import type { Stored } from '../store/store.ts';
import { TaskClaims } from '../tasks/claims.ts';
import type { Task } from '../tasks/records.ts';
import { publishesReadOnly } from './access.ts';
import type { Volume } from './records.ts';

/** A task claims its volumes as it is placed. Their controller releases them, once the task's node has let go. */
export class VolumeClaims extends TaskClaims<Volume> {
  constructor(volumes: Stored<Volume>[] = []) {
    super(new Map(volumes.map((volume) => [volume.value.id, volume])));
  }

  get all(): Volume[] {
    return [...this.stored.keys()].flatMap((id) => this.get(id) ?? []);
  }

  transition(nodeId: string, before: Task | undefined, after: Task | undefined): void {
    if (!after?.volumes || before?.volumes) return;
    for (const { id } of after.volumes) {
      const stored = this.stored.get(id);
      if (stored) this.drafts.set(id, { stored, draft: withUser(this.get(id) ?? stored.value, after, nodeId) });
    }
  }
}

function withUser(volume: Volume, task: Task, nodeId: string): Volume {
  const readOnly = (task.volumes ?? []).every((use) => use.id !== volume.id || use.readOnly);
  const fresh = { id: task.id, state: 'pending-publish', readOnly: publishesReadOnly(volume, readOnly) } as const;
  return {
    ...volume,
    users: { ...volume.users, [task.id]: { nodeId, readOnly } },
    publications: { [nodeId]: fresh, ...volume.publications },
  };
}
