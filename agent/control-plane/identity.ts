import { z } from 'zod';
import { JoinReply, JoinRequest } from '../../core/protocol/agent.ts';
import { readDocument, type StateStore } from '../runtime/state-store.ts';

export const Identity = z.object({
  secret: JoinRequest.shape.secret,
  /** Absent until a join has been answered. */
  membership: JoinReply.optional(),
  isRemoved: z.boolean().optional(),
});
export type Identity = z.infer<typeof Identity>;

/** What the node signs in with. */
export async function nodeSecretIn(store: StateStore): Promise<string> {
  const identity = await readDocument(store, 'identity', Identity);
  if (identity === undefined) throw new Error('this node has not joined a cluster');
  return identity.secret;
}

/** Who the node is, if it has joined. */
export async function membershipIn(store: StateStore): Promise<{ nodeId: string; secret: string } | undefined> {
  const { secret, membership } = (await readDocument(store, 'identity', Identity)) ?? {};
  return secret && membership ? { nodeId: membership.nodeId, secret } : undefined;
}

/** Makes the next agent clean up as if the cluster had removed the node. Gives its ID, if it had joined. */
export async function markRemoved(store: StateStore): Promise<string | undefined> {
  const identity = await readDocument(store, 'identity', Identity);
  if (identity?.membership) await store.write('identity', JSON.stringify({ ...identity, isRemoved: true }));
  return identity?.membership?.nodeId;
}
