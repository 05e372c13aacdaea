import type { Outcome } from '../../core/protocol/audit.ts';
import { type Partition, partitions } from '../store/partition.ts';
import type { Ref } from '../store/store.ts';

/** Who did what. It holds names only: nothing of a body, a query, a header or an error's words. */
export interface AuditRecord {
  at: number;
  token: string;
  node?: string;
  address?: string;
  action: string;
  route?: string;
  object?: string;
  stack?: string;
  outcome: Outcome;
  status?: number;
  /** On a summary. */
  count?: number;
}

/** In the state table, so that a record can share a commit with its change. No controller watches them. */
const auditRecords = partitions<AuditRecord>('audit');

/** How many of a caller's refusals and failures have had records of their own in one hour. */
export const auditAllowances = partitions<number>('audit-allowance');

/** The trail stays with its cluster: a backup leaves it out, and a restore leaves it alone. */
export const isOfAudit = ({ pk }: { pk: string }): boolean =>
  [auditRecords, auditAllowances].some(({ kind }) => pk.startsWith(`${kind}#`));

const SHARD_COUNT = 4;
export const SHARDS: Partition<AuditRecord>[] = Array.from({ length: SHARD_COUNT }, (_, at) => auditRecords(at));

const END_OF_TIME = 10 ** 13 - 1;

/** A query only goes forwards, so the newest sort first. */
export const timeKey = (at: number): string => `${Math.max(0, END_OF_TIME - at)}`.padStart(13, '0');

/** `id` is in base 36, and tells apart the records of one millisecond. */
export function recordKey(at: number, id: string): Ref<AuditRecord> {
  return auditRecords(Number.parseInt(id.slice(-4), 36) % SHARD_COUNT).at(`${timeKey(at)}-${id}`);
}
