import { type Commit, Conflict, type Store } from '../store/store.ts';
import { BlockMap, exhausted } from './blocks.ts';
import { blocks, type Network } from './records.ts';
import { Unavailable } from './unavailable.ts';

/** Virtual IPs share blocks, which no node can then lease. */
export async function claimVirtualIp(store: Store, commit: Commit, network: Network): Promise<string> {
  const map = new BlockMap(network);
  const claimed = await store.list(blocks(network.id));
  for (const block of claimed) {
    const used = block.value;
    if (typeof used === 'string') continue;
    const address = map.addresses(Number(block.ref.sk)).find((candidate) => !used.includes(candidate));
    if (address === undefined) continue;
    commit.update(block, [...used, address]);
    return address;
  }
  const index = map.lowestFree(new Set(claimed.map(({ ref }) => Number(ref.sk))));
  const address = index === undefined ? undefined : map.addresses(index)[0];
  if (address === undefined) throw new Unavailable(exhausted(network));
  commit.create(blocks(network.id).at(`${index}`), [address]);
  return address;
}

export async function releaseVirtualIp(store: Store, commit: Commit, network: Network, address: string): Promise<void> {
  const block = await store.get(blocks(network.id).at(`${new BlockMap(network).blockOf(address)}`));
  if (!block || typeof block.value === 'string') throw new Conflict();
  const rest = block.value.filter((other) => other !== address);
  if (rest.length > 0) commit.update(block, rest);
  else commit.delete(block);
}
