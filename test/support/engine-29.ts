import type { RequestListener } from 'node:http';

/**
 * An idle engine that checks each request's API version as Engine 29 does, in `daemon/server/middleware/version.go`.
 * Its minimum was 1.44 at first, and 1.40 later.
 */
export function engine29(oldest: string): RequestListener {
  const newest = '1.52';
  return ({ url = '' }, response) => {
    const [, version = newest, path] = /^(?:\/v([\d.]+))?(\/[^?]*)/.exec(url) ?? [];
    const reply = (status: number, body: object) =>
      response
        .writeHead(status, { 'Api-Version': newest, 'Content-Type': 'application/json' })
        .end(JSON.stringify(body));
    if (Number(version.slice(2)) < Number(oldest.slice(2))) {
      const advice = 'please upgrade your client to a newer version';
      const message = `client version ${version} is too old. Minimum supported API version is ${oldest}, ${advice}`;
      return reply(400, { message });
    }
    reply(200, path === '/version' ? { Version: '29.0.0', ApiVersion: newest, MinAPIVersion: oldest } : []);
  };
}
