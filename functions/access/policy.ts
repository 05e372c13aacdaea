import { NOT_A_MANAGER } from '../../core/protocol/agent.ts';
import { type Action, isForAgents, isPublic, type Principal } from '../http/action.ts';
import { ApiError } from '../http/errors.ts';
import type { Route } from '../http/route.ts';
import { removedNode, unknownNode } from '../nodes/identity.ts';
import { limitedTo, scopeOf } from './scope.ts';

/** All that a viewer may do. A new action needs an admin until it is listed here. */
const READ_ONLY: ReadonlySet<Action> = new Set([
  'self.read',
  'cluster.read',
  'node.read',
  'service.read',
  'task.read',
  'network.read',
  'volume.read',
  'secret.read',
  'config.read',
  'stack.read',
  'logs.read',
  'events.read',
  'metrics.read',
  'probe.read',
  'tunnel.use',
  'unknown.read',
]);

/** What a deployer may do besides reading. */
const DEPLOYING: ReadonlySet<Action> = new Set([
  ...(['service', 'network', 'volume', 'secret', 'config'] as const).flatMap(
    (kind) => [`${kind}.create`, `${kind}.update`, `${kind}.remove`] as const,
  ),
  'service.run',
  'stack.plan',
  'stack.deploy',
  'task.exec',
  'task.copy',
  'task.signal',
  'task.forward',
  'registry.call',
]);

/**
 * A manager is an admin but for these. A token or webhook that it made, or restored, would outlast its demotion, and
 * a rotation would make useless the copy of the key that an operator has saved.
 */
const isClosedToManagers = (action: Action): boolean => /^(audit|token|webhook|backup|cluster-key)\./.test(action);

const NOT_AN_ADMIN = { viewer: 'this token is read-only', deployer: "this token is a deployer's" };
const BAD_JOIN_TOKEN = 'the join token is not valid for this cluster; `starling join-command` prints the current one';
const NOT_AN_OPERATOR = {
  nothing: 'a token is needed; `starling env` sets the docker CLI up with one',
  'half-token': 'half of the token is missing: it is in the DOCKER_HOST that `starling env` sets',
  'expired-token': 'this token has expired; an admin can make another with `starling token create`',
  // Only the dashboard shows this, above how to sign in.
  'ended-session': 'This session has ended, or its token has.',
  'unknown-token': "this is not one of the cluster's operator tokens; make one with `starling token create`",
};

/** Why the principal may not take the action, or undefined if it may. */
export function refusalOf(principal: Principal, action: Action): ApiError | undefined {
  if (isPublic(action)) return undefined;
  if (action === 'agent.join') return principal.kind === 'joiner' ? undefined : new ApiError(401, BAD_JOIN_TOKEN);
  if (principal.kind === 'nobody' && principal.offered === 'removed-node') return removedNode(principal.id);
  if (isForAgents(action)) return principal.kind === 'node' ? undefined : unknownNode();
  if (action.startsWith('session.')) return refusalOfSession(principal, action);

  switch (principal.kind) {
    case 'socket':
      return undefined;
    case 'operator':
      if (principal.role === 'admin' || READ_ONLY.has(action)) return undefined;
      if (principal.role === 'deployer' && DEPLOYING.has(action)) return undefined;
      return new ApiError(
        403,
        `${NOT_AN_ADMIN[principal.role]}, and lacks the right ${action}; \`starling whoami\` lists its rights`,
      );
    case 'node':
      if (principal.role !== 'manager') {
        const message = `node ${principal.id} is not a manager; \`docker node promote\` makes it one`;
        return new ApiError(403, message, NOT_A_MANAGER);
      }
      if (!isClosedToManagers(action)) return undefined;
      return new ApiError(
        403,
        `a node cannot manage tokens, webhooks or backups, and lacks the right ${action}; use an admin token`,
      );
    case 'joiner':
      return new ApiError(401, NOT_AN_OPERATOR['unknown-token']);
    case 'nobody':
      return principal.offered === 'unknown-node'
        ? unknownNode()
        : new ApiError(401, NOT_AN_OPERATOR[principal.offered]);
  }
}

export const deadLink = (): ApiError => new ApiError(401, 'This link has been used, or has expired.');

/** Any person may have a session, whatever their role. */
function refusalOfSession(principal: Principal, action: Action): ApiError | undefined {
  const pass = principal.kind === 'operator' ? principal.pass?.kind : undefined;
  if (action === 'session.open') return pass === 'link' ? undefined : deadLink();
  if (principal.kind === 'node') return new ApiError(403, "a node cannot use the dashboard; use an operator's token");
  const refusal = refusalOf(principal, 'self.read');
  if (refusal) return refusal;
  if (action === 'session.close') return pass ? undefined : new ApiError(403, 'only a session can sign out');
  // With a link, a session could renew itself for ever.
  return pass ? new ApiError(403, 'a session cannot make a link; `starling ui` makes one') : undefined;
}

/** The same for a route. One that does not say how it keeps a token to its stacks is closed to such tokens. */
export function refusalAt(
  principal: Principal,
  { action, scoping }: Pick<Route, 'action' | 'scoping'>,
): ApiError | undefined {
  const isClosed = scoping === undefined && scopeOf(principal) !== undefined;
  return (
    refusalOf(principal, action) ?? (isClosed ? limitedTo(principal, `${action} on the whole cluster`) : undefined)
  );
}
