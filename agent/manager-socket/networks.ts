import { z } from 'zod';
import { parseJson } from '../control-plane/client.ts';
import { ID_LABEL } from '../network/host/engine-networks.ts';
import { unlessDemoted } from './cluster-api.ts';
import type { Exchange } from './exchange.ts';
import { jsonOf, type Reply, withJson } from './replies.ts';

const Network = z.looseObject({ Name: z.string(), Labels: z.record(z.string(), z.string()).nullish() });
const Networks = z.array(Network).nullable();
const NewNetwork = z.object({ Driver: z.string().nullish(), Scope: z.string().nullish() });
const Pruned = z.object({ NetworksDeleted: z.array(z.string()).nullish() });

/** The bridge that carries an overlay on this node. Clients are shown the overlay in its place. */
function carriesOverlay({ Labels }: z.infer<typeof Network>): boolean {
  return Labels?.[ID_LABEL] !== undefined;
}

export function listNetworks(exchange: Exchange): Promise<Reply> {
  return askBoth(exchange, (fromEngine, fromCluster) => {
    const local = (Networks.parse(fromEngine) ?? []).filter((network) => !carriesOverlay(network));
    // Both sides have a `host`, and Swarm lists the engine's.
    const hasHost = local.some(({ Name }) => Name === 'host');
    return [...local, ...(Networks.parse(fromCluster) ?? []).filter(({ Name }) => !hasHost || Name !== 'host')];
  });
}

export function pruneNetworks(exchange: Exchange): Promise<Reply> {
  return askBoth(exchange, (...sides) => ({
    NetworksDeleted: sides.flatMap((side) => Pruned.parse(side).NetworksDeleted ?? []),
  }));
}

export async function createNetwork(exchange: Exchange): Promise<Reply> {
  const body = await exchange.body();
  const { Driver, Scope } = NewNetwork.safeParse(parseJson(body.toString())).data ?? {};
  return Driver === 'overlay' || Scope === 'swarm' ? exchange.askCluster(body) : exchange.askEngine(body);
}

/** Inspects or removes. The engine is asked first, so that its own networks do not depend on the control plane. */
export async function oneNetwork(exchange: Exchange): Promise<Reply> {
  const scope = exchange.query.get('scope');
  if (scope === 'swarm') return exchange.askCluster();
  const body = await exchange.body();
  const local = await exchange.askEngine(body, 'GET');
  const isLocal = scope === 'local' || (local.status === 200 && !carriesOverlay(Network.parse(jsonOf(local))));
  if (isLocal) return exchange.method === 'GET' ? local : exchange.askEngine(body);
  const shared = exchange.askCluster(body);
  return exchange.method === 'GET' ? ((await shared.catch(unlessDemoted)) ?? local) : shared;
}

/** Half of a list would pass for the whole, so trouble on either side is the answer. */
async function askBoth(exchange: Exchange, merge: (local: unknown, shared: unknown) => unknown): Promise<Reply> {
  const body = await exchange.body();
  const [local, shared] = await Promise.all([exchange.askEngine(body), exchange.askCluster(body).catch(unlessDemoted)]);
  if (local.status !== 200 || shared === undefined) return local;
  return shared.status === 200 ? withJson(local, merge(jsonOf(local), jsonOf(shared))) : shared;
}
