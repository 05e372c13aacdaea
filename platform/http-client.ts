import http from 'node:http';
import https from 'node:https';
import { Readable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { poolFor, type Trust } from './proxy.ts';

export interface HttpCall {
  method?: string;
  headers?: http.OutgoingHttpHeaders;
  body?: string | Buffer | Readable;
  signal?: AbortSignal;
  /** Whether the server may get it twice. Unless told, only a GET or a HEAD may. */
  isRepeatable?: boolean;
}

/** A reply with status 101 then has the connection as its `socket`. */
export const UPGRADE_HEADERS = { connection: 'Upgrade', upgrade: 'tcp' };

/** Node follows a server's own, shorter idle limit only when it has one of its own. */
const KEEP_ALIVE = { keepAlive: true, timeout: 60_000 };

const MOST_WAITS = 4;
const LONGEST_WAIT_SECONDS = 5;

/**
 * Calls one server over HTTP or HTTPS.
 *
 * A server may close an idle connection just as it is used again, and the reset does not tell whether the request ran.
 * So only a call that may be repeated goes on a kept connection. Any other gets a new one, and is sent once.
 */
export class HttpClient {
  /** The kept connections. */
  readonly pool: http.Agent;
  readonly #singleUse: http.Agent;
  readonly #base: string;

  constructor(url: URL, trust: Trust = {}) {
    this.#base = url.origin + url.pathname.replace(/\/+$/, '');
    this.pool = poolFor(url, trust, KEEP_ALIVE);
    this.#singleUse = poolFor(url, trust);
  }

  /** Resolves with the headers, and leaves the body to the caller. It waits out a rate limit a few times. */
  async open(path: string, call: HttpCall): Promise<http.IncomingMessage> {
    for (let waits = 0; ; waits++) {
      const response = await this.#openOnce(path, call);
      const seconds = response.statusCode === 429 ? Number(response.headers['retry-after']) : Number.NaN;
      const isWorthWaiting = seconds >= 0 && seconds <= LONGEST_WAIT_SECONDS && waits < MOST_WAITS;
      if (!isWorthWaiting || call.body instanceof Readable) return response;
      // Such a call was refused before it ran, so any may be sent again.
      response.on('error', () => {}).resume();
      await setTimeout(seconds * 1000, undefined, { signal: call.signal });
    }
  }

  #openOnce(path: string, call: HttpCall): Promise<http.IncomingMessage> {
    const { method = 'GET', headers, body, signal, isRepeatable = method === 'GET' || method === 'HEAD' } = call;
    const agent = isRepeatable && !(body instanceof Readable) ? this.pool : this.#singleUse;
    const transport = this.#base.startsWith('https:') ? https : http;
    const request = transport.request(this.#base + path, { method, headers, signal, agent });
    return send(request, body).catch((error: NodeJS.ErrnoException) => {
      if (request.reusedSocket && (error.code === 'ECONNRESET' || error.code === 'EPIPE'))
        return this.#openOnce(path, call);
      throw error;
    });
  }

  close(): void {
    this.pool.destroy();
    this.#singleUse.destroy();
  }
}

/** The same for a server on a Unix socket, where a connection costs too little to keep. The path goes as it is. */
export function openSocket(socketPath: string, path: string, call: HttpCall): Promise<http.IncomingMessage> {
  const { method, headers, body, signal } = call;
  return send(http.request({ socketPath, path, method, headers, signal, agent: false }), body);
}

export function send(request: http.ClientRequest, body: HttpCall['body']): Promise<http.IncomingMessage> {
  return new Promise((resolve, reject) => {
    request.on('response', resolve).on('error', reject);
    request.on('upgrade', (response, socket, early) => {
      // Its new owner may not be listening yet.
      socket.on('error', () => {}).setNoDelay(true);
      socket.unshift(early);
      resolve(response);
    });
    if (body instanceof Readable) body.pipe(request);
    else request.end(body);
  });
}
