import { deepStrictEqual } from 'node:assert';
import { BlockMap } from '../../../functions/networks/blocks.ts';
import { attachments, blocks, leases, networks } from '../../../functions/networks/records.ts';
import { type Store, values } from '../../../functions/store/store.ts';

/** Every claimed block belongs to one lease or to virtual IPs, and nothing is held that is not claimed. */
export async function checkAddresses(store: Store): Promise<void> {
  for (const network of values(await store.list(networks))) {
    const map = new BlockMap(network);
    const attached = values(await store.list(attachments(network.id)));
    const held = [
      ...values(await store.list(leases(network.id))).flatMap((lease) =>
        [...lease.blocks, ...lease.engineBlocks].map((block) => `${block} ${lease.nodeId}`),
      ),
      ...attached.flatMap(({ virtualIp }) => (virtualIp ? `${map.blockOf(virtualIp)} ${virtualIp}` : [])),
    ];
    const claimed = (await store.list(blocks(network.id))).flatMap(({ ref, value }) =>
      [value].flat().map((owner) => `${ref.sk} ${owner}`),
    );
    deepStrictEqual(claimed.sort(), held.sort(), `the blocks of ${network.name} are wrong`);
    deepStrictEqual(network.users, attached.length, `the users of ${network.name} are miscounted`);
  }
}
