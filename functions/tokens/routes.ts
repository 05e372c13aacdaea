import { z } from 'zod';
import type { TokenCreated, TokenReply } from '../../core/engine/replies.ts';
import { formatToken, idOfSecret } from '../../core/protocol/credentials.ts';
import { randomId } from '../../core/util/ids.ts';
import { grantsKey, idOfLimited, type OperatorToken, tokens, tokenUses } from '../access/records.ts';
import type { Subject } from '../http/action.ts';
import { readStrictBody } from '../http/body.ts';
import { ApiError } from '../http/errors.ts';
import { findNamed, PlainName } from '../http/lookup.ts';
import { type Route, route } from '../http/route.ts';
import { timeOf } from '../http/views.ts';
import type { NetworksContext } from '../networks/context.ts';
import { nameKey } from '../store/names.ts';
import { retrying, values } from '../store/store.ts';
import { Grant, limitsViewer, scopeFor } from './scopes.ts';

const TEN_YEARS_S = 3650 * 24 * 3600;

const NewToken = Grant.extend({
  Name: PlainName,
  /** Counted by the cluster's clock, which is the one that ends it. */
  ExpiresInSeconds: z
    .int()
    .min(1, 'expected at least a second')
    .max(TEN_YEARS_S, 'expected at most 3650 days; leave it out for a token that never expires')
    .optional(),
});

const subjectOf = ({ name }: { name: string }): Subject => ({ kind: 'token', name });

const isLastingAdmin = ({ role, expiresAt }: OperatorToken): boolean => role === 'admin' && expiresAt === undefined;

function tokenView({ id, name, role, createdAt }: OperatorToken, lastUsedAt?: number): TokenReply {
  const LastUsedAt = lastUsedAt === undefined ? undefined : timeOf(lastUsedAt);
  return { ID: id, Name: name, Role: role, CreatedAt: timeOf(createdAt), LastUsedAt };
}

async function createToken(
  context: NetworksContext,
  { Name: name, ExpiresInSeconds: seconds, ...grant }: z.infer<typeof NewToken>,
  secret: string,
): Promise<OperatorToken> {
  const { store, clock } = context;
  const grants = await store.get(grantsKey);
  const scope = await scopeFor(context, grant);
  if (await store.get(nameKey('token', name))) {
    throw new ApiError(409, `token ${name} already exists; choose another name, or remove it first`);
  }
  const createdAt = clock.now();
  const expiresAt = seconds && createdAt + seconds * 1000;
  const id = scope || expiresAt ? idOfLimited(secret) : idOfSecret(secret);
  const token: OperatorToken = { id, name, role: grant.Role, createdAt, scope, expiresAt };
  await store.write((commit) => {
    if (scope) commit.save(grantsKey, grants, (grants?.value ?? 0) + 1);
    commit.create(nameKey('token', name), id);
    commit.create(tokens.at(id), token);
  });
  return token;
}

export function tokenRoutes(context: NetworksContext): Route[] {
  const { store, auxiliary, random, settings } = context;

  return [
    route('GET', '/starling/tokens', 'token.read', async (c) => {
      const [stored, uses] = await Promise.all([store.list(tokens), auxiliary.list(tokenUses)]);
      const lastUses = new Map(uses.map(({ ref, value }) => [ref.sk, value]));
      const all = values(stored);
      const limitsOf = await limitsViewer(context, all);
      return c.json(all.map((token) => ({ ...tokenView(token, lastUses.get(token.id)), ...limitsOf(token) })));
    }),
    route('POST', '/starling/tokens', 'token.create', async (c) => {
      const request = await readStrictBody(c.req, NewToken);
      c.var.admit(subjectOf({ name: request.Name }));
      const secret = randomId(random);
      const token = await retrying(context, () => createToken(context, request, secret));
      const limitsOf = await limitsViewer(context, [token]);
      const Token = formatToken({ kind: 'operator', pin: settings.pin, secret });
      return c.json({ ...tokenView(token), ...limitsOf(token), Token } satisfies TokenCreated, 201);
    }),
    route('DELETE', '/starling/tokens/:id', 'token.remove', async (c) => {
      const id = await retrying(context, async () => {
        const admitting = { access: c.var, subjectOf };
        const token = await findNamed(store, 'token', tokens, c.req.param('id'), { admitting });
        // On AWS there is no trusted socket to get back in through.
        const others = (await store.list(tokens)).filter(({ value }) => value.id !== token.value.id);
        const otherAdmin = others.find(({ value }) => isLastingAdmin(value));
        if (isLastingAdmin(token.value) && !otherAdmin && c.get('principal').kind !== 'socket') {
          const last = `${token.value.name} is the last admin token that never expires`;
          throw new ApiError(409, `${last}; create another before removing it`);
        }
        await store.write((commit) => {
          if (otherAdmin) commit.check(otherAdmin.ref, otherAdmin);
          commit.delete(token);
          commit.clear(nameKey('token', token.value.name));
        });
        return token.value.id;
      });
      await auxiliary
        .write((commit) => commit.clear(tokenUses.at(id)))
        .catch((err) => context.log.warn({ err }, "cannot clear a removed token's last use"));
      return c.body(null, 204);
    }),
  ];
}
