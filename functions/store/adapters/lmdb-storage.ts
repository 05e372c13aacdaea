import { type Database, open } from 'lmdb';
import type { Storage, StorageWriter } from './storage.ts';

export interface LmdbStorages {
  state: Storage;
  auxiliary: Storage;
  /** Waits for the commits that are under way, and refuses later ones. */
  close(): Promise<void>;
}

/** Opens the storage of both tables in a folder, which is made if it is missing. */
export function openLmdb(folder: string): LmdbStorages {
  // With overlapping syncs a commit is visible before it is on disk, and a reader could act on what a power cut undoes.
  // A batch for each turn of the event loop has a promise that nobody holds, so a failed commit would end the process.
  const environment = open({ path: folder, noSubdir: false, overlappingSync: false, eventTurnBatching: false });
  const closing = new AbortController();
  const named = (name: string): Storage =>
    storageOver(
      environment.openDB<string, Buffer>({ name, keyEncoding: 'binary', encoding: 'string' }),
      closing.signal,
    );
  const close = (): Promise<void> => {
    closing.abort(new Error('the server is stopping'));
    return environment.close();
  };
  return { state: named('state'), auxiliary: named('chatter'), close };
}

function storageOver(database: Database<string, Buffer>, closing: AbortSignal): Storage {
  const writer: StorageWriter = {
    put: (key, value) => database.putSync(key, value),
    remove: (key) => database.removeSync(key),
  };
  return {
    get: (key) => database.get(key),
    range: (start, end) => database.getRange({ start, end }),
    async transact(body) {
      // A stream that is cut off tidies up afterwards, and LMDB would throw where nothing can catch it.
      closing.throwIfAborted();
      // The bodies that are waiting run in one transaction, and share its sync.
      return database.transaction(() => body(writer)).catch(explainFailure);
    },
  };
}

/** LMDB gives the reason, such as a full disk, in a second promise, which must not be left unhandled. */
async function explainFailure(error: unknown): Promise<never> {
  if (error instanceof Error && 'commitError' in error) await error.commitError;
  throw error;
}
