import type { NodesContext } from '../nodes/context.ts';

export interface AccessContext extends NodesContext {
  /** When this process last wrote down a use of each token, by the token's ID. */
  usesNoted: Map<string, number>;
}
