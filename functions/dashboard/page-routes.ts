import { accepts } from 'hono/accepts';
import { getMimeType } from 'hono/utils/mime';
import { ApiError } from '../http/errors.ts';
import { type Call, commonRoute, type Route } from '../http/route.ts';
import type { Assets } from './assets.ts';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  // The terminal writes style elements and attributes, and takes no nonce. No style can load anything from elsewhere.
  "style-src 'self' 'unsafe-inline'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

const PROTECTIONS = {
  'Content-Security-Policy': POLICY,
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Resource-Policy': 'same-origin',
  'Referrer-Policy': 'no-referrer',
  'X-Content-Type-Options': 'nosniff',
};

/** An asset's name has the hash of its content. */
const FOR_EVER = 'public, max-age=31536000, immutable';
const ASSET_NAME = /^[\w-]{1,100}\.(js|css|svg)$/;

const NOT_BUILT = 'the dashboard is not part of this build; `npm run build` makes it';
const NO_SUCH_ASSET = 'this version of the dashboard has no such file; reload the page';

const takesGzip = (c: Call): boolean =>
  accepts(c, { header: 'Accept-Encoding', supports: ['gzip'], default: 'identity' }) === 'gzip';

/** The dashboard's files. They hold nothing of the cluster, so anyone may have them. */
export function pageRoutes({ assets }: { assets?: Assets }): Route[] {
  async function plainFile(c: Call, path: string): Promise<Response> {
    const content = await assets?.(path);
    if (!content) throw new ApiError(404, NOT_BUILT);
    return c.body(content, 200, { ...headersOf(path), 'Cache-Control': 'no-cache' });
  }

  return [
    ...['/', '/ui'].map((path) => commonRoute('GET', path, 'page.read', (c) => c.redirect('/ui/'))),
    commonRoute('GET', '/ui/assets/:name', 'page.read', async (c) => {
      const [name, gzip] = [c.req.param('name'), takesGzip(c)];
      const content = ASSET_NAME.test(name) && (await assets?.(`assets/${name}${gzip ? '.gz' : ''}`));
      if (!content) throw new ApiError(404, NO_SUCH_ASSET);
      if (gzip) c.header('Content-Encoding', 'gzip');
      return c.body(content, 200, { ...headersOf(name), 'Cache-Control': FOR_EVER, Vary: 'Accept-Encoding' });
    }),
    commonRoute('GET', '/ui/notices.txt', 'page.read', (c) => plainFile(c, 'notices.txt')),
    commonRoute('GET', '/ui/*', 'page.read', (c) => plainFile(c, 'index.html')),
  ];
}

const headersOf = (path: string): Record<string, string> => ({
  ...PROTECTIONS,
  'Content-Type': getMimeType(path) ?? 'application/octet-stream',
});
