import type { NodesContext } from '../nodes/context.ts';
import type { Table } from '../store/table.ts';
export interface BackupContext extends NodesContext {
  /** The state table past the pause. */
  unpausedState: Table;
}
