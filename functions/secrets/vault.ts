import { z } from 'zod';
import { randomId } from '../../core/util/ids.ts';
import type { Context } from '../runtime/context.ts';
import { defineController, type Outcome, onChange } from '../runtime/controller.ts';
import type { Seal } from '../runtime/sealer.ts';
import { type Commit, Conflict, retrying, type Stored, values } from '../store/store.ts';
import { placeOfChunk, type UnownedValue, unownedValues, valueChunks } from './records.ts';

// The values of secrets, configs and registry logins: encrypted, in the table that has no stream. No commit spans
// both tables, so a value that has no owner, not yet or no longer, is noted as unowned in the state table.

/** In base64 this is 342 KiB, and an item holds 400. */
const CHUNK_BYTES = 256 * 1024;
/** Longer than any function lives. */
const ADOPTION_MS = 20 * 60_000;

/** A value that is stored, and waits for its owner. */
export interface Deposit {
  id: string;
  /** Call it in the commit that writes the owner. That commit fails if the value has been given up. */
  adopt(commit: Commit): void;
}

/** Stores the value under a new ID for `use` to adopt. If it does not, the value is erased. */
export async function withDeposit<T>(
  context: Context,
  data: Buffer,
  use: (deposit: Deposit) => Promise<T>,
): Promise<T> {
  const { store, clock, random } = context;
  const id = randomId(random);
  const note = await store.write((commit) => commit.create(unownedValues.at(id), { until: clock.now() + ADOPTION_MS }));
  let isAdopted = false;
  const adopt = (commit: Commit): void => {
    commit.delete(note);
    commit.onApplied(() => {
      isAdopted = true;
    });
  };
  try {
    await storeValue(context, id, data);
    return await use({ id, adopt });
  } finally {
    // If this fails too, the note runs out.
    if (!isAdopted) await giveUp(context, note).catch((err) => context.log.warn({ err }, 'cannot give up a value'));
  }
}

function giveUp({ store }: Context, note: Stored<UnownedValue>): Promise<Stored<UnownedValue>> {
  return store.write((commit) => commit.update(note, {}));
}

/** Call it in the commit that removes the owner. */
export function discardValue(commit: Commit, id: string): void {
  commit.overwrite(unownedValues.at(id), {});
}

/** Erases the values that have no owner. */
export const vaultController = defineController({
  name: 'vault',
  key: z.object({}),
  watches: [onChange(unownedValues, (_, after) => (after && after.until === undefined ? [{}] : []))],
  resync: async () => [{}],
  reconcile: eraseUnownedValues,
});

async function eraseUnownedValues(context: Context): Promise<Outcome> {
  const { store, auxiliary, clock } = context;
  for (const found of await store.list(unownedValues)) {
    const { until } = found.value;
    if (until !== undefined && until > clock.now()) continue;
    // Given up first, so that an owner that comes late cannot adopt what is being erased.
    const note = until === undefined ? found : await giveUp(context, found);
    const chunks = await auxiliary.list(valueChunks(note.ref.sk));
    await auxiliary.write((commit) => {
      for (const { ref } of chunks) commit.clear(ref);
    });
    await store.write((commit) => commit.clear(note.ref));
  }
  return {};
}

/** A value outlives its owner, so a missing one means that what was read of the owner is out of date. */
export async function readValue(context: Context, id: string): Promise<Buffer> {
  const chunks = values(await context.auxiliary.list(valueChunks(id)));
  if (chunks.length !== chunks[0]?.of) throw new Conflict(`the value of ${id} is being removed`);
  const parts = chunks.map(async ({ sealed, of }, at) => {
    const part = await context.keys.unseal({ kind: 'values' }, placeOfChunk(id, at, of), sealed);
    if (!part) throw new Error(`cannot decrypt the value of ${id}: it is damaged, or the cluster key has changed`);
    return part;
  });
  return Buffer.concat(await Promise.all(parts));
}

/** Nothing erases it unless it is noted as unowned, so apart from a restore, use `withDeposit`. */
export function storeValue(context: Context, id: string, data: Buffer): Promise<void> {
  const of = Math.ceil(data.length / CHUNK_BYTES);
  const write = (seal: Seal): Promise<void> =>
    context.auxiliary.write((commit) => {
      for (let at = 0; at < of; at++) {
        const sealed = seal(placeOfChunk(id, at, of), data.subarray(at * CHUNK_BYTES, (at + 1) * CHUNK_BYTES));
        commit.overwrite(valueChunks(id).at(`${at}`), { of, sealed });
      }
    });
  // It may clash with a rotation that is re-encrypting the same chunks.
  return retrying(context, () => context.keys.sealing({ kind: 'values' }, write));
}
