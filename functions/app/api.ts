import { Hono } from 'hono';
import type { ErrorReply } from '../../core/engine/replies.ts';
import { guard } from '../access/guard.ts';
import { rateLimits } from '../access/rate-limits.ts';
import { scopeOf } from '../access/scope.ts';
import { audited } from '../audit/middleware.ts';
import { isForAgents } from '../http/action.ts';
import { limitBody } from '../http/body-limit.ts';
import { discreetly } from '../http/discretion.ts';
import { engineHeaders, refuseOldClients, routedPath } from '../http/engine-version.ts';
import { INTERNAL_ERROR } from '../http/errors.ts';
import type { Guarded } from '../http/route.ts';
import { Router } from '../http/router.ts';
import type { AppContext } from './context.ts';
import { asRefusal } from './refusals.ts';
import { allRoutes } from './routes.ts';

const ENGINE_PATHS = /^\/(containers|images|exec|build|plugins|system)(\/|$)/;
const ENGINES_OWN =
  "page not found: this is a cluster's API, and most calls on containers and images belong to a node's own engine; " +
  '`starling env --unset` points docker back at yours';

/** The Engine API and the agents' routes. `trusted` is for a socket that only the server's owner can open. */
export function createApi(context: AppContext, { trusted }: { trusted: boolean }): Pick<Hono, 'fetch' | 'request'> {
  const app = new Hono<Guarded>({ getPath: routedPath, router: new Router() });
  const limited = rateLimits(context.clock);

  for (const route of allRoutes(context)) {
    const { method, path, action, handle } = route;
    const guarded = audited(context, route, limited(action, guard(context, route, trusted)));
    if (isForAgents(action)) app.on(method, path, guarded, limitBody, handle);
    // A ping is how a client of any age learns which version to speak.
    else if (action === 'ping') app.on(method, path, engineHeaders, guarded, handle);
    // An archive is streamed, and may be of any size.
    else if (action === 'task.copy') app.on(method, path, engineHeaders, guarded, refuseOldClients, handle);
    else app.on(method, path, engineHeaders, guarded, refuseOldClients, limitBody, handle);
  }

  app.notFound((c) => c.json({ message: ENGINE_PATHS.test(c.req.path) ? ENGINES_OWN : 'page not found' }, 404));
  app.onError((error, c) => {
    const refusal = asRefusal(error);
    if (refusal?.status === 401) c.header('WWW-Authenticate', 'Bearer');
    if (refusal) {
      const message = scopeOf(c.get('principal')) ? discreetly(error, refusal.message) : refusal.message;
      return c.json({ message, code: refusal.code } satisfies ErrorReply, refusal.status);
    }
    context.log.error({ err: error, method: c.req.method, path: c.req.path }, 'a request failed');
    return c.json({ message: INTERNAL_ERROR }, 500);
  });
  return app;
}
