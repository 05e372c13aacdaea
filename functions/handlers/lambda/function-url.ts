import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setImmediate } from 'node:timers/promises';
import { constants, createGzip } from 'node:zlib';
import type { LambdaFunctionURLEvent } from 'aws-lambda';
import { padded, paddingFor } from './padding.ts';

// Hono's own adapter ignores back-pressure, and leaves a client waiting for the end of an empty body.

/** Below this, compressing saves too little to be worth the time. */
const GZIP_FROM_BYTES = 32 * 1024;

/** Well within the minute after which proxies commonly drop an idle connection. */
const KEEP_ALIVE_MS = 15_000;

export function requestFrom(event: LambdaFunctionURLEvent): Request {
  const { domainName, http } = event.requestContext;
  const headers = new Headers();
  for (const [name, value] of Object.entries(event.headers)) {
    // A header is bytes, which Lambda has read as UTF-8.
    if (value !== undefined) headers.set(name, Buffer.from(value).toString('latin1'));
  }
  if (event.cookies) headers.set('cookie', Buffer.from(event.cookies.join('; ')).toString('latin1'));
  const hasBody = event.body && http.method !== 'GET' && http.method !== 'HEAD';
  return new Request(`https://${domainName}${event.rawPath}${event.rawQueryString && `?${event.rawQueryString}`}`, {
    method: http.method,
    headers,
    body: hasBody ? Buffer.from(event.body ?? '', event.isBase64Encoded ? 'base64' : 'utf8') : undefined,
  });
}

export function acceptsGzip({ headers }: LambdaFunctionURLEvent): boolean {
  return /(^|,)\s*gzip\s*(,|$|;\s*q=(1|0\.0*[1-9]))/i.test(headers['accept-encoding'] ?? '');
}

interface Manner {
  gzip?: boolean;
  /** Whether log lines were asked for with their details. */
  hasDetails?: boolean;
  keepAliveMs?: number;
}

/** Writes the response no faster than Lambda takes it, and cancels its body if Lambda stops taking it. */
export async function streamResponse(
  response: Response,
  stream: Writable,
  { gzip = false, hasDetails = false, keepAliveMs = KEEP_ALIVE_MS }: Manner = {},
): Promise<void> {
  const reader = (response.body ?? new Blob([]).stream()).getReader();
  const first = reader.read();
  // A body that has not ended at once may stay quiet for long, and the headers must not wait for it.
  const ready = await Promise.race([first, setImmediate(undefined)]);
  // Padding and compression both change the length.
  const { 'content-length': _, 'set-cookie': __, ...headers } = Object.fromEntries(response.headers);
  // A Function URL takes these apart from the headers.
  const cookies = response.headers.getSetCookie();
  // Lambda slows a reply to 2 MB a second after its first 6 MB, and a list shrinks to a small part of its size.
  const compressing = gzip && !headers['content-encoding'] && (ready?.value?.byteLength ?? 0) >= GZIP_FROM_BYTES;
  if (compressing) Object.assign(headers, { 'content-encoding': 'gzip', vary: 'Accept-Encoding' });

  const output = awslambda.HttpResponseStream.from(stream, {
    statusCode: response.status,
    headers,
    ...(cookies.length > 0 && { cookies }),
  });
  // The runtime sends the status and headers with the first write.
  output.write('');
  const cancel = (): Promise<void> => reader.cancel().catch(() => undefined);
  output.once('close', cancel);
  // A body may break while its client has stalled, when nothing is reading it.
  reader.closed.catch((error: Error) => output.destroy(error));
  async function* parts(): AsyncGenerator<Uint8Array> {
    for (let next = await first; !next.done; next = await reader.read()) yield next.value;
  }
  const body = padded(parts(), paddingFor(response.headers.get('content-type'), hasDetails), keepAliveMs);
  // Flushed after each part, in case more is to follow.
  const sending = compressing
    ? pipeline(body, createGzip({ level: constants.Z_BEST_SPEED, flush: constants.Z_SYNC_FLUSH }), output)
    : pipeline(body, output);
  await sending.finally(cancel);
}
