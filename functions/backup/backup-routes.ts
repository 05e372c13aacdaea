import { BACKUP_API, type PageReply, PageRequest, type SavedValue, ValueRequest } from '../../core/protocol/backup.ts';
import { unique } from '../../core/util/collections.ts';
import { seal } from '../../core/util/seal.ts';
import { type Webhook, webhooks } from '../alerts/records.ts';
import { isOfAudit } from '../audit/records.ts';
import { readStrictBody } from '../http/body.ts';
import { ApiError } from '../http/errors.ts';
import { type Route, route } from '../http/route.ts';
import { releases, type StoredRelease } from '../releases/records.ts';
import { type Pause, WritesPaused } from '../runtime/pause.ts';
import { readValue } from '../secrets/vault.ts';
import { kindOf } from '../store/partition.ts';
import { Conflict, decode, retrying, type Stored } from '../store/store.ts';
import type { Item } from '../store/table.ts';
import type { Revision } from '../tasks/records.ts';
import type { BackupContext } from './context.ts';

/** How long writes stay paused after a backup that died has last asked for a page. */
const PAUSE_MS = 20_000;

function valueIdsOf(item: Item): string[] {
  const kind = kindOf(item.pk);
  if (kind === 'secrets' || kind === 'configs') return [item.sk];
  if (kind === releases.kind) return [decode<StoredRelease>(item).value.contents];
  if (kind === webhooks.kind) return [decode<Webhook>(item).value.target];
  const login = kind === 'revisions' ? decode<Revision>(item).value.login : undefined;
  return login === undefined ? [] : [login];
}

export function backupRoutes(context: BackupContext): Route[] {
  const { pause, unpausedState, clock, random } = context;

  // No 503, which the command would retry until the restore was done, and then save the half that it had read.
  const refuseIfRestoring = async (): Promise<Stored<Pause> | undefined> => {
    const stored = await pause.read();
    if (stored && 'restoring' in stored.value) throw new ApiError(409, new WritesPaused(true).message);
    return stored;
  };

  const setPause = (until: number | undefined): Promise<void> =>
    retrying(context, async () => {
      await pause.change(await refuseIfRestoring(), until === undefined ? undefined : { until });
    });

  return [
    route('POST', `${BACKUP_API}/page`, 'backup.create', async (c) => {
      const request = await readStrictBody(c.req, PageRequest);
      await (request.pause ? setPause(clock.now() + PAUSE_MS) : refuseIfRestoring());
      const { items: scanned, next } = await unpausedState.scan(request.after);
      const items = scanned.filter((item) => !isOfAudit(item));
      return c.json({ items, next, valueIds: unique(items.flatMap(valueIdsOf)) } satisfies PageReply);
    }),
    route('POST', `${BACKUP_API}/value`, 'backup.create', async (c) => {
      const { id, key } = await readStrictBody(c.req, ValueRequest);
      const value = await readValue(context, id).catch((error) => {
        // No 503, which the command would retry for a minute.
        throw error instanceof Conflict ? new ApiError(404, `the value of ${id} has been removed`) : error;
      });
      const sealed = seal(Buffer.from(key, 'base64'), id, value, random).toString('base64');
      return c.json({ id, sealed } satisfies SavedValue);
    }),
    route('POST', `${BACKUP_API}/end`, 'backup.create', async (c) => {
      await setPause(undefined);
      return c.json({});
    }),
  ];
}
