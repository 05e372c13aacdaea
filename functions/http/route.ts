import type { Context } from 'hono';
import { AGENT_API } from '../../core/protocol/agent.ts';
import type { Action, Principal, Subject } from './action.ts';
import type { ApiError } from './errors.ts';

/** What the guard leaves for the route that it has let a request into. */
export interface Guarded {
  Variables: {
    principal: Principal;
    /** For a reply that shows more to some callers. */
    may: (action: Action) => boolean;
    /** Names the request's object, before anything is done to it or said of it. Throws if it is out of scope. */
    admit: (object: Subject) => void;
    /** What `admit` was last given. */
    object: Subject | undefined;
    /** For the audit trail, what a 200 does not show: nothing was to be changed, or the reply lists refusals. */
    verdict: 'dry-run' | 'refused' | undefined;
    /** Whether a list may show the object to this caller. */
    sees: (object: Subject) => boolean;
    /** Decides afresh, for a reply that may outlast its credential. */
    recheck: () => Promise<ApiError | undefined>;
  };
}

export type Call<Path extends string = string> = Context<Guarded, Path>;
type Reply = Response | Promise<Response>;

/** `GET` answers `HEAD` too. */
type Method = 'GET' | 'POST' | 'PUT' | 'DELETE' | 'ALL';

/** How a route keeps a token to its stacks: it calls `admit`, or `sees`, or says nothing of any stack. */
export type Scoping = 'admits' | 'filters' | 'common';

/** The API is a list of these, and nothing else can be added to it, so no route is without an action. */
export interface Route {
  method: Method;
  path: string;
  action: Action;
  /** Without it, the route is closed to a token that has a scope. */
  scoping?: Scoping;
  handle(c: Call): Reply;
}

export function route<Path extends string>(
  method: Method,
  path: Path,
  action: Action,
  handle: (c: Call<Path>) => Reply,
): Route {
  return { method, path, action, handle };
}

const scoped =
  (scoping: Scoping): typeof route =>
  (...parts) => ({ ...route(...parts), scoping });

/** A route about one object, which it passes to `admit`. */
export const objectRoute = scoped('admits');
/** A route about many objects, which leaves out those that `sees` refuses. */
export const listRoute = scoped('filters');
/** A route whose reply holds nothing of any stack. */
export const commonRoute = scoped('common');

/** A route under the agents' prefix, for a node that has joined. Whatever it does, it does for that node alone. */
export function agentRoute<Path extends string>(
  method: Method,
  path: Path,
  action: Action,
  handle: (c: Call<Path>, nodeId: string) => Reply,
): Route {
  return { method, path: AGENT_API + path, action, handle: (c) => handle(c, callerOf(c, 'node').id) };
}

/** For a route whose action admits one kind of principal. */
export function callerOf<Kind extends Principal['kind']>(c: Call, kind: Kind): Extract<Principal, { kind: Kind }> {
  const principal = c.get('principal');
  if (principal.kind !== kind) throw new Error(`the action of ${c.req.path} let in a ${principal.kind}`);
  return principal as Extract<Principal, { kind: Kind }>;
}
