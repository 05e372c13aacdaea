import type { Item, Verdict } from '../../core/protocol/imports.ts';
import type { ServicesContext } from '../services/context.ts';

/** How one kind of object comes in. An import only ever creates, and the object itself records where it came from. */
export interface Importer<Own extends Item> {
  /** Who has the item's name. */
  find(context: ServicesContext, item: Own): Promise<Omit<Verdict, 'Warnings'>>;
  /** Runs the checks of a real write, and gives its warnings. It throws a refusal, and writes nothing. */
  check(context: ServicesContext, item: Own): Promise<string[]>;
  create(context: ServicesContext, item: Own): Promise<void>;
}

/** `origin` is what the holder of the name was imported from. */
export function stateOf(holder: object | undefined, origin: string | undefined, { From }: Item): Verdict['State'] {
  if (!holder) return 'absent';
  return origin === From ? 'imported' : 'taken';
}
