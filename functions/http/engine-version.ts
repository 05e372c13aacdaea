import type { MiddlewareHandler } from 'hono';
import { getPath } from 'hono/utils/url';
import { withoutShare } from '../../core/protocol/split-token.ts';
import { API_VERSION, compareVersions, MIN_API_VERSION } from '../../core/util/version.ts';
import { badRequest } from './errors.ts';

const VERSION_PREFIX = /^\/v(\d+)\.(\d+)(?=\/)/;

const versionedPath = (request: Request): string => withoutShare(getPath(request));

/** The path that routes are matched against. */
export const routedPath = (request: Request): string => versionedPath(request).replace(VERSION_PREFIX, '');

export const engineHeaders: MiddlewareHandler = (c, next) => {
  c.header('Api-Version', API_VERSION);
  c.header('Ostype', 'linux');
  c.header('Docker-Experimental', 'false');
  // Without this the CLI hides its swarm commands.
  c.header('Swarm', 'active/manager');
  return next();
};

export const refuseOldClients: MiddlewareHandler = (c, next) => {
  const [, major, minor] = VERSION_PREFIX.exec(versionedPath(c.req.raw)) ?? [];
  if (major && compareVersions(`${major}.${minor}`, MIN_API_VERSION) < 0) {
    throw badRequest(
      `client version ${major}.${minor} is too old. Minimum supported API version is ${MIN_API_VERSION}, ` +
        'please upgrade your client to a newer version',
    );
  }
  return next();
};
