import { z } from 'zod';

export const AUDIT_API = '/starling/audit';
export const MAX_AUDIT_PAGE = 500;
export const DEFAULT_AUDIT_DAYS = 90;

export function parseAuditDays(given: string | undefined): number {
  if (!given) return DEFAULT_AUDIT_DAYS;
  if (/^[1-9]\d{0,3}$/.test(given)) return Number(given);
  throw new Error(`the audit trail cannot be kept for "${given}" days; give a whole number from 1 to 9999`);
}

/** `started` is for what the control plane only lets begin, and `partial` for a call that failed after a change. */
export const Outcome = z.enum(['ok', 'started', 'partial', 'failed', 'refused']);
export type Outcome = z.infer<typeof Outcome>;

export const AuditEntry = z.object({
  Time: z.string(),
  /** A token's name, or one of `service:NAME`, `node:ID`, `join:ROLE`, `local:socket` and `stranger:`. */
  Token: z.string(),
  /** The ID of the node that passed on a service's call. */
  Node: z.string().optional(),
  Address: z.string().optional(),
  Action: z.string(),
  /** The method and the route's pattern. */
  Route: z.string().optional(),
  Object: z.string().optional(),
  Stack: z.string().optional(),
  Outcome,
  Status: z.number().optional(),
  /** On a summary: at least this many more calls in its hour had no record of their own. */
  Count: z.number().optional(),
});
export type AuditEntry = z.infer<typeof AuditEntry>;

/** `GET /starling/audit`. Times are milliseconds since 1970. */
export const AuditQuery = z.strictObject({
  since: z.coerce.number().int().min(0).optional(),
  until: z.coerce.number().int().min(0).optional(),
  token: z.string().optional(),
  stack: z.string().optional(),
  limit: z.coerce.number().int().min(1).max(MAX_AUDIT_PAGE).default(100),
  after: z
    .string()
    .regex(/^[\w.-]{1,64}$/, "expected an earlier page's Next")
    .optional(),
});
export type AuditQuery = z.infer<typeof AuditQuery>;

/** Newest first. While there is a `Next`, pass it as `after`, even if this page is empty. */
export const AuditPage = z.object({ Entries: z.array(AuditEntry), Next: z.string().optional() });
export type AuditPage = z.infer<typeof AuditPage>;
