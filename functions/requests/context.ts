import type { NodesContext } from '../nodes/context.ts';
export interface RequestsContext extends NodesContext {
  /** Wakes an inbox, by its ID, if it happens to be read in this process. */
  nudges: Map<string, () => void>;
}
