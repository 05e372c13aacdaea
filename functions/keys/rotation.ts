import pLimit from 'p-limit';
import { randomId } from '../../core/util/ids.ts';
import { carry, currentKeyOf, fingerprintOf, joinLabel, networkLabel } from '../cluster/cluster-keys.ts';
import { CLUSTER_KEY_BYTES } from '../cluster/keyring.ts';
import { type Cluster, ROTATED_FORMAT } from '../cluster/records.ts';
import { Conflict } from '../store/store.ts';
import type { KeysContext } from './context.ts';
import { type Scan, scanKey } from './records.ts';
import { reseal } from './reseal.ts';

// Each step reads where the rotation stands, and ends in one conditional write. So any step may be killed, repeated, or
// run beside a copy of itself. The keyring has a key before the tables name it, and until nothing is sealed with it.

const PARALLEL_WRITES = 8;

/** Makes a new key the current one, unless a rotation is unfinished. Gives the generation to go on with. */
export async function beginRotation(context: KeysContext): Promise<number> {
  const { cluster, keyring, store, random } = context;
  const stored = await cluster.read();
  if (stored.value.keys?.previous) return stored.value.keys.current.generation;

  const generation = currentKeyOf(stored.value).generation + 1;
  await keyring.add(generation, Buffer.from(Array.from({ length: CLUSTER_KEY_BYTES }, () => random(256))));
  // An earlier attempt may have added it.
  const key = await keyring.read(generation);
  if (!key) throw new Conflict(`the new key cannot be read from ${keyring.placeOf(generation)} yet`);
  const next = await underKey(context, stored.value, generation, key);
  await store.write((commit) => commit.update(stored, next));
  return generation;
}

/** Join tokens and network keys keep their secrets but lose their nonces, from which the old key would derive them. */
async function underKey(context: KeysContext, cluster: Cluster, generation: number, key: Buffer): Promise<Cluster> {
  const { keys, random } = context;
  const carried: Record<string, string> = {};
  const renew = async (nonce: string, labelOf: (nonce: string) => string): Promise<string> => {
    const fresh = randomId(random);
    carried[labelOf(fresh)] = carry(key, labelOf(fresh), await keys.secret(cluster, labelOf(nonce)), random);
    return fresh;
  };
  const joinNonces = {
    worker: await renew(cluster.joinNonces.worker, (nonce) => joinLabel('worker', nonce)),
    manager: await renew(cluster.joinNonces.manager, (nonce) => joinLabel('manager', nonce)),
  };
  const directory = cluster.directory && {
    ...cluster.directory,
    keys: await Promise.all(
      cluster.directory.keys.map(async (each) => ({ ...each, nonce: await renew(each.nonce, networkLabel) })),
    ),
  };
  const old = currentKeyOf(cluster);
  const previous = { ...old, fingerprint: fingerprintOf(await keys.require(old)) };
  return {
    ...cluster,
    format: Math.max(cluster.format, ROTATED_FORMAT),
    joinNonces,
    directory,
    keys: { current: { generation, fingerprint: fingerprintOf(key) }, previous, carried },
  };
}

/** Takes the next step, which lasts a few seconds at most. Tells whether that rotation is over. */
export async function continueRotation(context: KeysContext, generation: number): Promise<boolean> {
  const { cluster, auxiliary } = context;
  const scan = await auxiliary.get(scanKey);
  const { keys } = (await cluster.read()).value;
  if (!keys?.previous || keys.current.generation !== generation) return true;

  if (scan?.value.generation !== generation) {
    await cluster.untilAllKnow();
    await auxiliary.write((commit) => commit.save(scanKey, scan, { generation }));
  } else if (!scan.value.isComplete) {
    // Or else a key that is missing would pass for values that are damaged.
    await context.keys.require(keys.previous);
    const next = await resealPage(context, scan.value);
    await auxiliary.write((commit) => commit.update(scan, next));
  } else {
    await retireOldKey(context, generation);
    return true;
  }
  return false;
}

async function resealPage(context: KeysContext, { generation, after }: Scan): Promise<Scan> {
  const { items, next } = await context.auxiliaryTable.scan(after);
  await pLimit(PARALLEL_WRITES).map(items, (item) => reseal(context, item));
  return next ? { generation, after: next } : { generation, isComplete: true };
}

async function retireOldKey({ cluster, keyring, store }: KeysContext, generation: number): Promise<void> {
  // A process may have read a record just before it was re-encrypted, and have yet to fetch the old key.
  await cluster.untilAllKnow();
  const stored = await cluster.read();
  const { keys } = stored.value;
  if (!keys?.previous || keys.current.generation !== generation) return;
  await keyring.retireBefore(generation);
  await store.write((commit) => commit.update(stored, { ...stored.value, keys: { ...keys, previous: undefined } }));
}
