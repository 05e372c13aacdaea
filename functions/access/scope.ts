import type { Action, Principal, Scope, Subject } from '../http/action.ts';
import { ApiError } from '../http/errors.ts';

/** Undefined for a caller who is not limited to stacks. */
export const scopeOf = (principal: Principal | undefined): Scope | undefined =>
  principal?.kind === 'operator' ? principal.scope : undefined;

export function isInScope(principal: Principal, action: Action, { kind, stack, id }: Subject): boolean {
  const scope = scopeOf(principal);
  if (!scope || (stack !== undefined && scope.stacks.includes(stack))) return true;
  if (kind === 'node') return action === 'node.read';
  return kind === 'network' && action === 'network.read' && id !== undefined && scope.networks.includes(id);
}

/** It does not name the object, which the caller may know only by its ID. */
export function outOfScope(principal: Principal, action: Action, { kind }: Subject): ApiError {
  return limitedTo(principal, `${action} on that ${kind}`);
}

export function limitedTo(principal: Principal, missing: string): ApiError {
  const stacks = scopeOf(principal)?.stacks ?? [];
  const scope = `${stacks.length === 1 ? 'stack' : 'stacks'} ${stacks.join(', ')}`;
  return new ApiError(403, `this token lacks the right ${missing}: it is limited to the ${scope}`);
}
