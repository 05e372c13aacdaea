import { createServer, type IncomingMessage, type Server } from 'node:http';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { chunks } from '../../core/util/collections.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Scope } from '../runtime/scope.ts';
import { type Grant, SHARED } from './access.ts';
import { Caller } from './caller.ts';
import { Busy, type ClusterApi } from './cluster-api.ts';
import { targetForEngine } from './engine-version.ts';
import { EventFeed } from './event-feed.ts';
import { mergeEvents } from './events.ts';
import { BodyTooLarge, Exchange } from './exchange.ts';
import { rawRefusal, splice } from './holder.ts';
import { createNetwork, listNetworks, oneNetwork, pruneNetworks } from './networks.ts';
import { type Reply, refusal, relay, send } from './replies.ts';
import { type Destination, destinationOf } from './routes.ts';
import { info, ping, version } from './system.ts';
import { createVolume, listVolumes, oneVolume } from './volumes.ts';

/** The engine's limits: an upload may take hours, a connection may idle, and a header may hold many logins. */
const LIMITS = { requestTimeout: 0, keepAliveTimeout: 0, maxHeaderSize: 1024 * 1024 };

type Handler = (exchange: Exchange) => Promise<void>;

const whole =
  (answer: (exchange: Exchange) => Promise<Reply>): Handler =>
  async (exchange) =>
    send(exchange.response, await answer(exchange));

const HANDLERS: Record<Destination, Handler> = {
  engine: async (exchange) => relay(exchange.response, await exchange.openEngine()),
  cluster: whole((exchange) => exchange.askCluster()),
  'cluster-stream': async (exchange) =>
    relay(exchange.response, await exchange.cluster.stream(exchange.clusterCall(), exchange.scope.signal)),
  ping: whole(ping),
  version: whole(version),
  info: whole(info),
  events: mergeEvents,
  'network-list': whole(listNetworks),
  'network-create': whole(createNetwork),
  'network-prune': whole(pruneNetworks),
  network: whole(oneNetwork),
  'volume-list': whole(listVolumes),
  'volume-create': whole(createVolume),
  volume: whole(oneVolume),
};

/** The API of a Swarm manager, made of this node's engine and the control plane. */
export function createSocketServer(
  scope: Scope,
  engineSocket: string,
  cluster: ClusterApi,
  grant: Grant = SHARED,
  events: EventFeed = new EventFeed(scope, cluster),
): Server {
  const caller = new Caller(scope, cluster, grant);
  return createServer(LIMITS, (request, response) => {
    const exchange = new Exchange(scope, engineSocket, cluster, events, caller, request, response);
    const refused = caller.refusalOf(exchange.method, exchange.target);
    if (refused) return send(response, refusal(403, refused));
    HANDLERS[destinationOf(exchange.method, exchange.target)](exchange).catch((error) => {
      // A stream that was cut short must not look complete.
      if (response.headersSent) response.destroy();
      else if (error instanceof Busy) send(response, error.reply);
      else send(response, refusal(error instanceof BodyTooLarge ? 413 : 503, messageOf(error)));
    });
  }).on('upgrade', (request, client, early) => {
    const cutOff = (): void => void client.destroy();
    client.on('error', cutOff);
    const { method = 'GET', url = '/' } = request;
    const refused = caller.refusalOf(method, url, { isUpgrade: true });
    if (refused) return void client.resume().end(rawRefusal('403 Forbidden', refused), cutOff);
    caller.noteEngineCall(method, url);
    hijack(scope, engineSocket, request, client, early).catch(cutOff);
  });
}

/** Exec, attach and builds take over the connection, so from here on it is the engine's, byte for byte. */
async function hijack(
  { signal }: Scope,
  path: string,
  request: IncomingMessage,
  client: Duplex,
  early: Buffer,
): Promise<void> {
  const cutOff = (): void => void client.destroy();
  signal.addEventListener('abort', cutOff);
  client.once('close', () => signal.removeEventListener('abort', cutOff));

  const target = await targetForEngine(path, request.url ?? '/', signal);
  const engine = connect({ path, allowHalfOpen: true });
  const headers = chunks(request.rawHeaders, 2).map((header) => header.join(': '));
  engine.write([`${request.method} ${target} HTTP/1.1`, ...headers, '', ''].join('\r\n'), 'latin1');
  engine.write(early);
  splice(client, engine);
}
