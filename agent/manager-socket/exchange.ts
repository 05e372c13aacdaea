import type { IncomingMessage, ServerResponse } from 'node:http';
import { messageOf } from '../../core/util/log.ts';
import { openSocket } from '../../platform/http-client.ts';
import type { Scope } from '../runtime/scope.ts';
import type { Caller } from './caller.ts';
import type { ClusterApi, ClusterCall } from './cluster-api.ts';
import { targetForEngine } from './engine-version.ts';
import type { EventFeed } from './event-feed.ts';
import { collect, type Reply } from './replies.ts';

/** The control plane's own limit. */
const MAX_BODY_BYTES = 2 * 1024 * 1024;
/** The control plane sees no other header of the client's, and so never its idea of who is calling. */
const PASSED_ON = ['content-type', 'x-registry-auth'];

export class BodyTooLarge extends Error {}

/** One request on the manager's socket, and the two servers that it can be put to. */
export class Exchange {
  readonly method: string;
  readonly target: string;
  readonly query: URLSearchParams;
  /** Its signal aborts once the client has its answer, or has gone. */
  readonly scope: Scope;

  constructor(
    scope: Scope,
    private readonly engineSocket: string,
    readonly cluster: ClusterApi,
    readonly events: EventFeed,
    private readonly caller: Caller,
    private readonly request: IncomingMessage,
    readonly response: ServerResponse,
  ) {
    this.method = request.method ?? 'GET';
    this.target = request.url ?? '/';
    this.query = new URLSearchParams(/\?.*/.exec(this.target)?.[0]);
    const over = new AbortController();
    response.once('close', () => over.abort());
    this.scope = { ...scope, signal: over.signal };
  }

  async body(): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of this.request) {
      size += chunk.length;
      if (size <= MAX_BODY_BYTES) chunks.push(chunk);
    }
    if (size <= MAX_BODY_BYTES) return Buffer.concat(chunks);
    throw new BodyTooLarge(`the body is larger than ${MAX_BODY_BYTES} bytes, which is the limit`);
  }

  /** Without `body`, the client's is streamed. */
  async openEngine(body?: Buffer, method: string = this.method): Promise<IncomingMessage> {
    const { engineSocket, request, target } = this;
    const { signal } = this.scope;
    // An engine that hung up as soon as it had answered could break our last write, and the answer would be lost.
    const headers = { ...request.headers, connection: 'keep-alive' };
    this.caller.noteEngineCall(method, target);
    try {
      const path = await targetForEngine(engineSocket, target, signal);
      return await openSocket(engineSocket, path, { method, headers, body: body ?? request, signal });
    } catch (error) {
      throw new Error(`Docker is not available on this node: ${messageOf(error)}`);
    }
  }

  async askEngine(body?: Buffer, method?: string): Promise<Reply> {
    return collect(await this.openEngine(body, method));
  }

  clusterCall(body?: Buffer): ClusterCall {
    const headers = Object.entries(this.request.headers).filter(([name]) => PASSED_ON.includes(name));
    const { method, target: path } = this;
    const passedOn = Object.fromEntries(headers.map(([name, value]) => [name, String(value)]));
    return { method, path, body, headers: { ...passedOn, ...this.caller.headers } };
  }

  async askCluster(body?: Buffer): Promise<Reply> {
    if (this.method === 'GET') return this.cluster.read(this.target);
    return this.cluster.write(this.clusterCall(body ?? (await this.body())));
  }
}
