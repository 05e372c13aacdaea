import { timingSafeEqual } from 'node:crypto';
import type { HonoRequest } from 'hono';
import { NodeRole } from '../../core/engine/node.ts';
import { idOfSecret, isNodeSecret, parseToken } from '../../core/protocol/credentials.ts';
import { isHalfToken, joinShares } from '../../core/protocol/split-token.ts';
import { type Action, isPublic, type PassKind, type Principal, SOCKET_USER } from '../http/action.ts';
import type { NodesContext } from '../nodes/context.ts';
import { readSighting, wasRemoved } from '../nodes/identity.ts';
import type { AccessContext } from './context.ts';
import { noteUse } from './last-use.ts';
import { idOfLimited, type OperatorToken, passes, tokens } from './records.ts';
import { sessionIn } from './session-cookie.ts';

const NOBODY: Principal = { kind: 'nobody', offered: 'nothing' };
const UNKNOWN_TOKEN: Principal = { kind: 'nobody', offered: 'unknown-token' };

/** Whose credential a request carries. */
export async function authenticate(context: AccessContext, request: HonoRequest, action: Action): Promise<Principal> {
  const bearer = /^Bearer +(\S+)$/i.exec(request.header('Authorization')?.trim() ?? '')?.[1];
  if (isPublic(action)) return NOBODY;
  if (action === 'session.open') return bearer ? browserWith(context, 'link', idOfSecret(bearer)) : NOBODY;
  if (bearer === undefined) {
    const session = sessionIn(request);
    return session ? browserWith(context, 'session', session) : NOBODY;
  }
  if (isNodeSecret(bearer)) return nodeWith(context, idOfSecret(bearer), action);
  if (isHalfToken(bearer)) {
    const secret = joinShares({ bearer, path: new URL(request.url).pathname });
    return secret ? operatorWith(context, secret) : { kind: 'nobody', offered: 'half-token' };
  }
  const token = parseToken(bearer);
  if (!token) return UNKNOWN_TOKEN;
  return token.kind === 'join' ? joinerWith(context, token.secret) : operatorWith(context, token.secret);
}

async function nodeWith(context: NodesContext, id: string, action: Action): Promise<Principal> {
  // A heartbeat's one read, of the node's ledger, shows whether the last sighting still holds.
  const remembered = action === 'agent.heartbeat' ? context.sightings.get(id) : undefined;
  const node = remembered ?? (await readSighting(context, id));
  if (node) return { kind: 'node', id, role: node.role };
  if (await wasRemoved(context, id)) return { kind: 'nobody', offered: 'removed-node', id };
  return { kind: 'nobody', offered: 'unknown-node' };
}

const readToken = async ({ store }: AccessContext, id: string): Promise<OperatorToken | undefined> =>
  (await store.get(tokens.at(id)))?.value;

async function operatorWith(context: AccessContext, secret: string): Promise<Principal> {
  const token = (await readToken(context, idOfSecret(secret))) ?? (await readToken(context, idOfLimited(secret)));
  return holderOf(context, token);
}

async function holderOf(context: AccessContext, token: OperatorToken | undefined): Promise<Principal> {
  if (!token) return UNKNOWN_TOKEN;
  const { id: tokenId, name, role, scope, expiresAt } = token;
  if (expiresAt !== undefined && context.clock.now() >= expiresAt) return { kind: 'nobody', offered: 'expired-token' };
  await noteUse(context, tokenId);
  return { kind: 'operator', name, role: role === 'read-only' ? 'viewer' : role, scope, expiresAt, tokenId };
}

async function browserWith(context: AccessContext, kind: PassKind, id: string): Promise<Principal> {
  const ended: Principal = { kind: 'nobody', offered: 'ended-session' };
  const pass = (await context.auxiliary.get(passes[kind].at(id)))?.value;
  if (!pass || context.clock.now() >= pass.expiresAt) return ended;
  if (pass.tokenId === undefined) return { kind: 'operator', name: SOCKET_USER, role: 'admin', pass: { kind, id } };
  const owner = await holderOf(context, await readToken(context, pass.tokenId));
  return owner.kind === 'operator' ? { ...owner, pass: { kind, id } } : ended;
}

async function joinerWith({ cluster, keys }: NodesContext, secret: string): Promise<Principal> {
  // Not the cached copy: a rotated token stops working at once.
  const { value } = await cluster.read();
  for (const role of NodeRole.options) {
    const expected = await keys.joinSecret(value, role);
    if (timingSafeEqual(Buffer.from(expected), Buffer.from(secret))) return { kind: 'joiner', role };
  }
  return UNKNOWN_TOKEN;
}
