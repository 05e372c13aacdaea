import { type Batch, pack, unpack } from '../../core/protocol/events/batch.ts';
import type { ClusterEvent } from '../../core/protocol/events/event.ts';
import type { EventPage, EventPoll } from '../../core/protocol/events/poll.ts';
import { onceEach, SETTLE_MS, type Subscription } from '../../core/protocol/events/subscription.ts';
import { sleep } from '../../core/util/clock.ts';
import type { Store, Stored } from '../store/store.ts';
import type { TasksContext } from '../tasks/context.ts';
import { keyAt, MAX_WRITE_MS, objectEvents, RETENTION_MS, taskEvents } from './batches.ts';

const POLL_MS = 500;
/** How far back each poll looks: as long as a write may take, and more for clocks that differ. */
export const OVERLAP_MS = MAX_WRITE_MS + 2000;
/** How far past `until` a replay looks, for events that were held up in the change feed. */
const MAX_LAG_MS = 10 * 60_000;
const BATCHES_PER_PAGE = 16;
/** A poll is answered with about this much. */
const POLL_BYTES = 256 * 1024;

/** Gives each event once, some at a time. It reads only when asked for more, so a slow reader costs nothing. */
export async function* followEvents(
  { auxiliary, clock }: TasksContext,
  { since, until, withTasks, wants }: Subscription,
  signal: AbortSignal,
): AsyncGenerator<ClusterEvent[]> {
  const oldest = Math.max(since, clock.now() - RETENTION_MS);
  const isNew = onceEach();

  let from = keyAt(oldest - OVERLAP_MS);
  let alreadyRead = new Set<string>();
  while (!signal.aborted) {
    const now = clock.now();
    const nextFrom = keyAt(now - OVERLAP_MS);
    const readAgainNext = new Set<string>();
    const to = keyAt(Math.min(now, until + MAX_LAG_MS) + 1);
    for await (const { ref, value } of batchesBetween(auxiliary, withTasks, from, to)) {
      if (signal.aborted) return;
      if (ref.sk > nextFrom) readAgainNext.add(ref.sk);
      if (alreadyRead.has(ref.sk)) continue;
      const events = unpack(value).filter((e) => e.at >= oldest && e.at <= until && wants(e) && isNew(e));
      if (events.length > 0) yield events;
    }
    if (now >= until + SETTLE_MS) return;
    [from, alreadyRead] = [nextFrom, readAgainNext];
    await sleep(clock, POLL_MS, signal);
  }
}

/** Answers at once, and keeps nothing about the reader. Batches go as they are stored, unless only some events are seen. */
export async function pollEvents(
  { auxiliary, clock }: TasksContext,
  poll: EventPoll,
  isSeen?: (event: ClusterEvent) => boolean,
): Promise<EventPage> {
  const now = clock.now();
  const { since = now, until = now, after = '', withTasks = false } = poll;
  const oldest = Math.max(now - RETENTION_MS, after ? 0 : Math.min(since, now));
  const [, from = after] = [after, keyAt(oldest - OVERLAP_MS)].sort();
  const to = keyAt(Math.min(now, until + MAX_LAG_MS) + 1);
  const page: EventPage = { now, resume: keyAt(now - OVERLAP_MS), batches: [], hasMore: false };
  let bytes = 0;
  for await (const { ref, value } of batchesBetween(auxiliary, withTasks, from, to)) {
    if (bytes >= POLL_BYTES) return { ...page, hasMore: true };
    for (const batch of isSeen ? pack(unpack(value).filter(isSeen)) : [value]) {
      page.batches.push({ key: ref.sk, batch });
      bytes += batch.length;
    }
  }
  return page;
}

/** Merges the partitions in the order of their keys, holding one page of each. */
export async function* batchesBetween(
  auxiliary: Store,
  withTasks: boolean,
  from: string,
  to: string,
): AsyncGenerator<Stored<Batch>> {
  const partitions = withTasks ? [objectEvents, ...taskEvents] : [objectEvents];
  for (let after = from; after < to; ) {
    const pages = await Promise.all(partitions.map((each) => auxiliary.list(each, { after, limit: BATCHES_PER_PAGE })));
    // Beyond the end of a full page, its partition may hold more.
    const [complete = to] = [to, ...pages.flatMap((page) => page[BATCHES_PER_PAGE - 1]?.ref.sk ?? [])].sort();
    const batches = pages.flat().filter(({ ref }) => ref.sk <= complete);
    yield* batches.sort((a, b) => (a.ref.sk < b.ref.sk ? -1 : 1));
    after = complete;
  }
}
