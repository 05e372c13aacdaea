import { z } from 'zod';
import { messageOf } from '../../core/util/log.ts';
import { API_VERSION, compareVersions, MIN_API_VERSION } from '../../core/util/version.ts';
import { Refusal } from '../control-plane/client.ts';
import { withTimeout } from '../runtime/waiting.ts';
import { NotAManager } from './cluster-api.ts';
import type { Exchange } from './exchange.ts';
import { jsonOf, type Reply, withJson } from './replies.ts';

/** Many clients ask for `/info` only to learn about the engine, and must not hang with the control plane. */
const INFO_PATIENCE_MS = 5_000;

const Versions = z.looseObject({ ApiVersion: z.string() });
const ClusterInfo = z.object({
  Swarm: z.looseObject({ RemoteManagers: z.array(z.object({ NodeID: z.string(), Addr: z.string() })) }),
});

const unreachable = (reason: string): string => `cannot reach the control plane: ${reason}`;
const older = (a: string, b: string): string => (compareVersions(a, b) < 0 ? a : b);

export async function ping(exchange: Exchange): Promise<Reply> {
  const reply = await exchange.askEngine();
  const version = older(String(reply.headers['api-version'] ?? API_VERSION), API_VERSION);
  const swarm = exchange.cluster.isManager ? 'active/manager' : 'active/worker';
  return { ...reply, headers: { ...reply.headers, 'api-version': version, swarm } };
}

/** The engine's own, with the API versions that this socket serves. */
export async function version(exchange: Exchange): Promise<Reply> {
  const reply = await ping(exchange);
  if (reply.status !== 200) return reply;
  const engine = Versions.parse(jsonOf(reply));
  return withJson(reply, {
    ...engine,
    ApiVersion: older(engine.ApiVersion, API_VERSION),
    MinAPIVersion: MIN_API_VERSION,
  });
}

export async function info(exchange: Exchange): Promise<Reply> {
  const [reply, Swarm] = await Promise.all([exchange.askEngine(), swarmInfo(exchange)]);
  return reply.status === 200 ? withJson(reply, { ...z.looseObject({}).parse(jsonOf(reply)), Swarm }) : reply;
}

async function swarmInfo({ cluster, scope }: Exchange): Promise<object> {
  const NodeID = await cluster.nodeId();
  try {
    const reply = await withTimeout(scope.clock, INFO_PATIENCE_MS, scope.signal, () => cluster.read('/info'));
    if (reply.status !== 200) throw new Refusal(reply.status, reply.body.toString());
    const { Swarm } = ClusterInfo.parse(jsonOf(reply));
    const hostAndPort = Swarm.RemoteManagers.find((each) => each.NodeID === NodeID)?.Addr ?? '';
    return {
      ...Swarm,
      NodeID,
      NodeAddr: hostAndPort.replace(/^\[?(.*?)\]?:\d+$/, '$1'),
      ...(reply.staleBecause && { Error: unreachable(reply.staleBecause) }),
    };
  } catch (error) {
    const problem = error instanceof NotAManager ? '' : unreachable(messageOf(error));
    return { NodeID, LocalNodeState: 'active', ControlAvailable: cluster.isManager, Error: problem };
  }
}
