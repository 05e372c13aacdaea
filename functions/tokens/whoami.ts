import type { WhoamiReply } from '../../core/engine/replies.ts';
import { unique } from '../../core/util/collections.ts';
import { refusalAt, refusalOf } from '../access/policy.ts';
import { type Action, isForAgents, type Principal } from '../http/action.ts';
import { commonRoute, type Route } from '../http/route.ts';
import type { NetworksContext } from '../networks/context.ts';
import { limitsViewer } from './scopes.ts';

/** These have no route of their own. They add to another's reply. */
const EXTRAS: Action[] = ['join-token.read', 'host.read'];

const isPlumbing = (action: Action): boolean =>
  isForAgents(action) || /^(ping|page|self|session|unknown|tunnel)\b/.test(action);

/** Worked out from the routes, so that it lists only what can be done. */
function actionsOf(principal: Principal, routes: Route[]): Action[] {
  const open = routes.filter((route) => !refusalAt(principal, route)).map(({ action }) => action);
  const extras = EXTRAS.filter((action) => !refusalOf(principal, action));
  return unique([...open, ...extras].filter((action) => !isPlumbing(action))).sort();
}

function identityOf(principal: Principal): Pick<WhoamiReply, 'Name' | 'Role'> {
  if (principal.kind === 'operator') return { Name: principal.name, Role: principal.role };
  if (principal.kind === 'node') return { Name: `node ${principal.id}`, Role: 'manager' };
  return { Name: 'local socket', Role: 'admin' };
}

export function whoamiRoute(context: NetworksContext, routes: () => Route[]): Route {
  return commonRoute('GET', '/starling/whoami', 'self.read', async (c) => {
    const principal = c.get('principal');
    const token = principal.kind === 'operator' ? principal : {};
    const limits = (await limitsViewer(context, [token]))(token);
    return c.json({
      ...identityOf(principal),
      ...limits,
      Actions: actionsOf(principal, routes()),
    } satisfies WhoamiReply);
  });
}
