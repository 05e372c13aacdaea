import type { MiddlewareHandler } from 'hono';
import { isForAgents, type Principal } from '../http/action.ts';
import type { Guarded, Route } from '../http/route.ts';
import { authenticate } from './authenticate.ts';
import type { AccessContext } from './context.ts';
import { refusalAt, refusalOf } from './policy.ts';
import { isInScope, outOfScope } from './scope.ts';

/** Stands before every route. On the trusted socket only an agent has to say who it is. */
export function guard(context: AccessContext, route: Route, trusted: boolean): MiddlewareHandler<Guarded> {
  const { action } = route;
  return async (c, next) => {
    const identify = async (): Promise<Principal> =>
      trusted && !isForAgents(action) ? { kind: 'socket' } : authenticate(context, c.req, action);
    const principal = await identify();
    c.set('principal', principal);
    const refusal = refusalAt(principal, route);
    if (refusal) throw refusal;
    c.set('may', (other) => !refusalOf(principal, other));
    c.set('sees', (object) => isInScope(principal, action, object));
    c.set('admit', (object) => {
      c.set('object', object);
      if (!isInScope(principal, action, object)) throw outOfScope(principal, action, object);
    });
    c.set('recheck', async () => refusalOf(await identify(), action));
    await next();
  };
}
