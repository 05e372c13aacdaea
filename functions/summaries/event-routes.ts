import { z } from 'zod';
import { unpack } from '../../core/protocol/events/batch.ts';
import type { ClusterEvent } from '../../core/protocol/events/event.ts';
import { PageQuery } from '../../core/protocol/pages.ts';
import type { EventRow, LatestEvents } from '../../core/protocol/summaries/events.ts';
import { keyAt, RETENTION_MS } from '../events/batches.ts';
import { batchesBetween, OVERLAP_MS } from '../events/follow.ts';
import { seenBy } from '../events/routes.ts';
import { readQuery } from '../http/query.ts';
import { listRoute, type Route } from '../http/route.ts';
import { timeOf } from '../http/views.ts';
import type { TasksContext } from '../tasks/context.ts';

const MINUTE = 60_000;
/** The table is read only forwards, so the search goes back a stretch at a time. */
const AGES_MS = [MINUTE, 5 * MINUTE, 20 * MINUTE, 60 * MINUTE, 240 * MINUTE, RETENTION_MS];
/** Past this many, no older stretch is begun. */
const ENOUGH_BATCHES = 200;

const EventQuery = PageQuery.omit({ offset: true }).extend({
  type: z.enum(['service', 'task', 'node', 'network', 'secret', 'config']).optional(),
  cursor: z.coerce.number().int().min(0).default(0),
});

export function eventSummaryRoutes(context: TasksContext): Route[] {
  return [
    listRoute('GET', '/starling/summaries/events', 'events.read', async (c) => {
      const { type, search, ...bounds } = readQuery(c.req, EventQuery);
      const [isSeen, words] = [seenBy(c), search.trim().toLowerCase()];
      const wants = (event: ClusterEvent): boolean =>
        (type ?? event.type) === event.type &&
        (isSeen?.(event) ?? true) &&
        Object.values(event.attributes).join(' ').toLowerCase().includes(words);
      return c.json(await latestEvents(context, wants, type === 'task', bounds));
    }),
  ];
}

async function latestEvents(
  { auxiliary, clock }: TasksContext,
  wants: (event: ClusterEvent) => boolean,
  withTasks: boolean,
  { limit, cursor }: { limit: number; cursor: number },
): Promise<LatestEvents> {
  const now = clock.now();
  // The change feed may give an event twice.
  const found = new Map<string, ClusterEvent>();
  let [since, batches] = [now + 1, 0];
  for (const age of AGES_MS) {
    if (found.size >= limit || batches >= ENOUGH_BATCHES || since <= cursor) break;
    const from = Math.max(cursor, now - age);
    for await (const { value } of batchesBetween(auxiliary, withTasks, keyAt(from), keyAt(since))) {
      batches++;
      for (const event of unpack(value).filter(wants)) found.set(keyOf(event), event);
    }
    since = from;
  }
  const newest = [...found.values()].sort((a, b) => b.at - a.at || b.version - a.version);
  return {
    Events: newest.slice(0, limit).map(rowOf),
    Since: timeOf(since),
    Cursor: now - OVERLAP_MS,
    Continues: since <= cursor,
  };
}

const keyOf = ({ id, action, version }: ClusterEvent): string => `${id} ${action} ${version}`;

function rowOf(event: ClusterEvent): EventRow {
  const { at, type, action, id, attributes } = event;
  return { Key: keyOf(event), Time: timeOf(at), Type: type, Action: action, ID: id, Attributes: attributes };
}
