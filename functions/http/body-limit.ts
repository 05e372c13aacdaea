import type { HonoRequest, MiddlewareHandler } from 'hono';
import { bodyLimit as countingLimit } from 'hono/body-limit';
import { MAX_BODY_BYTES } from './body.ts';
import { ApiError } from './errors.ts';

/** Hono's own limit first turns the body into a web stream, which on Node costs more than the rest of a small call. */
function bodyLimit(options: Parameters<typeof countingLimit>[0]): MiddlewareHandler {
  const counting = countingLimit(options);
  return (c, next) => (declaredBytes(c.req) <= options.maxSize ? next() : counting(c, next));
}

export const limitBody = bodyLimit({
  maxSize: MAX_BODY_BYTES,
  onError: () => {
    throw new ApiError(413, `the body is larger than ${MAX_BODY_BYTES} bytes, which is the limit`);
  },
});

function declaredBytes(request: HonoRequest): number {
  if (request.method === 'GET' || request.method === 'HEAD') return 0;
  const length = request.header('Transfer-Encoding') ? undefined : request.header('Content-Length');
  return length ? Number(length) : Number.POSITIVE_INFINITY;
}
