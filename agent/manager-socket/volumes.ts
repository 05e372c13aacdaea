import { z } from 'zod';
import { messageOf } from '../../core/util/log.ts';
import { parseJson, Refusal } from '../control-plane/client.ts';
import { withTimeout } from '../runtime/waiting.ts';
import { unlessDemoted } from './cluster-api.ts';
import type { Exchange } from './exchange.ts';
import { jsonOf, type Reply, withJson } from './replies.ts';

/** Most who list volumes want the engine's, and must not hang with the control plane. */
const LIST_PATIENCE_MS = 5_000;

const Listed = z.object({ Volumes: z.array(z.unknown()).nullish(), Warnings: z.array(z.string()).nullish() });
type Listed = z.infer<typeof Listed>;
const NewClusterVolume = z.object({ ClusterVolumeSpec: z.object({}) });

/** As in Swarm, the cluster's trouble is a warning beside the engine's own volumes. */
export async function listVolumes(exchange: Exchange): Promise<Reply> {
  const [reply, shared] = await Promise.all([exchange.askEngine(), clusterVolumes(exchange)]);
  if (reply.status !== 200) return reply;
  const sides = [Listed.parse(jsonOf(reply)), shared];
  return withJson(reply, {
    Volumes: sides.flatMap(({ Volumes }) => Volumes ?? []),
    Warnings: sides.flatMap(({ Warnings }) => Warnings ?? []),
  });
}

async function clusterVolumes(exchange: Exchange): Promise<Listed> {
  const { clock, signal } = exchange.scope;
  try {
    const reply = await withTimeout(clock, LIST_PATIENCE_MS, signal, () => exchange.askCluster().catch(unlessDemoted));
    if (reply === undefined) return {};
    if (reply.status !== 200) throw new Refusal(reply.status, reply.body.toString());
    const stale = reply.staleBecause && { Warnings: [`the cluster's volumes are as last seen: ${reply.staleBecause}`] };
    return { ...Listed.parse(jsonOf(reply)), ...stale };
  } catch (error) {
    return { Warnings: [`cannot list the cluster's volumes: ${messageOf(error)}`] };
  }
}

export async function createVolume(exchange: Exchange): Promise<Reply> {
  const body = await exchange.body();
  const isShared = NewClusterVolume.safeParse(parseJson(body.toString())).success;
  return isShared ? exchange.askCluster(body) : exchange.askEngine(body);
}

/** Inspects or removes. The engine's volume of that name comes first, so one call never removes two. */
export async function oneVolume(exchange: Exchange): Promise<Reply> {
  const body = await exchange.body();
  const local = await exchange.askEngine(body, 'GET');
  const shared = local.status === 404 ? await exchange.askCluster(body).catch(unlessDemoted) : undefined;
  if (shared !== undefined && shared.status !== 404) return shared;
  return exchange.method === 'GET' ? local : exchange.askEngine(body);
}
