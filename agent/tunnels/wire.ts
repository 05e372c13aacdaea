import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { json, text } from 'node:stream/consumers';
import { AGENT_API } from '../../core/protocol/agent.ts';
import { ExchangeReply, type Ticket } from '../../core/protocol/tunnel/messages.ts';
import { RelayWire } from '../../core/protocol/tunnel/relay-wire.ts';
import { type HttpCall, UPGRADE_HEADERS } from '../../platform/http-client.ts';
import { Refusal } from '../control-plane/client.ts';
import type { Scope } from '../runtime/scope.ts';
import { withTimeout } from '../runtime/waiting.ts';

/** Short enough to try again before the client gives up. */
const CALL_TIMEOUT_MS = 10_000;

/** The way to the control plane, for calls whose replies are not read whole. */
export interface TunnelLink {
  open(path: string, call: HttpCall): Promise<IncomingMessage>;
  secret(): Promise<string>;
}

/** This node's end of a tunnel, which it always opens outward. */
export async function wireFor({ clock }: Scope, link: TunnelLink, { ID, Transport }: Ticket): Promise<Duplex> {
  const authorization = `Bearer ${await link.secret()}`;
  // It outlasts the agent's scope, so that an agent that stops can say so.
  const post = <T>(call: HttpCall, read: (response: IncomingMessage) => Promise<T>): Promise<T> =>
    withTimeout(clock, CALL_TIMEOUT_MS, new AbortController().signal, async (signal) => {
      const headers = { ...call.headers, authorization };
      const response = await link.open(`${AGENT_API}/tunnels/${ID}`, { ...call, method: 'POST', headers, signal });
      const { statusCode = 0 } = response;
      if (statusCode >= 300) throw new Refusal(statusCode, await text(response));
      return read(response);
    });

  if (Transport === 'upgrade') return post({ headers: UPGRADE_HEADERS }, async ({ socket }) => socket);
  const headers = { 'content-type': 'application/json' };
  return new RelayWire(
    (exchange) =>
      post({ headers, body: JSON.stringify(exchange), isRepeatable: true }, async (response) =>
        ExchangeReply.parse(await json(response)),
      ),
    clock,
  );
}
