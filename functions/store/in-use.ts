import type { Commit, Store } from './store.ts';

/** The objects of one kind that use something. */
export interface Users {
  kind: string;
  names: string[];
}

/** A condition cannot guard a query, so each of these also adds to the commit what fails it if a user turns up. */
export type FindUsers<T> = (store: Store, thing: T, commit: Commit) => Promise<Users>;

/** The commit in which to remove a thing that nothing uses. Throws the refusal if something does. */
export async function beginRemoval<T>(
  store: Store,
  thing: T,
  finders: FindUsers<T>[],
  refusal: (users: Users) => Error,
): Promise<Commit> {
  const commit = store.begin();
  for (const find of finders) {
    const users = await find(store, thing, commit);
    if (users.names.length > 0) throw refusal(users);
  }
  return commit;
}
