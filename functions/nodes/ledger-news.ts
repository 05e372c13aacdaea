import { type Random, randomId } from '../../core/util/ids.ts';
import { type Store, values } from '../store/store.ts';
import { type Ledger, ledgerNews } from './records.ts';

// A function sees only its own part of the change feed. So it notes which ledgers changed there, and the others read
// those again, and not the whole fleet's.

/** A process whose copy is older than this reads every ledger, which also makes up for any news that was lost. */
export const NEWS_LIFE_MS = 15 * 60_000;
/** For a slow write, and for clocks that differ. */
const OVERLAP_MS = 5000;

const keyAt = (ms: number): string => String(ms).padStart(15, '0');

export async function publishNews(auxiliary: Store, changed: Ledger[], now: number, random: Random): Promise<void> {
  const key = ledgerNews.at(`${keyAt(now)}#${randomId(random, 8)}`);
  const serials = Object.fromEntries(changed.map(({ nodeId, serial }) => [nodeId, serial]));
  await auxiliary.write((commit) => commit.overwrite(key, serials, now + NEWS_LIFE_MS + OVERLAP_MS));
}

/** The IDs and serials of the ledgers that have changed, or undefined if that takes `limit` records or more to say. */
export async function readNews(
  auxiliary: Store,
  since: number,
  limit: number,
): Promise<[string, number][] | undefined> {
  const news = await auxiliary.list(ledgerNews, { after: keyAt(since - OVERLAP_MS), limit });
  return news.length < limit ? values(news).flatMap((serials) => Object.entries(serials)) : undefined;
}
