import { AUDIT_API, type AuditEntry, type AuditPage, AuditQuery, MAX_AUDIT_PAGE } from '../../core/protocol/audit.ts';
import { SocketCall } from '../../core/protocol/socket.ts';
import { readStrictBody } from '../http/body.ts';
import { badRequest } from '../http/errors.ts';
import { agentRoute, callerOf, type Route, route } from '../http/route.ts';
import { timeOf } from '../http/views.ts';
import { callerIn } from './describe.ts';
import { type AuditRecord, SHARDS, timeKey } from './records.ts';
import type { AuditContext } from './trail.ts';

export function auditRoutes(context: AuditContext): Route[] {
  return [
    route('GET', AUDIT_API, 'audit.read', async (c) => {
      const { data, error } = AuditQuery.safeParse(c.req.query());
      if (data) return c.json(await readPage(context, data));
      throw badRequest(`invalid query: ${error.issues.map(({ path, message }) => [...path, message].join(': '))[0]}`);
    }),
  ];
}

export function agentAuditRoutes({ trail, clock }: AuditContext): Route[] {
  return [
    agentRoute('POST', '/socket-calls', 'agent.report', async (c) => {
      const { call, isRefused } = await readStrictBody(c.req, SocketCall);
      const outcome = isRefused ? 'refused' : 'started';
      const record: AuditRecord = { at: clock.now(), ...callerIn(c), action: 'socket.call', object: call, outcome };
      const isBounded = isRefused || callerOf(c, 'node').role !== 'manager';
      await (isBounded ? trail.putBounded(record) : trail.put(trail.newKey(record.at), record));
      return c.body(null, 204);
    }),
  ];
}

/** Reads a bounded stretch of each shard, so a filter that matches little gives short pages and never a slow one. */
async function readPage({ store, clock, trail }: AuditContext, query: AuditQuery): Promise<AuditPage> {
  const { token, stack, limit, until } = query;
  // An expired item can be read until it is removed, which on AWS takes days.
  const since = Math.max(query.since ?? 0, clock.now() - trail.keptMs);
  const after = query.after ?? (until === undefined ? undefined : timeKey(until));
  const stretch = token === undefined && stack === undefined ? limit : MAX_AUDIT_PAGE;
  const shards = await Promise.all(SHARDS.map((shard) => store.list(shard, { after, limit: stretch })));
  // Past this key, some shard has records that were not read.
  const [horizon] = shards.flatMap((records) => records[stretch - 1]?.ref.sk ?? []).sort();
  const inOrder = shards.flat().sort((a, b) => (a.ref.sk < b.ref.sk ? -1 : 1));

  const Entries: AuditEntry[] = [];
  for (const { ref, value } of inOrder) {
    if (value.at < since) break;
    if ((token ?? value.token) === value.token && (stack ?? value.stack) === value.stack) Entries.push(view(value));
    if (Entries.length === limit || ref.sk === horizon) return { Entries, Next: ref.sk };
  }
  return { Entries };
}

function view(record: AuditRecord): AuditEntry {
  return {
    Time: timeOf(record.at),
    Token: record.token,
    Node: record.node,
    Address: record.address,
    Action: record.action,
    Route: record.route,
    Object: record.object,
    Stack: record.stack,
    Outcome: record.outcome,
    Status: record.status,
    Count: record.count,
  };
}
