import { sleep } from '../../core/util/clock.ts';
import type { Context } from '../runtime/context.ts';
import { INTERNAL_ERROR } from './errors.ts';
import type { Call } from './route.ts';
import { type Place, type StreamKind, takePlace } from './stream-places.ts';

const RECHECK_MS = 2_000;
/** How long a stream that has lost its place has to say so. A reader that has stalled would keep it running. */
const LAST_WORDS_MS = 5_000;
const PLACE_LOST =
  'a newer stream has taken the place of this one, as this cluster serves only so many at once; ask again with --since to carry on';

/** Why a stream was ended against its reader's will, in words that are meant for the reader. */
export class CutShort extends Error {}
export class ShutOut extends CutShort {}

/**
 * A body that is produced no faster than it is read. The signal aborts when the reader has gone, and with `CutShort`
 * when the time is up, its place is lost or the reader's credential is withdrawn. Nothing starts before the first read.
 * A long stream needs a `place`. Call this last, so that a request that is refused takes nobody's.
 */
export async function streamOf(
  context: Context,
  c: Call,
  { place: kind, limitMs = context.settings.maxStreamMs }: { place: StreamKind | undefined; limitMs?: number },
  produce: (signal: AbortSignal) => AsyncGenerator<Uint8Array>,
): Promise<ReadableStream<Uint8Array>> {
  const place = kind && c.req.method !== 'HEAD' ? await takePlace(context, kind) : undefined;
  const ended = new AbortController();
  const parts = produce(ended.signal);
  let isStarted = false;
  let isCancelled = false;
  const finish = async (): Promise<void> => {
    ended.abort();
    await place?.leave();
  };
  const cancel = async (): Promise<void> => {
    isCancelled = true;
    await finish();
    await parts.return(undefined);
  };
  const start = (controller: ReadableStreamDefaultController): void => {
    isStarted = true;
    if (limitMs !== undefined) void endAfter(context, limitMs, ended);
    if (c.get('principal').kind !== 'socket') void endWhenShutOut(context, c, ended);
    if (!place) return;
    void endWhenLost(context, place, ended, () => {
      // This does nothing to a stream that has closed.
      controller.error(new CutShort(PLACE_LOST));
      isCancelled = true;
      parts.return(undefined).catch((err) => context.log.error({ err }, 'a streamed reply failed'));
    });
  };
  return new ReadableStream(
    {
      async pull(controller) {
        if (!isStarted) start(controller);
        try {
          const next = await parts.next();
          // Before the reply ends, as a function is frozen then.
          if (next.done) await finish();
          if (isCancelled) return;
          if (next.done) controller.close();
          else controller.enqueue(next.value);
        } catch (err) {
          if (!(err instanceof CutShort)) context.log.error({ err }, 'a streamed reply failed');
          await finish();
          controller.error(err instanceof CutShort ? err : new Error(INTERNAL_ERROR));
        }
      },
      cancel,
    },
    { highWaterMark: 0 },
  );
}

async function endAfter({ clock }: Context, limitMs: number, ended: AbortController): Promise<void> {
  await sleep(clock, limitMs, ended.signal);
  const minutes = Math.round(limitMs / 60_000);
  ended.abort(new CutShort(`this cluster ends a stream after ${minutes} minutes; ask again with --since to carry on`));
}

async function endWhenLost(
  { clock }: Context,
  place: Place,
  ended: AbortController,
  cutOff: () => void,
): Promise<void> {
  do {
    await sleep(clock, RECHECK_MS, ended.signal);
    if (ended.signal.aborted) return;
  } while (!(await place.isLost().catch(() => false)));
  ended.abort(new CutShort(PLACE_LOST));
  clock.after(LAST_WORDS_MS, cutOff);
}

export async function endWhenShutOut({ clock }: Context, c: Call, ended: AbortController): Promise<void> {
  for (;;) {
    await sleep(clock, RECHECK_MS, ended.signal);
    if (ended.signal.aborted) return;
    // Trouble with the table is no verdict.
    const refusal = await c.var.recheck().catch(() => undefined);
    if (refusal) return ended.abort(new ShutOut(refusal.message));
  }
}
