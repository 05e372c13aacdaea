import { type Ticket, type TunnelParams, tunnelRequest } from '../../../core/protocol/tunnel/messages.ts';
import { TunnelStream } from '../../../core/protocol/tunnel/stream.ts';
import { PATIENCE_MS } from '../../../core/protocol/tunnel/stream-protocol.ts';
import { randomId } from '../../../core/util/ids.ts';
import { ApiError, notFound } from '../../http/errors.ts';
import type { Call } from '../../http/route.ts';
import { nodes } from '../../nodes/records.ts';
import { refusalOf } from '../refusal.ts';
import { tell } from '../tell.ts';
import type { TunnelsContext } from './tunnels.ts';

export interface Destination {
  nodeId: string;
  kind: string;
  /** The node trusts these. */
  params: unknown;
}

/** Asks the node to open its end. Reply with the ticket: only the same caller can use it, and only at once. */
export async function openTunnel(context: TunnelsContext, c: Call, to: Destination): Promise<Ticket> {
  const { store, tunnels, clock, random } = context;
  const { nodeId, params } = to;
  const type = tunnelRequest(to.kind);
  const [node, refusal] = await Promise.all([store.get(nodes.at(nodeId)), refusalOf(context, nodeId, type)]);
  if (!node) throw notFound('node', nodeId);
  if (refusal !== undefined) throw new ApiError(501, refusal);
  const name = node.value.description?.Hostname ?? nodeId;
  if (node.value.status.state === 'down') throw new ApiError(503, `node ${name} is down`);

  const ticket: Ticket = { ID: randomId(random), Transport: tunnels.transport, Node: name };
  await tunnels.create(context, ticket.ID, { client: ownerOf(c), node: nodeId });
  await tell(context, nodeId, type, { ticket, params } satisfies TunnelParams, clock.now() + PATIENCE_MS);
  return ticket;
}

/** The same for a route that is itself the client. It must wait for `close` before its reply ends. */
export async function dialTunnel(context: TunnelsContext, c: Call, to: Destination): Promise<TunnelStream> {
  const { ID, Node } = await openTunnel(context, c, to);
  const wire = context.tunnels.wire(context, { id: ID, side: 'client', owner: ownerOf(c) });
  return new TunnelStream(wire, context.clock, `node ${Node}`);
}

export function ownerOf(c: Call): string {
  const principal = c.get('principal');
  if (principal.kind === 'operator') return `token ${principal.name}`;
  return principal.kind === 'node' ? principal.id : principal.kind;
}
