import type { ClusterContext } from '../cluster/context.ts';
import type { Keyring } from '../cluster/keyring.ts';
import type { Table } from '../store/table.ts';

export interface KeysContext extends ClusterContext {
  keyring: Keyring;
  /** To scan. */
  auxiliaryTable: Table;
}
