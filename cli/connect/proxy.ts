import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type Server,
  type ServerResponse,
} from 'node:http';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { TICKET_HEADER } from '../../core/protocol/tunnel/container-calls.ts';
import { attach, closeTunnel } from '../../core/protocol/tunnel/container-replies.ts';
import { messageOf } from '../../core/util/log.ts';
import { onUpgrade, type UpgradeCall } from '../../platform/upgrades.ts';
import { type Cluster, forward, Refusal } from '../client/cluster.ts';
import { redeem } from '../client/container-calls.ts';

/** An upload may take hours, and a connection may idle. */
const LIMITS = { requestTimeout: 0, keepAliveTimeout: 0 };
const NOT_PASSED_ON = [
  'host',
  'connection',
  'keep-alive',
  'upgrade',
  'transfer-encoding',
  'content-length',
  'authorization',
  'expect',
];
const JSON_BODY = { 'content-type': 'application/json' };

/** The cluster's API, with this process as the client's end of each long call's tunnel. */
export function createProxy(cluster: Cluster): Server {
  const server = createServer(LIMITS, (request, response) => {
    serve(cluster, request, response).catch((error) => {
      // A stream that was cut short must not look complete.
      if (response.headersSent) response.destroy();
      else response.writeHead(statusOf(error), JSON_BODY).end(errorBody(messageOf(error)));
    });
  });
  onUpgrade(server, (call) =>
    upgrade(cluster, call).catch((error) => call.answer(statusOf(error), JSON_BODY, errorBody(messageOf(error)))),
  );
  return server;
}

const statusOf = (error: unknown): number => (error instanceof Refusal ? error.status : 502);
const errorBody = (message: string): Buffer => Buffer.from(JSON.stringify({ message }));

function passedOn(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !NOT_PASSED_ON.includes(name)));
}

function ask(
  cluster: Cluster,
  request: IncomingMessage,
  body?: Buffer,
  signal?: AbortSignal,
): Promise<IncomingMessage> {
  const headers = { ...passedOn(request.headers), [TICKET_HEADER]: '1' };
  return forward(cluster, request.url ?? '/', { method: request.method, headers, body, signal });
}

async function serve(cluster: Cluster, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const left = new AbortController();
  response.once('close', () => response.writableFinished || left.abort());
  const isUpload = request.method === 'PUT' && /\/containers\/[^/]+\/archive(\?|$)/.test(request.url ?? '');
  const answer = await ask(cluster, request, isUpload ? undefined : await buffer(request), left.signal);
  if (!answer.headers[TICKET_HEADER]) {
    response.writeHead(answer.statusCode ?? 502, passedOn(answer.headers)).flushHeaders();
    return pipeline(answer, response);
  }
  const { tunnel, reply } = await redeem(cluster, answer, (opened) => {
    if (left.signal.aborted) opened.destroy();
    left.signal.addEventListener('abort', () => opened.destroy());
    if (isUpload) request.pipe(opened);
  });
  response.writeHead(reply.status, reply.headers).flushHeaders();
  await pipeline(reply.body, response).finally(() => closeTunnel(tunnel));
}

async function upgrade(cluster: Cluster, { request, body, accept }: UpgradeCall): Promise<void> {
  const answer = await ask(cluster, request, body);
  if (answer.statusCode === 200 && !answer.headers[TICKET_HEADER]) {
    answer.destroy();
    throw new Refusal(400, 'this route does not upgrade its connection; call it without "Upgrade: tcp"');
  }
  const { tunnel, reply } = await redeem(cluster, answer);
  await attach(accept(reply.headers), tunnel, reply);
}
