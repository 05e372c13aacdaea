import type { Lease } from '../../core/protocol/networks.ts';
import { chunks, isDefined, sum } from '../../core/util/collections.ts';
import type { Random } from '../../core/util/ids.ts';
import { removedNodes } from '../nodes/records.ts';
import { type Store, type Stored, values } from '../store/store.ts';
import { BlockMap } from './blocks.ts';
import type { NetworksContext } from './context.ts';
import { blocks, leases, type Network, type NodeLease, networks } from './records.ts';

// A block is claimed by creating its record, in the commit that adds it to a lease. So two nodes cannot both get one.

const BLOCKS_PER_COMMIT = 64;

/** The node's own address is the first of its first block. */
export function ownAddress(map: BlockMap, lease: NodeLease): string {
  return lease.blocks.slice(0, 1).flatMap((block) => map.addresses(block))[0] ?? '';
}

export function leaseView(network: Network, { rev, value: lease }: Stored<NodeLease>): Lease {
  const map = new BlockMap(network);
  return {
    revision: rev,
    address: ownAddress(map, lease),
    blocks: lease.blocks.map((index, at) => ({ index, addresses: map.addresses(index).slice(at === 0 ? 1 : 0) })),
    engineRange: lease.engineBlocks.length > 0 ? map.cidrOf(lease.engineBlocks) : undefined,
  };
}

/** How many addresses the lease has for tasks. */
export function capacityOf(network: Network, lease: NodeLease): number {
  const map = new BlockMap(network);
  return sum(lease.blocks, (block) => map.addresses(block).length) - 1;
}

/** The lease after one commit's worth of growth, and the blocks that this claims. None if the subnet is full. */
function planGrowth(
  network: Network,
  lease: NodeLease,
  addresses: number,
  claimed: number[],
  random: Random,
): { grown: NodeLease; added: number[] } {
  const map = new BlockMap(network);
  const needsRange = network.attachable && lease.engineBlocks.length === 0;
  const range = needsRange ? map.freeEngineRun(new Set(claimed), random) : [];
  if (!range) return { grown: lease, added: [] };

  const taken = new Set([...claimed, ...range]);
  const more: number[] = [];
  for (let short = addresses - capacityOf(network, lease); short > 0 && more.length < BLOCKS_PER_COMMIT; ) {
    const block = map.anyFree(taken, random);
    if (block === undefined) break;
    taken.add(block);
    more.push(block);
    short -= map.addresses(block).length;
  }
  return {
    grown: { ...lease, blocks: [...lease.blocks, ...more], engineBlocks: [...lease.engineBlocks, ...range] },
    added: more.length > 0 ? [...range, ...more] : [],
  };
}

/** Makes or grows a lease as far as the subnet allows. Undefined if there is not even room for the node itself. */
export async function growLease(
  { store, random }: NetworksContext,
  network: Stored<Network>,
  nodeId: string,
  held: Stored<NodeLease> | undefined,
  addresses: number,
): Promise<Stored<NodeLease> | undefined> {
  const { id } = network.value;
  let stored = held;
  while (!stored || capacityOf(network.value, stored.value) < addresses) {
    const claimed = (await store.list(blocks(id))).map(({ ref }) => Number(ref.sk));
    const lease = stored?.value ?? { nodeId, blocks: [], engineBlocks: [] };
    const { grown, added } = planGrowth(network.value, lease, addresses, claimed, random);
    if (added.length === 0) break;
    stored = await store.write((commit) => {
      if (!stored) {
        // Whoever removes the network or the node must find every lease that there will ever be.
        commit.check(network.ref, network);
        commit.check(removedNodes.at(nodeId), undefined);
      }
      for (const block of added) commit.create(blocks(id).at(`${block}`), nodeId);
      return commit.save(leases(id).at(nodeId), stored, grown);
    });
  }
  return stored;
}

/** Frees those of the blocks that the lease holds, but never its first. */
export async function shrinkLease(
  store: Store,
  networkId: string,
  held: Stored<NodeLease>,
  unwanted: number[],
): Promise<Stored<NodeLease>> {
  let stored = held;
  const spare = held.value.blocks.slice(1).filter((block) => unwanted.includes(block));
  for (const batch of chunks(spare, BLOCKS_PER_COMMIT)) {
    stored = await store.write((commit) => {
      for (const block of batch) commit.clear(blocks(networkId).at(`${block}`));
      return commit.update(stored, { ...stored.value, blocks: stored.value.blocks.filter((b) => !batch.includes(b)) });
    });
  }
  return stored;
}

export async function endLease(store: Store, networkId: string, held: Stored<NodeLease>): Promise<void> {
  const last = await shrinkLease(store, networkId, held, held.value.blocks.slice(BLOCKS_PER_COMMIT));
  await store.write((commit) => {
    for (const block of [...last.value.blocks, ...last.value.engineBlocks]) {
      commit.clear(blocks(networkId).at(`${block}`));
    }
    commit.delete(last);
  });
}

/** It asks every network, which is cheaper than keeping an index for something that is so seldom needed. */
export async function leasesOfNode(store: Store, nodeId: string): Promise<[string, Stored<NodeLease>][]> {
  const ids = values(await store.list(networks)).map(({ id }) => id);
  const found = await store.getMany(ids.map((id) => leases(id).at(nodeId)));
  return ids.map((id, at): [string, Stored<NodeLease>] | undefined => found[at] && [id, found[at]]).filter(isDefined);
}
