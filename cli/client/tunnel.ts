import type { Duplex } from 'node:stream';
import { json } from 'node:stream/consumers';
import { CLIENT_ENDS, ExchangeReply, Ticket } from '../../core/protocol/tunnel/messages.ts';
import { RelayWire } from '../../core/protocol/tunnel/relay-wire.ts';
import { TunnelStream } from '../../core/protocol/tunnel/stream.ts';
import { systemClock } from '../../core/util/clock.ts';
import { UPGRADE_HEADERS } from '../../platform/http-client.ts';
import { type Cluster, call, forward, refusalIn } from './cluster.ts';

/** Short enough to try again before the node gives up. */
const EXCHANGE_WITHIN_MS = 10_000;

/**
 * A stream to a node, through a route that answers with a ticket. The cluster's refusal rejects. What goes wrong on the
 * node, or on the way to it, is an error of the stream, so listen for one.
 */
export async function openTunnel(cluster: Cluster, path: string, body?: object): Promise<Duplex> {
  return enterTunnel(cluster, await call(cluster, { method: 'POST', path, body }, Ticket));
}

export async function enterTunnel(cluster: Cluster, { ID, Transport, Node }: Ticket): Promise<Duplex> {
  const path = `${CLIENT_ENDS}/${ID}`;
  const wire = Transport === 'upgrade' ? await upgraded(cluster, path) : relayed(cluster, path);
  return new TunnelStream(wire, systemClock, `node ${Node}`);
}

async function upgraded(cluster: Cluster, path: string): Promise<Duplex> {
  const response = await forward(cluster, path, { method: 'POST', headers: UPGRADE_HEADERS });
  if (response.statusCode !== 101) throw await refusalIn(cluster, response);
  return response.socket;
}

function relayed(cluster: Cluster, path: string): Duplex {
  return new RelayWire(async (exchange) => {
    const response = await forward(cluster, path, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json' },
      body: JSON.stringify(exchange),
      signal: AbortSignal.timeout(EXCHANGE_WITHIN_MS),
      isRepeatable: true,
    });
    if (response.statusCode !== 200) throw await refusalIn(cluster, response);
    return ExchangeReply.parse(await json(response));
  }, systemClock);
}
