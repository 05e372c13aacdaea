import { z } from 'zod';
import type { TokenReply } from '../../core/engine/replies.ts';
import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import { isDefined, unique } from '../../core/util/collections.ts';
import { type OperatorToken, tokens } from '../access/records.ts';
import type { Scope } from '../http/action.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { timeOf } from '../http/views.ts';
import type { NetworksContext } from '../networks/context.ts';
import { findNetwork } from '../networks/find.ts';
import { networks } from '../networks/records.ts';
import { stacks } from '../releases/records.ts';
import { files } from '../secrets/records.ts';
import { services } from '../services/records.ts';
import { isStackName } from '../services/stack.ts';
import { type Store, values } from '../store/store.ts';
import { volumes } from '../volumes/records.ts';

const MAX_LISTED = 64;

const StackName = z
  .string()
  .refine(isStackName, "expected up to 63 letters, digits, '_', '.' and '-', starting with a letter or a digit");

/** What a new token is to be allowed. */
export const Grant = z.object({
  Role: z.enum(['admin', 'deployer', 'viewer', 'read-only']),
  Stacks: z.array(StackName).max(MAX_LISTED).default([]),
  Networks: z.array(z.string()).max(MAX_LISTED).default([]),
});

/** Undefined for a token of the whole cluster. */
export async function scopeFor(
  context: NetworksContext,
  { Role, Stacks, Networks }: z.infer<typeof Grant>,
): Promise<Scope | undefined> {
  if (Role === 'admin' && Stacks.length + Networks.length > 0) {
    throw badRequest('an admin token cannot be limited; give --role deployer or --role viewer');
  }
  if (Stacks.length === 0) {
    if (Role === 'deployer') throw badRequest('a deployer needs a stack; give --stack');
    if (Networks.length > 0)
      throw badRequest('a token with no stack sees every network; give --stack, or leave out --network');
    return undefined;
  }
  checkDistinct(Stacks, await stacksInUse(context.store));
  const shared = await Promise.all(Networks.map((reference) => findNetwork(context, reference)));
  const special = shared.find(({ id, ingress }) => ingress || id === HOST_NETWORK_ID);
  if (special) throw badRequest(`network ${special.name} cannot be shared; name an overlay that services attach to`);
  return { stacks: unique(Stacks), networks: unique(shared.map(({ id }) => id)) };
}

/** `a_b_db` could be of stack `a` or of stack `a_b`, and a node's volume has only its name. Names ignore case. */
function checkDistinct(wanted: string[], inUse: string[]): void {
  const starts = (one: string, other: string): boolean => `${other}_`.toLowerCase().startsWith(`${one}_`.toLowerCase());
  for (const stack of wanted) {
    const rival = [...wanted, ...inUse].find(
      (other) => other !== stack && (starts(stack, other) || starts(other, stack)),
    );
    if (rival === undefined) continue;
    const name = `${rival.length > stack.length ? rival : stack}_data`;
    throw new ApiError(
      409,
      `stacks ${stack} and ${rival} cannot be kept apart, as a name such as ${name} could be of either; give one of them another name, with - in place of _`,
    );
  }
}

/** Those that have an object, a release or a token. */
async function stacksInUse(store: Store): Promise<string[]> {
  const [ofServices, released, granted, ...others] = await Promise.all([
    store.list(services),
    store.list(stacks),
    store.list(tokens),
    store.list(networks),
    store.list(volumes),
    store.list(files('secret')),
    store.list(files('config')),
  ]);
  const labelSets = [
    ...values(ofServices).map(({ spec }) => spec.Labels),
    ...others.flat().map(({ value }) => value.labels),
  ];
  return [
    ...labelSets.flatMap((labels) => labels?.[STACK_LABEL] ?? []),
    ...released.map(({ ref }) => ref.sk),
    ...values(granted).flatMap(({ scope }) => scope?.stacks ?? []),
  ];
}

type Limited = Pick<OperatorToken, 'scope' | 'expiresAt'>;

/** Reads what it takes to show the limits of these tokens. */
export async function limitsViewer(
  { store }: NetworksContext,
  all: Limited[],
): Promise<(token: Limited) => Pick<TokenReply, 'Stacks' | 'Networks' | 'ExpiresAt'>> {
  const ids = unique(all.flatMap(({ scope }) => scope?.networks ?? []));
  const found = values((await store.getMany(ids.map(networks.at))).filter(isDefined));
  const names = new Map(found.filter(({ removed }) => !removed).map(({ id, name }) => [id, name]));
  return ({ scope, expiresAt }) => ({
    Stacks: scope?.stacks,
    Networks: scope?.networks.map((id) => names.get(id) ?? id),
    ExpiresAt: expiresAt === undefined ? undefined : timeOf(expiresAt),
  });
}
