import { type ImageReference, parseImageReference } from '../../core/engine/image-reference.ts';
import { RegistryLogin } from '../../core/protocol/agent.ts';
import { pushedName } from '../../core/protocol/tunnel/push.ts';
import { readBody } from '../http/body.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { decodeLogin } from '../http/registry-auth.ts';
import { commonRoute, type Route } from '../http/route.ts';
import { pushedImages } from '../nodes/pushes.ts';
import type { OutboundContext } from '../outbound/context.ts';
import { CallError, type Fetch, withGuardedFetch } from '../outbound/https.ts';
import { retrying } from '../store/store.ts';
import { DIGEST, inspectImage } from './inspect.ts';
import { checkLogin } from './repository.ts';

const TOTAL_MS = 15_000;

const STATUSES = { unauthorized: 401, forbidden: 403, missing: 404, failed: 502 } as const;

function imageNamed(name: string): ImageReference {
  const image = parseImageReference(name);
  if (!image || !URL.canParse(`https://${image.registry ?? 'docker.io'}`)) {
    throw badRequest('invalid reference format: expected [REGISTRY/]NAME[:TAG][@DIGEST], with the name in lower case');
  }
  if (image.digest && !DIGEST.test(image.digest)) throw badRequest('invalid digest: expected a whole sha256 or sha512');
  return image;
}

/** `docker login` names a registry by its host, by a URL, or for Docker's own not at all. */
function registryAt(serverAddress: string | undefined): string | undefined {
  if (!serverAddress) return undefined;
  const url = `https://${serverAddress.replace(/^https?:\/\//i, '')}`;
  if (!URL.canParse(url)) throw badRequest('invalid serveraddress: expected HOST or HOST:PORT');
  return new URL(url).host;
}

const callRegistry = <T>(context: OutboundContext, use: (fetch: Fetch) => Promise<T>): Promise<T> =>
  withGuardedFetch(context, { callee: 'the registry', totalMs: TOTAL_MS }, use).catch((error: unknown) => {
    throw error instanceof CallError ? new ApiError(STATUSES[error.reason], error.message) : error;
  });

export async function lookUpImage(context: OutboundContext, name: string, login: RegistryLogin): Promise<object> {
  const image = imageNamed(name);
  // `docker` would pin the service to whatever a registry has under that name.
  if (pushedImages(await retrying(context, () => context.fleet.nodes())).has(pushedName(name) ?? '')) {
    throw new ApiError(404, `${name} was pushed to the nodes, so no registry is asked about it`);
  }
  return callRegistry(context, (fetch) => inspectImage(fetch, image, login));
}

/** The routes that have the control plane call a host of the caller's choosing, which a viewer may not. */
export function distributionRoutes(context: OutboundContext): Route[] {
  return [
    commonRoute('POST', '/auth', 'registry.call', async (c) => {
      const { value: login } = await readBody(c.req, RegistryLogin);
      const registry = registryAt(login.serveraddress);
      await callRegistry(context, (fetch) => checkLogin(fetch, registry, login));
      return c.json({ Status: 'Login Succeeded', IdentityToken: '' });
    }),
    commonRoute('GET', '/distribution/:path{.+}', 'registry.call', async (c) => {
      // An image's name has slashes, which clients do not escape.
      const name = /^(.+)\/json$/.exec(c.req.param('path'))?.[1];
      if (name === undefined) return c.notFound();
      return c.json(await lookUpImage(context, name, decodeLogin(c.req.header('X-Registry-Auth') ?? '')));
    }),
  ];
}
