import { AsyncLocalStorage } from 'node:async_hooks';
import type { Table, Write } from './table.ts';

/** Makes a commit on behalf of the code that asked for it, and may add writes of its own. */
export type Escort = (writes: Write[], commit: Table['commit']) => ReturnType<Table['commit']>;

const current = new AsyncLocalStorage<{ escort?: Escort }>();
let underWay = 0;

/** Until `work` ends, each commit that it makes to an `escorted` table goes through `escort`. */
export async function withEscort<T>(escort: Escort, work: () => Promise<T>): Promise<T> {
  const holder: { escort?: Escort } = { escort };
  underWay++;
  try {
    return await current.run(holder, work);
  } finally {
    holder.escort = undefined;
    // Before Node 24, every promise in the process is slower for as long as this is on.
    if (--underWay === 0) current.disable();
  }
}

/** For work that a request may have set off, but that is not the request's own. */
export function withoutEscort<T>(work: () => T): T {
  return current.getStore()?.escort ? current.run({}, work) : work();
}

export function escorted(table: Table): Table {
  const commit: Table['commit'] = (writes) => table.commit(writes);
  return {
    get: (key) => table.get(key),
    getMany: (keys) => table.getMany(keys),
    query: (query) => table.query(query),
    scan: (after) => table.scan(after),
    commit: (writes) => current.getStore()?.escort?.(writes, commit) ?? commit(writes),
  };
}
