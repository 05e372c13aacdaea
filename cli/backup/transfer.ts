import { z } from 'zod';
import { BACKUP_API, PageReply, RESTORE_API, type SavedItem, SavedValue } from '../../core/protocol/backup.ts';
import { type Clock, sleep } from '../../core/util/clock.ts';
import type { Random } from '../../core/util/ids.ts';
import { codeOf } from '../../platform/files.ts';
import { isTransientStatus, retry } from '../../platform/retry.ts';
import { Refusal } from '../client/cluster.ts';
import type { Keys, Snapshot } from './archive.ts';

export type Post = <T>(path: string, body: object, reply: z.ZodType<T>) => Promise<T>;

const MAX_READINGS = 12;
/** A reading that is repeated at once would see the pause before every function has. */
const BETWEEN_READINGS_MS = 500;
const PART_BYTES = 1024 * 1024;
const PART_ITEMS = 500;
/** With the pauses between them, about a minute. */
const MAX_RETRIES = 14;
const BROKEN_CALLS: unknown[] = ['ECONNRESET', 'EPIPE', 'ETIMEDOUT', 'ABORT_ERR'];

/** Repeats a call that met a busy server or a broken connection. Each of these routes is safe to repeat. */
export function withRetries(
  post: Post,
  scope: { clock: Clock; random: Random },
  onRetry: (error: Error) => void,
): Post {
  let wasAnswered = false;
  const isTransient = (error: Error): boolean => {
    if (error instanceof Refusal) return isTransientStatus(error.status);
    // A server that was there may be restarting. One that never was is a wrong address.
    return wasAnswered ? error.cause !== undefined : BROKEN_CALLS.includes(codeOf(error.cause));
  };
  const shouldRetry = (error: Error, failures: number): boolean => failures < MAX_RETRIES && isTransient(error);
  return async (...call) => {
    const reply = await retry(scope, () => post(...call), { shouldRetry, onRetry });
    wasAnswered = true;
    return reply;
  };
}

/**
 * Every write gives its item a new `rev`, so two readings that agree show the table as it was at one moment between
 * them. A quiet cluster is never paused; a busy one is, from the third reading on.
 */
export async function takeSnapshot(post: Post, keys: Keys, clock: Clock): Promise<Snapshot> {
  const values = new Map<string, SavedValue>();
  const fetchValue = (id: string): Promise<SavedValue> =>
    post(`${BACKUP_API}/value`, { id, key: keys.values.toString('base64') }, SavedValue);

  let last: SavedItem[] | undefined;
  try {
    for (let reading = 1; reading <= MAX_READINGS; reading++) {
      const { items, valueIds } = await readTable(post, reading > 2);
      const failures: unknown[] = [];
      try {
        for (const id of valueIds.filter((each) => !values.has(each))) values.set(id, await fetchValue(id));
      } catch (error) {
        // The next reading shows whether the value has gone with its owner, or the server has.
        failures.push(error);
      }
      if (last && isSame(last, items)) {
        if (failures.length > 0) throw failures[0];
        return { items, values: valueIds.flatMap((id) => values.get(id) ?? []) };
      }
      last = items;
      await sleep(clock, BETWEEN_READINGS_MS);
    }
    throw new Error('The cluster kept changing although its writes were paused. Try again.');
  } finally {
    await post(`${BACKUP_API}/end`, {}, z.unknown());
  }
}

async function readTable(post: Post, pause: boolean): Promise<PageReply> {
  const pages: PageReply[] = [];
  do pages.push(await post(`${BACKUP_API}/page`, { after: pages.at(-1)?.next, pause }, PageReply));
  while (pages.at(-1)?.next);
  return { items: pages.flatMap(({ items }) => items), valueIds: [...new Set(pages.flatMap((page) => page.valueIds))] };
}

function isSame(a: SavedItem[], b: SavedItem[]): boolean {
  return (
    a.length === b.length && a.every(({ pk, sk, rev }, at) => pk === b[at]?.pk && sk === b[at].sk && rev === b[at].rev)
  );
}

export async function restoreSnapshot(post: Post, { items, values }: Snapshot, keys: Keys): Promise<void> {
  const cluster = items.find(({ pk }) => pk === 'cluster');
  const send = (part: Partial<Snapshot>): Promise<unknown> =>
    post(`${RESTORE_API}/part`, { items: [], values: [], ...part, key: keys.values.toString('base64') }, z.unknown());

  await post(`${RESTORE_API}/begin`, { cluster }, z.unknown());
  for (const value of values) await send({ values: [value] });
  // An agent is let in once its node is there, and caches fill once the roster is, so those come last.
  const stageOf = ({ pk }: SavedItem): number => ['nodes', 'roster'].indexOf(pk);
  for (const stage of [-1, 0, 1]) {
    for (const part of partsOf(items.filter((item) => stageOf(item) === stage))) await send({ items: part });
  }
  await post(`${RESTORE_API}/end`, { cluster }, z.unknown());
}

function* partsOf(items: SavedItem[]): Generator<SavedItem[]> {
  let part: SavedItem[] = [];
  let bytes = 0;
  for (const item of items) {
    const size = Buffer.byteLength(JSON.stringify(item));
    if (part.length === PART_ITEMS || (part.length > 0 && bytes + size > PART_BYTES)) {
      yield part;
      [part, bytes] = [[], 0];
    }
    part.push(item);
    bytes += size;
  }
  if (part.length > 0) yield part;
}
