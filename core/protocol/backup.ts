import { z } from 'zod';
import { text } from '../engine/scalars.ts';
import { Id } from '../util/ids.ts';

// What `starling backup` and `starling restore` say to the API. Every route is a POST, and may be repeated.

export const BACKUP_API = '/starling/backup';
export const RESTORE_API = '/starling/restore';

const Key = z.object({ pk: text, sk: text });

/** An item of the state table. */
export const SavedItem = Key.extend({ rev: text, data: text });
export type SavedItem = z.infer<typeof SavedItem>;

/** Derived from the passphrase, so that no value is in the clear in a request or a reply. */
const ValueKey = z.base64().length(44);

/** A secret, a config or a registry login, sealed with that key. */
export const SavedValue = z.object({ id: Id, sealed: text });
export type SavedValue = z.infer<typeof SavedValue>;

/** `/backup/page`. With `pause`, the cluster refuses writes for a while, or until `/backup/end`. */
export const PageRequest = z.object({ after: Key.optional(), pause: z.boolean() });
export const PageReply = z.object({ items: z.array(SavedItem), valueIds: z.array(Id), next: Key.optional() });
export type PageReply = z.infer<typeof PageReply>;

/** `/backup/value`, answered with a `SavedValue`. */
export const ValueRequest = z.object({ id: Id, key: ValueKey });

/** `/restore/begin` and `/restore/end`: the backup's own record of its cluster. */
export const RestoreBound = z.object({ cluster: SavedItem });

/** `/restore/part`. */
export const RestorePart = z.object({
  items: z.array(SavedItem).max(1000),
  values: z.array(SavedValue),
  key: ValueKey,
});
export type RestorePart = z.infer<typeof RestorePart>;
