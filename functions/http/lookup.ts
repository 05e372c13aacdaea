import { z } from 'zod';
import { Id } from '../../core/util/ids.ts';
import { nameKey } from '../store/names.ts';
import type { Partition } from '../store/partition.ts';
import type { Store, Stored } from '../store/store.ts';
import type { Subject } from './action.ts';
import { badRequest, notFound } from './errors.ts';
import type { Access } from './subject.ts';

// A reference in a path is tried as a full ID, then as an exact name, then as the start of an ID.

export const isIdPrefix = (reference: string): boolean => /^[0-9a-z]{1,25}$/.test(reference);
export const isId = (reference: string): boolean => Id.safeParse(reference).success;
/** No name is anything else, and what cannot be a name is not made into a key. */
const isName = (reference: string): boolean => /^[\w.-]{1,255}$/.test(reference);

/** For what Docker has no rule of its own. */
export const PlainName = z
  .string()
  .regex(/^[a-zA-Z0-9][\w.-]{0,63}$/, 'expected up to 64 letters, digits, dots, dashes and underscores');

export function theOnly<T>(kind: string, reference: string, matches: T[]): T {
  const [match] = matches;
  if (match === undefined) throw notFound(kind, reference);
  if (matches.length > 1) throw badRequest(`${kind} ${reference} is ambiguous (${matches.length} matches found)`);
  return match;
}

interface Lookup<T> {
  keyOf?: (id: string) => string;
  /** For a route's own object. It is admitted, and the start of an ID matches only what the caller sees. */
  admitting?: Admitting<T> | undefined;
}

interface Admitting<T> {
  access: Access;
  subjectOf(record: T): Subject;
}

/** For records that claim their name, and whose sort key is `keyOf` their ID. */
export async function findNamed<T extends { id: string; removed?: true }>(
  store: Store,
  kind: string,
  records: Partition<T>,
  reference: string,
  { keyOf = (id) => id, admitting }: Lookup<NoInfer<T>> = {},
): Promise<Stored<T>> {
  const byId = async (id: string | undefined): Promise<Stored<T> | undefined> => {
    const found = id === undefined ? undefined : await store.get(records.at(keyOf(id)));
    return found?.value.id === id && !found?.value.removed ? found : undefined;
  };
  const exact =
    (isId(reference) ? await byId(reference) : undefined) ??
    (isName(reference) ? await byId((await store.get(nameKey(kind, reference)))?.value) : undefined);
  const candidates = !exact && isIdPrefix(reference) ? await store.list(records.startingWith(keyOf(reference))) : [];
  const matches = ({ value }: Stored<T>): boolean =>
    value.id.startsWith(reference) && !value.removed && (admitting?.access.sees(admitting.subjectOf(value)) ?? true);
  const found = exact ?? theOnly(kind, reference, candidates.filter(matches));
  admitting?.access.admit(admitting.subjectOf(found.value));
  return found;
}
