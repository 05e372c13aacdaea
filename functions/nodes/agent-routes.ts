import type { NodeRole } from '../../core/engine/node.ts';
import {
  AGENT_API,
  EngineTrouble,
  type HeartbeatReply,
  type JoinReply,
  JoinRequest,
  NodeReport,
} from '../../core/protocol/agent.ts';
import { idOfSecret } from '../../core/protocol/credentials.ts';
import type { NetworkVersions } from '../../core/protocol/networks.ts';
import { readBody } from '../http/body.ts';
import { badRequest } from '../http/errors.ts';
import { agentRoute, callerOf, type Route, route } from '../http/route.ts';
import { retrying } from '../store/store.ts';
import { firstVersion } from '../store/versioned.ts';
import type { NodesContext } from './context.ts';
import { addNode } from './expected-hosts.ts';
import { heartbeat } from './heartbeat.ts';
import { removedNode, wasRemoved } from './identity.ts';
import { changeNode, MAX_NODES } from './node-changes.ts';
import { type Node, nodes } from './records.ts';
import { reportIn } from './usage.ts';

const MAX_DESCRIPTION_BYTES = 64 * 1024;

/** What a heartbeat's reply says of networks. `asked` names the one whose version the agent wants. */
type NetworkVersionsOf = (asked: string | undefined) => Promise<NetworkVersions>;

export function agentNodeRoutes(context: NodesContext, networkVersionsOf: NetworkVersionsOf): Route[] {
  return [
    route('POST', `${AGENT_API}/join`, 'agent.join', async (c) => {
      const { value } = await readBody(c.req, JoinRequest);
      c.var.admit({ kind: 'node', name: value.description.Hostname ?? '' });
      return c.json(await join(context, callerOf(c, 'joiner').role, value));
    }),
    agentRoute('POST', '/heartbeat', 'agent.heartbeat', async (c, nodeId) => {
      const reply = await heartbeat(context, nodeId, reportIn(await c.req.text()));
      return c.json({ ...reply, networks: await networkVersionsOf(c.req.query('network')) } satisfies HeartbeatReply);
    }),
    agentRoute('POST', '/queue', 'agent.fetch', async (c, nodeId) => c.json(await context.queues.open(nodeId))),
    agentRoute('PUT', '/description', 'agent.report', async (c, nodeId) => {
      const { value } = await readBody(c.req, NodeReport);
      checkReport(value);
      await changeNode(context, nodeId, (node) => ({ ...node, ...value, engineTrouble: undefined }));
      return c.json({});
    }),
    agentRoute('PUT', '/engine-trouble', 'agent.report', async (c, nodeId) => {
      const { value } = await readBody(c.req, EngineTrouble);
      await changeNode(context, nodeId, (node) => ({ ...node, engineTrouble: value.reason }));
      return c.json({});
    }),
  ];
}

function checkReport({ description }: NodeReport): void {
  if (Buffer.byteLength(JSON.stringify(description)) > MAX_DESCRIPTION_BYTES) {
    throw badRequest(`a node's description may take up ${MAX_DESCRIPTION_BYTES} bytes; give the engine fewer labels`);
  }
}

async function join(context: NodesContext, role: NodeRole, request: JoinRequest): Promise<JoinReply> {
  const { store, clock, cluster } = context;
  const { secret, description, address } = request;
  checkReport(request);
  const id = idOfSecret(secret);
  await retrying(context, async () => {
    if (await store.get(nodes.at(id))) return;
    if (await wasRemoved(context, id)) throw removedNode(id);
    if ((await context.fleet.nodes()).size >= MAX_NODES) {
      throw badRequest(`a cluster may have up to ${MAX_NODES} nodes; remove some with \`docker node rm\``);
    }
    const now = clock.now();
    const node: Node = {
      ...firstVersion(id, now),
      address,
      description,
      spec: { Labels: {}, Role: role, Availability: 'active' },
      status: { state: 'ready', since: now },
    };
    await addNode(context, node);
  });
  return { nodeId: id, clusterId: (await cluster.recent()).id };
}
