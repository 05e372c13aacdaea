import pLimit from 'p-limit';
import { z } from 'zod';
import { RESTORE_API, RestoreBound, RestorePart, type SavedItem } from '../../core/protocol/backup.ts';
import { Id } from '../../core/util/ids.ts';
import { unseal } from '../../core/util/seal.ts';
import type { OperatorToken } from '../access/records.ts';
import { isOfAudit } from '../audit/records.ts';
import { type Cluster, clusterKey, FORMAT_VERSION } from '../cluster/records.ts';
import { readStrictBody } from '../http/body.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { type Route, route } from '../http/route.ts';
import { lagMarkers } from '../metrics/lag.ts';
import type { Node } from '../nodes/records.ts';
import { heartbeatKey } from '../nodes/records.ts';
import { storeValue } from '../secrets/vault.ts';
import { nameKey } from '../store/names.ts';
import { kindOf } from '../store/partition.ts';
import { Conflict, decode, retrying, Store } from '../store/store.ts';
import type { Item, Key } from '../store/table.ts';
import { probes } from '../system/probe-controller.ts';
import type { BackupContext } from './context.ts';

/** Three of these pass before a node that has not been pointed at the new server is given up. */
const AWAITED_PERIOD_MS = 20 * 60_000;
const PARALLEL_WRITES = 32;

const Identity = z.object({ id: Id, format: z.int(), epoch: z.int(), version: z.int() });

/** What a new cluster may have before anyone has used it, and keeps through a restore. A probe can outstay its doctor. */
const isOwn = ({ pk }: Key): boolean =>
  isOfAudit({ pk }) || [clusterKey.pk, 'tokens', nameKey('token', '').pk, probes.pk, lagMarkers.pk].includes(pk);

const notRestoring = (): ApiError => new ApiError(409, 'no restore is under way');

function clusterIn(item: SavedItem): Cluster {
  if (!Identity.safeParse(parsed(item)).success) throw badRequest("the backup's record of its cluster is damaged");
  const cluster = decode<Cluster>(item).value;
  if (cluster.format > FORMAT_VERSION) {
    throw badRequest(
      `the backup has format ${cluster.format}, and this server reads up to ${FORMAT_VERSION}; upgrade it`,
    );
  }
  return cluster;
}

function parsed({ data }: SavedItem): unknown {
  try {
    return JSON.parse(data);
  } catch {
    throw badRequest('a record in the backup is not JSON');
  }
}

export function restoreRoutes(context: BackupContext): Route[] {
  const { pause, cluster, unpausedState, random } = context;

  const isRestoring = async (): Promise<boolean> => {
    const state = (await pause.read())?.value;
    return state !== undefined && 'restoring' in state && !state.isUnchecked;
  };

  return [
    route('POST', `${RESTORE_API}/begin`, 'backup.restore', async (c) => {
      const saved = (await readStrictBody(c.req, RestoreBound)).cluster;
      clusterIn(saved);
      await retrying(context, () => begin(context, saved.rev));
      return c.json({});
    }),
    route('POST', `${RESTORE_API}/part`, 'backup.restore', async (c) => {
      const part = await readStrictBody(c.req, RestorePart);
      if (!(await isRestoring())) throw notRestoring();
      await restorePart(context, part);
      return c.json({});
    }),
    route('POST', `${RESTORE_API}/end`, 'backup.restore', async (c) => {
      const saved = clusterIn((await readStrictBody(c.req, RestoreBound)).cluster);
      await retrying(context, async () => {
        const own = await cluster.read();
        if (!(await isRestoring())) {
          // The reply to the call that ended it may have been lost.
          if (own.value.id === saved.id && own.value.epoch > saved.epoch) return;
          throw notRestoring();
        }
        // By the clock, since the same backup may be restored again, and agents must see each time as a new one.
        const epoch = Math.max(saved.epoch + 1, own.value.epoch + 1, Math.floor(context.clock.now() / 1000));
        // The values are now under this cluster's own key, whichever the backup's cluster had.
        const { format, keys } = own.value;
        const restored = { ...saved, format, keys, epoch, version: Math.max(saved.version, own.value.version) + 1 };
        cluster.remember(
          (await new Store(unpausedState, random).write((commit) => commit.update(own, restored))).value,
        );
        await pause.change(await pause.read(), undefined);
      });
      return c.json({});
    }),
  ];
}

/** A repeat takes up where the first call stopped, or runs beside it: each step is conditional on the pause that it read. */
async function begin(context: BackupContext, backup: string): Promise<void> {
  const { pause } = context;
  const stored = await pause.read();
  if (!stored || !('restoring' in stored.value)) {
    await requireUnused(context);
    await pause.change(stored, { restoring: backup, isUnchecked: true });
    return begin(context, backup);
  }
  if (stored.value.restoring !== backup) {
    throw new ApiError(409, 'the restore of another backup was begun here; finish it, or use a new cluster');
  }
  if (!stored.value.isUnchecked) return;
  await pause.untilAllKnow();
  await requireUnused(context).catch(async (error) => {
    await pause.change(stored, undefined);
    throw error;
  });
  await pause.change(stored, { restoring: backup });
}

async function requireUnused({ unpausedState }: BackupContext): Promise<void> {
  let after: Key | undefined;
  do {
    const { items, next } = await unpausedState.scan(after);
    const used = items.find((item) => !isOwn(item));
    if (used) {
      throw new ApiError(
        409,
        `this cluster has been used (it has ${kindOf(used.pk)}); restore into a new data folder or stage`,
      );
    }
    after = next;
  } while (after);
}

async function restorePart(context: BackupContext, { items, values, key }: RestorePart): Promise<void> {
  for (const { id, sealed } of values) {
    const data = unseal(Buffer.from(key, 'base64'), id, Buffer.from(sealed, 'base64'));
    if (!data) throw badRequest(`the value of ${id} in the backup is damaged`);
    await storeValue(context, id, data);
  }
  for (const item of items) parsed(item);
  await pLimit(PARALLEL_WRITES).map(items, (item) => retrying(context, () => restoreItem(context, item)));
}

async function restoreItem(context: BackupContext, item: Item): Promise<void> {
  const { unpausedState, auxiliary, clock, random } = context;
  if (item.pk === 'tokens') return restoreToken(new Store(unpausedState, random), item);
  if (isOwn(item)) return;
  let { data } = item;
  if (item.pk === 'nodes') {
    // Until its agent calls, a node takes no new tasks and keeps those that it has.
    const node = decode<Node>(item).value;
    const since = clock.now();
    const status = { state: 'unknown', message: 'waiting for its agent after a restore', since } as const;
    if (!node.status.lost) data = JSON.stringify({ ...node, status });
    // A heartbeat that is any later than the status would be taken for the agent's.
    await auxiliary.write((commit) =>
      commit.overwrite(heartbeatKey(item.sk), { at: since, periodMs: AWAITED_PERIOD_MS }),
    );
  }
  // A call that was given up may still be running when the restore has ended, and must not undo what has happened since.
  const expect = item.pk === 'nodes' ? 'anything' : 'absent';
  const result = await unpausedState.commit([{ kind: 'put', item: { ...item, data }, expect }]);
  if (result === 'conflict' && (expect === 'anything' || !(await unpausedState.get(item)))) throw new Conflict();
}

/** A token of the new cluster, such as the one that is restoring it, wins a clash of names. */
async function restoreToken(store: Store, item: Item): Promise<void> {
  const { ref, value: token } = decode<OperatorToken>(item);
  if (await store.get(nameKey('token', token.name))) return;
  await store.write((commit) => {
    commit.create(nameKey('token', token.name), token.id);
    commit.overwrite(ref, token);
  });
}
