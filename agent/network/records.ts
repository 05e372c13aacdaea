import { z } from 'zod';
import { count, flag, integer, text } from '../../core/engine/scalars.ts';
import { Lease, NetworkDirectory, NetworkView } from '../../core/protocol/networks.ts';
import { isDefined } from '../../core/util/collections.ts';
import { Id } from '../../core/util/ids.ts';
import type { Logger } from '../../core/util/log.ts';
import { DamagedDocument, readDocument, type StateStore } from '../runtime/state-store.ts';

const NetworkRecord = z.object({
  id: Id,
  lease: Lease.optional(),
  view: NetworkView.optional(),
  /** By task ID. */
  addresses: z.record(Id, z.ipv4()),
  /** Blocks on their way back, or the whole lease. Until the control plane has answered, they are nobody's to use. */
  returning: z.object({ revision: text, blocks: z.array(count), isWhole: flag }).optional(),
});
export type NetworkRecord = z.infer<typeof NetworkRecord>;

/** `clockOffsetMs` turns this node's time into the control plane's. */
const DirectoryRecord = NetworkDirectory.extend({ clockOffsetMs: integer });
export type DirectoryRecord = z.infer<typeof DirectoryRecord>;

const NetworksDocument = z.object({
  directory: DirectoryRecord.optional().catch(undefined),
  // One malformed entry does not cost the node its other networks.
  networks: z.array(NetworkRecord.optional().catch(undefined)).transform((records) => records.filter(isDefined)),
});
type NetworksDocument = z.infer<typeof NetworksDocument>;

/** Nothing, on a node that has never had a network. */
export async function loadNetworks(store: StateStore, log: Logger): Promise<NetworksDocument | undefined> {
  try {
    return await readDocument(store, 'networks', NetworksDocument);
  } catch (error) {
    if (!(error instanceof DamagedDocument)) throw error;
    log.warn({}, 'networks.json is damaged; the networks will be fetched from the control plane');
    return undefined;
  }
}

export function saveNetworks(store: StateStore, document: NetworksDocument): Promise<void> {
  return store.write('networks', JSON.stringify(document));
}
