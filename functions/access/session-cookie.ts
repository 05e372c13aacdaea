import type { HonoRequest } from 'hono';
import { parse, serialize } from 'hono/utils/cookie';
import { idOfSecret } from '../../core/protocol/credentials.ts';
import { DASHBOARD_HEADER } from '../../core/protocol/dashboard.ts';

// A browser sends a cookie to every port of its host, such as those that services publish. So a session's secret has
// two halves: the cookie, which no script can read, and a key that the page keeps where no other port can.

export const sessionIdOf = (cookie: string, key: string): string => idOfSecret(`${cookie} ${key}`);

/** The ID of the session whose secret a request carries, if it comes from the dashboard's own page. */
export function sessionIn(request: HonoRequest): string | undefined {
  const key = request.header(DASHBOARD_HEADER);
  if (key === undefined || isFromAnotherOrigin(request)) return undefined;
  const { name } = cookieFor(request);
  const cookie = parse(request.header('Cookie') ?? '', name)[name];
  return cookie && sessionIdOf(cookie, key);
}

/** The value of a Set-Cookie header. */
export function sessionCookie(request: HonoRequest, value: string, lifeMs: number): string {
  const { name, secure } = cookieFor(request);
  return serialize(name, value, { secure, httpOnly: true, sameSite: 'Strict', path: '/', maxAge: lifeMs / 1000 });
}

/** The port keeps two clusters on one host apart. Both backends serve only HTTPS, and the demo serves HTTP. */
function cookieFor(request: HonoRequest): { name: string; secure: boolean } {
  const { protocol, port } = new URL(request.url);
  const secure = protocol === 'https:';
  return { name: `${secure ? '__Host-' : ''}starling${port && `-${port}`}`, secure };
}

/** The browser's own verdict comes first, since a proxy may have changed the host. */
function isFromAnotherOrigin(request: HonoRequest): boolean {
  const [site, origin] = [request.header('Sec-Fetch-Site'), request.header('Origin')];
  if (site !== undefined) return site !== 'same-origin';
  return origin !== undefined && origin !== new URL(request.url).origin;
}
