import { FRAME_HEADER_BYTES, FRAME_STREAMS } from '../../../core/protocol/logs.ts';

/** Bytes that mean nothing to the reader of a reply. */
export interface Padding {
  /** Takes the place of an empty body, which a streaming Function URL would never end. */
  whole: Uint8Array;
  /** May go between any two parts of a quiet body, if its format has such a thing. */
  keepAlive?: Uint8Array;
}

const NEWLINE = Buffer.from('\n');
const EMPTY_FRAME = Buffer.alloc(FRAME_HEADER_BYTES).fill(FRAME_STREAMS.indexOf('stdout'), 0, 1);

/** `hasDetails` is whether log lines were asked for with their details. */
export function paddingFor(contentType: string | null, hasDetails: boolean): Padding {
  switch (contentType?.split(';')[0]) {
    case 'application/json':
    case 'application/x-ndjson':
      // A space joins the next line, so a client that parses each line meets no blank one.
      return { whole: NEWLINE, keepAlive: Buffer.from(' ') };
    case 'application/jsonl':
      return { whole: NEWLINE, keepAlive: NEWLINE };
    case 'application/vnd.docker.multiplexed-stream':
      // The CLI fails on a frame that lacks the details it asked for, but takes less than a header for the end.
      return hasDetails ? { whole: NEWLINE } : { whole: EMPTY_FRAME, keepAlive: EMPTY_FRAME };
    case 'application/vnd.docker.raw-stream':
      // Every byte reaches a terminal, where this one shows nothing at the start of a line.
      return { whole: Buffer.from('\r') };
    default:
      return { whole: NEWLINE };
  }
}

/**
 * A body that is never empty, nor quiet for longer than its format needs to be. The reply to HEAD, a 204 and a 304 are
 * padded too: the URL needs the byte to see their end, and HTTP lets it pass none on.
 */
export async function* padded(
  parts: AsyncIterator<Uint8Array>,
  { whole, keepAlive }: Padding,
  keepAliveMs: number,
): AsyncGenerator<Uint8Array> {
  let isEmpty = true;
  for (;;) {
    const next = parts.next();
    while (keepAlive && !(await settlesWithin(next, keepAliveMs))) yield keepAlive;
    const { done, value } = await next;
    if (done) break;
    isEmpty &&= value.byteLength === 0;
    yield value;
  }
  if (isEmpty) yield whole;
}

function settlesWithin(promise: Promise<unknown>, ms: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms, false);
    const settle = (): void => {
      clearTimeout(timer);
      resolve(true);
    };
    promise.then(settle, settle);
  });
}
