import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { buffer, json } from 'node:stream/consumers';
import { TICKET_HEADER } from '../../core/protocol/tunnel/container-calls.ts';
import { type ContainerReply, closeTunnel, readReply } from '../../core/protocol/tunnel/container-replies.ts';
import { Ticket } from '../../core/protocol/tunnel/messages.ts';
import { type Cluster, Refusal, refusalIn } from './cluster.ts';
import { enterTunnel } from './tunnel.ts';

/** Takes the ticket in the cluster's answer to a call, and gives the node's reply if it is no refusal. The caller must close its tunnel. */
export async function redeem(
  cluster: Cluster,
  answer: IncomingMessage,
  prepare?: (tunnel: Duplex) => void,
): Promise<{ tunnel: Duplex; reply: ContainerReply }> {
  if (!answer.headers[TICKET_HEADER]) throw await refusalIn(cluster, answer);
  const tunnel = await enterTunnel(cluster, Ticket.parse(await json(answer)));
  try {
    prepare?.(tunnel);
    const reply = await readReply(tunnel);
    if (reply.status >= 400) throw new Refusal(reply.status, (await buffer(reply.body)).toString());
    return { tunnel, reply };
  } catch (error) {
    await closeTunnel(tunnel);
    throw error;
  }
}
