import { sameJson } from '../../core/util/collections.ts';
import { reopened } from '../nodes/ledger.ts';
import type { Ledger } from '../nodes/records.ts';
import type { Commit, Stored } from '../store/store.ts';
import { recordTransition } from './ledger-entries.ts';
import type { Task } from './records.ts';

/** Drafts of the records in which tasks claim something. Each is written on condition that it is as it was read. */
export abstract class TaskClaims<T = unknown> {
  protected readonly drafts = new Map<string, { stored: Stored<T>; draft: T }>();

  /** By ID. A claim on one that is missing is not recorded. */
  constructor(readonly stored: ReadonlyMap<string, Stored<T>>) {}

  /** Takes a task from what it held on the node to what it holds now. Each side is absent unless assigned there. */
  abstract transition(nodeId: string, before: Task | undefined, after: Task | undefined): void;

  get writeCount(): number {
    return this.drafts.size;
  }

  /** The records that have changed, as they will be. */
  get drafted(): T[] {
    return Array.from(this.drafts.values(), ({ draft }) => draft);
  }

  /** The record as it will be. */
  get(id: string): T | undefined {
    return this.drafts.get(id)?.draft ?? this.stored.get(id)?.value;
  }

  addTo(commit: Commit): Stored<T>[] {
    return [...this.drafts.values()].map(({ stored, draft }) => commit.update(stored, draft));
  }
}

/** A node's resources and host ports. */
export class LedgerClaims extends TaskClaims<Ledger> {
  transition(nodeId: string, before: Task | undefined, after: Task | undefined): void {
    const drafted = this.drafts.get(nodeId);
    const stored = drafted?.stored ?? this.stored.get(nodeId);
    if (!stored) return;
    const ledger = drafted?.draft ?? reopened(stored.value);
    const draft = recordTransition(ledger, before, after);
    if (!sameJson(draft, ledger)) this.drafts.set(nodeId, { stored, draft });
  }
}
