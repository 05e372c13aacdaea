import { RELAY_WINDOW } from '../../core/protocol/tunnel/relay-caller.ts';
import { ApiError } from '../http/errors.ts';
import { inboxChunks, type NodeRequest, requestKey, type StoredChunk } from '../requests/records.ts';
import { endKey, frameKey, placeOfFrame } from '../requests/tunnels/records.ts';
import type { Purpose } from '../runtime/sealer.ts';
import { placeOfChunk, type ValueChunk, valueChunks } from '../secrets/records.ts';
import { kindOf, ownerOf } from '../store/partition.ts';
import { decode, retrying } from '../store/store.ts';
import type { Item } from '../store/table.ts';
import type { KeysContext } from './context.ts';

/** The encrypted part of a record. */
interface SealedPart {
  purpose: Purpose;
  /** It was sealed as one of these. */
  places: string[];
  sealed: string;
  recordWith(sealed: string): unknown;
}

type Finder = (item: Item, context: KeysContext) => Promise<SealedPart | undefined>;

/** For each purpose, the kinds of partition that hold what is sealed for it. */
const FINDERS: Record<Purpose['kind'], Record<string, Finder>> = {
  values: { [valueChunks.kind]: inValue },
  requests: { [kindOf(requestKey('').pk)]: inRequest, [inboxChunks.kind]: inReply },
  tunnel: { [kindOf(frameKey('', 'client', 0).pk)]: inFrame },
};
const finders = new Map(Object.values(FINDERS).flatMap((byKind) => Object.entries(byKind)));

async function inValue(item: Item): Promise<SealedPart> {
  const chunk = decode<ValueChunk>(item).value;
  const places = [placeOfChunk(ownerOf(item.pk), Number(item.sk), chunk.of)];
  return { purpose: { kind: 'values' }, places, sealed: chunk.sealed, recordWith: (sealed) => ({ ...chunk, sealed }) };
}

async function inRequest(item: Item): Promise<SealedPart | undefined> {
  const request = decode<NodeRequest>(item).value;
  if (request.sealedParams === undefined) return undefined;
  const recordWith = (sealedParams: string): NodeRequest => ({ ...request, sealedParams });
  return { purpose: { kind: 'requests' }, places: [ownerOf(item.pk)], sealed: request.sealedParams, recordWith };
}

async function inReply(item: Item): Promise<SealedPart> {
  const chunk = decode<StoredChunk>(item).value;
  const recordWith = (packed: string): StoredChunk => ({ ...chunk, packed });
  return { purpose: { kind: 'requests' }, places: [chunk.requestId], sealed: chunk.packed, recordWith };
}

/** A slot does not say which frame it holds: one of the last few that its end has counted, or the next. */
async function inFrame(item: Item, { auxiliary }: KeysContext): Promise<SealedPart> {
  const id = ownerOf(item.pk);
  const side = item.sk.startsWith('client') ? 'client' : 'node';
  const sent = (await auxiliary.get(endKey(id, side)))?.value.sent ?? 0;
  const places = Array.from({ length: RELAY_WINDOW + 1 }, (_, back) => placeOfFrame(side, sent - back));
  return { purpose: { kind: 'tunnel', id }, places, sealed: decode<string>(item).value, recordWith: (it) => it };
}

/** Puts an item of the auxiliary table under the current key, if any of it is encrypted. */
export async function reseal(context: KeysContext, scanned: Item): Promise<void> {
  const find = finders.get(kindOf(scanned.pk));
  if (!find) return;
  await retrying(context, async () => {
    const item = await context.auxiliaryTable.get(scanned);
    const part = item && (await find(item, context));
    if (part) await rewrite(context, item, part);
  });
}

async function rewrite({ keys, auxiliary }: KeysContext, item: Item, part: SealedPart): Promise<void> {
  const { purpose, places, sealed, recordWith } = part;
  const stored = decode(item);
  for (const place of places) {
    const data = await keys.unseal(purpose, place, sealed);
    if (!data) continue;
    const expiresAtMs = item.expiresAt && item.expiresAt * 1000;
    return keys.sealing(purpose, (seal) =>
      auxiliary.write((commit) => commit.update(stored, recordWith(seal(place, data)), expiresAtMs)),
    );
  }
  if (purpose.kind === 'values') {
    throw new ApiError(
      409,
      `no cluster key opens the value ${ownerOf(item.pk)}, so the old key is kept; ` +
        'remove the secret, config or other object that owns it, and run this again',
    );
  }
  // A frame that has outlived its tunnel's ends. A reply that does not open was never sealed.
  if (purpose.kind === 'tunnel') await auxiliary.write((commit) => commit.delete(stored));
}
