import type { Item } from '../../core/protocol/imports.ts';

/** One object of the Swarm, as it would be here. */
export interface Candidate {
  item: Item;
  /** The keys of the objects that it names. */
  needs: string[];
  /** What will differ from the Swarm. */
  notes: string[];
  /** Why it cannot come, whatever the server would say. */
  refusal?: string;
  /** Its value cannot be read, so an object of its name that the user has made stands in for it. */
  isMadeByHand?: boolean;
}

export const keyOf = ({ Kind, Name }: Pick<Item, 'Kind' | 'Name'>): string => `${Kind} ${Name}`;
