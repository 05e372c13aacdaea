import { randomUUID } from 'node:crypto';
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import type { LambdaFunctionURLEvent } from 'aws-lambda';
import { Concurrency } from './concurrency.ts';

const MAX_EVENT_BYTES = 6 * 1024 * 1024;

/** Follows the JSON with the status and headers, at the start of a function's output. */
export const PRELUDE_END = Buffer.alloc(8);

/** The runtime reports a function's failure in the trailers of its output. */
type Output = AsyncIterable<Buffer> & { trailers?: NodeJS.Dict<string> };
export type Invoke = (event: LambdaFunctionURLEvent) => Promise<Output>;

/**
 * A Function URL in streaming mode, with the quirks that its users report: a reply with an empty body never ends, a
 * function runs on after its client has left, and a call beyond the account's quota gets a 429. A function that fails
 * gives a 502, or a broken reply if it had begun one.
 */
export function functionUrl(invoke: Invoke, concurrency = new Concurrency()): RequestListener {
  return async (request, response) => {
    try {
      const event = eventFrom(request, await buffer(request));
      if (JSON.stringify(event).length > MAX_EVENT_BYTES) return void response.writeHead(413).end();
      const invocation = concurrency.admit(async () => relay(await invoke(event), response));
      if (invocation) await invocation;
      else response.writeHead(429, { 'content-type': 'application/json' }).end('{"Message":"Rate Exceeded."}');
    } catch {
      if (response.headersSent) response.destroy();
      else response.writeHead(502).end('Internal Server Error');
    }
  };
}

async function relay(output: Output, response: ServerResponse): Promise<void> {
  let opening: Buffer | undefined = Buffer.alloc(0);
  let isEmpty = true;
  for await (let chunk of output) {
    if (opening) {
      opening = Buffer.concat([opening, chunk]);
      const end = opening.indexOf(PRELUDE_END);
      if (end === -1) continue;
      const { statusCode, headers, cookies = [] } = JSON.parse(opening.toString('utf8', 0, end));
      response.writeHead(statusCode, { ...headers, 'set-cookie': cookies }).flushHeaders();
      [chunk, opening] = [opening.subarray(end + PRELUDE_END.length), undefined];
    }
    isEmpty &&= chunk.length === 0;
    if (!response.destroyed && !response.write(chunk)) await drainedOrGone(response);
  }
  if (opening || output.trailers?.['lambda-runtime-function-error-type']) throw new Error('the function failed');
  if (!isEmpty) response.end();
}

function drainedOrGone(response: ServerResponse): Promise<void> {
  return new Promise((resolve) => {
    const resume = (): void => {
      response.off('drain', resume).off('close', resume);
      resolve();
    };
    response.on('drain', resume).on('close', resume);
  });
}

/** Payload format 2.0. */
function eventFrom(request: IncomingMessage, body: Buffer): LambdaFunctionURLEvent {
  const [rawPath = '/', ...query] = (request.url ?? '/').split('?');
  const { cookie, ...others } = request.headers;
  const headers = Object.fromEntries(Object.entries(others).map(([name, value]) => [name, String(value)]));
  const isText = /^(text\/|application\/json)/.test(headers['content-type'] ?? '');
  const domainName = headers.host ?? '';
  return {
    version: '2.0',
    routeKey: '$default',
    rawPath,
    rawQueryString: query.join('?'),
    headers: { ...headers, 'x-forwarded-proto': 'https', 'x-forwarded-for': request.socket.remoteAddress },
    ...(cookie && { cookies: cookie.split('; ') }),
    requestContext: {
      accountId: 'anonymous',
      apiId: 'starling',
      domainName,
      domainPrefix: domainName.split('.')[0] ?? '',
      http: {
        method: request.method ?? 'GET',
        path: rawPath,
        protocol: 'HTTP/1.1',
        sourceIp: request.socket.remoteAddress ?? '',
        userAgent: headers['user-agent'] ?? '',
      },
      requestId: randomUUID(),
      routeKey: '$default',
      stage: '$default',
      time: new Date().toUTCString().replace(/^\w+, (\d+) (\w+) (\d+) (\S+) GMT$/, '$1/$2/$3:$4 +0000'),
      timeEpoch: Date.now(),
    },
    ...(body.length > 0 && { body: body.toString(isText ? 'utf8' : 'base64') }),
    isBase64Encoded: body.length > 0 && !isText,
  };
}
