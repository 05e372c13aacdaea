import { setImmediate } from 'node:timers/promises';
import type { Context } from 'hono';
import type { Logger } from '../../core/util/log.ts';

export type Page<T> = () => Promise<T[]>;

/** Fewer are sent whole, so a failure keeps its status. On Lambda, the first part's size decides on compression. */
const STREAM_FROM_ENTRIES = 200;

/** One JSON array, read a page at a time and no faster than the client takes it. A later page's failure cuts it short. */
export async function listReply(c: Context, log: Logger, pages: Page<object>[]): Promise<Response> {
  const unread = [...pages];
  const readNext = async (): Promise<object[]> => {
    // The embedded table never waits, so nothing else would get a turn.
    if (unread.length < pages.length) await setImmediate();
    return unread.shift()?.() ?? [];
  };

  let opening: object[] = [];
  while (unread.length > 0 && opening.length < STREAM_FROM_ENTRIES) opening = opening.concat(await readNext());
  if (unread.length === 0) return c.json(opening);

  async function* parts(): AsyncGenerator<Uint8Array> {
    yield Buffer.from(JSON.stringify(opening).slice(0, -1));
    while (unread.length > 0) {
      const entries = await readNext().catch((err: unknown) => {
        log.error({ err, path: c.req.path }, 'a list was cut short');
        throw err;
      });
      if (entries.length > 0) yield Buffer.from(`,${JSON.stringify(entries).slice(1, -1)}`);
    }
    yield Buffer.from(']');
  }
  return c.body(ReadableStream.from(parts()), 200, { 'Content-Type': 'application/json' });
}
