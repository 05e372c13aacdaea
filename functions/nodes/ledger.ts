import { sum } from '../../core/util/collections.ts';
import type { Ledger, Node } from './records.ts';

export function emptyLedger(node: Node): Ledger {
  return {
    nodeId: node.id,
    serial: 0,
    nodeVersion: node.version,
    reserved: {},
    active: {},
    failures: {},
    assignments: { version: 0, checksum: 0, changed: {} },
  };
}

/** How many tasks the node has, of all services. */
export function loadOf({ active }: Ledger): number {
  return sum(Object.values(active), (count) => count);
}

/** The ledger as the next commit starts from it. */
export function reopened(ledger: Ledger): Ledger {
  return { ...ledger, serial: ledger.serial + 1, assignments: { ...ledger.assignments, changed: {} } };
}
