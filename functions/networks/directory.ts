import type { Mesh } from '../../core/protocol/mesh.ts';
import type { NetworkKey } from '../../core/protocol/networks.ts';
import { sameJson } from '../../core/util/collections.ts';
import { type Random, randomId } from '../../core/util/ids.ts';
import { networkLabel } from '../cluster/cluster-keys.ts';
import type { Cluster, Directory, ScheduledKey } from '../cluster/records.ts';
import { values } from '../store/store.ts';
import type { NetworksContext } from './context.ts';
import { meshNodeOf, planMesh } from './mesh.ts';
import { networks } from './records.ts';
import { isCommon } from './registry.ts';

const KEY_LIFETIME_MS = 12 * 60 * 60_000;

export function directoryOf(cluster: Cluster): Directory {
  return cluster.directory ?? { version: 0, common: [], keys: [] };
}

export function revealKeys({ keys }: NetworksContext, cluster: Cluster): Promise<NetworkKey[]> {
  return Promise.all(
    directoryOf(cluster).keys.map(async ({ serial, notBefore, nonce }) => {
      const secret = await keys.secret(cluster, networkLabel(nonce));
      return { serial, notBefore, secret: secret.toString('base64') };
    }),
  );
}

/** A relay is also told of every node that may use it. */
export async function meshFor({ fleet }: NetworksContext, cluster: Cluster, nodeId: string): Promise<Mesh | undefined> {
  const { mesh } = directoryOf(cluster);
  if (!mesh?.relays.some((relay) => relay?.nodeId === nodeId)) return mesh;
  return { ...mesh, clients: [...(await fleet.nodes()).values()].flatMap((node) => meshNodeOf(node) ?? []) };
}

function keyAfter(keys: ScheduledKey[], notBefore: number, random: Random): ScheduledKey {
  return { serial: (keys.at(-1)?.serial ?? 0) + 1, notBefore, nonce: randomId(random) };
}

/** The key in force and at least one to come, which nodes thus hold long before they need it. */
function scheduled(keys: ScheduledKey[], now: number, random: Random): ScheduledKey[] {
  const current = keys.findLast(({ notBefore }) => notBefore <= now) ?? keyAfter(keys, now, random);
  const coming = keys.filter(({ notBefore }) => notBefore > now);
  return [current, ...(coming.length > 0 ? coming : [keyAfter([current], now + KEY_LIFETIME_MS, random)])];
}

/** Brings the directory in line with the networks and the time. Returns whether that changed it. */
export function refreshDirectory(context: NetworksContext): Promise<boolean> {
  const { store, fleet, clock, random } = context;
  return changeDirectory(context, async ({ keys, mesh }) => {
    const all = values(await store.list(networks));
    const needsKeys = keys.length > 0 || all.some(({ encrypted }) => encrypted);
    const nodes = all.some(({ encrypted }) => encrypted) ? [...(await fleet.nodes()).values()] : [];
    return {
      mesh: nodes.some(meshNodeOf) ? planMesh(nodes, mesh) : undefined,
      common: all.filter(isCommon).map(({ id }) => id),
      keys: needsKeys ? scheduled(keys, clock.now(), random) : [],
    };
  });
}

/**
 * Replaces the keys, the one handed out ahead too. Returns when the new one takes effect, which leaves time for a node
 * that misses the announcement to hear of it in a heartbeat.
 */
export async function rotateKeys(context: NetworksContext): Promise<number> {
  const { clock, random, cluster } = context;
  const notBefore = clock.now() + 3 * (await cluster.recent()).heartbeatMs;
  await changeDirectory(context, async ({ common, keys }) => {
    const known = scheduled(keys, clock.now(), random);
    return { common, keys: [...known.filter((key) => key.notBefore < notBefore), keyAfter(known, notBefore, random)] };
  });
  return notBefore;
}

/** It leaves the cluster's own version alone, which operators' updates name. */
async function changeDirectory(
  { store, cluster }: NetworksContext,
  change: (directory: Directory) => Promise<Omit<Directory, 'version'>>,
): Promise<boolean> {
  const stored = await cluster.read();
  const before = directoryOf(stored.value);
  const after = { ...before, ...(await change(before)) };
  if (sameJson(after, before)) return false;
  const directory = { ...after, version: before.version + 1 };
  cluster.remember((await store.write((commit) => commit.update(stored, { ...stored.value, directory }))).value);
  return true;
}
