import type { Random } from '../../../core/util/ids.ts';
import type { ImageBehaviour } from '../fake-executor.ts';

export const WEB_IMAGES = ['example/storefront:2.4.0', 'example/storefront:2.4.1', 'example/storefront:2.5.0'];

const server = (...output: string[]): ImageBehaviour => ({ pullMs: 200, healthMs: 400, stopMs: 200, output });

/** Any other image starts at once and runs until it is stopped. */
export const IMAGES: Record<string, ImageBehaviour> = {
  ...Object.fromEntries(WEB_IMAGES.map((image) => [image, server(`${image} is listening on :3000\n`)])),
  'example/api:1.18.2': server('connected to db:5432\n', 'listening on :8080\n'),
  'postgres:17': server('LOG:  database system is ready to accept connections\n'),
  'example/backup:1.2': { exitCode: 0, runMs: 4000, output: ['dumping shop\n', 'uploaded 412 MB\n'] },
  'example/mailer:0.9.1': {
    exitCode: 1,
    runMs: 600,
    output: ['mailer 0.9.1 is starting\n', 'fatal: SMTP_HOST is not set\n'],
  },
};

const PATHS = ['/', '/cart', '/checkout', '/products/1042', '/products/77', '/search?q=kettle'];

/** A line that a running container of the image might print, and whether it goes to stderr. */
export function chatterOf(image: string, random: Random): { line: string; isError: boolean } | undefined {
  const [path, ms, isError] = [PATHS[random(PATHS.length)], 3 + random(90), random(15) === 0];
  if (/storefront|traefik/.test(image)) return { line: `GET ${path} ${isError ? 502 : 200} ${ms}ms`, isError };
  if (image.includes('/api')) {
    const entry = isError ? { level: 'warn', msg: 'slow query', ms: ms * 20 } : { level: 'info', msg: 'served', ms };
    return { line: JSON.stringify({ ...entry, path }), isError };
  }
  if (!isError) return undefined;
  return {
    line: image.startsWith('postgres') ? `LOG:  checkpoint wrote ${ms} buffers` : `flushed ${ms} items`,
    isError,
  };
}
