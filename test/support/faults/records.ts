import { isTerminal, isWanted } from '../../../core/engine/task-state.ts';
import { groups } from '../../../functions/services/records.ts';
import { kindOf } from '../../../functions/store/partition.ts';
import { decode } from '../../../functions/store/store.ts';
import type { Change, Item } from '../../../functions/store/table.ts';
import type { Task } from '../../../functions/tasks/records.ts';
import { volumes } from '../../../functions/volumes/records.ts';

export const isLive = (task: Task) => isWanted(task.desired) && !isTerminal(task.status.state);

export const parse = <T>(item: Item | undefined): T | undefined =>
  item && decode<T>(item, [groups, volumes].find(({ kind }) => kind === kindOf(item.pk))?.codec).value;

/** The checkers' own copy of the state table, which no fault touches. */
export class Records {
  readonly #byKind = new Map<string, Map<string, { id?: string }>>();

  all<T>(kind: string): T[] {
    return [...(this.#byKind.get(kind)?.values() ?? [])] as T[];
  }

  find<T>(kind: string, id: string | undefined): T | undefined {
    for (const record of this.#byKind.get(kind)?.values() ?? []) if (record.id === id) return record as T;
    return undefined;
  }

  apply(changes: Change[]): void {
    for (const { key, after } of changes) {
      const records = this.#byKind.get(kindOf(key.pk)) ?? new Map();
      this.#byKind.set(kindOf(key.pk), records);
      if (after) records.set(`${key.pk} ${key.sk}`, parse(after));
      else records.delete(`${key.pk} ${key.sk}`);
    }
  }
}
